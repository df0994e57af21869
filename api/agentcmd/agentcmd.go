// Package agentcmd is the contract between the cage CLI and cage's programs in a sandbox's pod.
//
// An upgrade restarts no pod, so the two sides may be of different releases. A verb therefore never
// changes its meaning: new behaviour gets a new verb, which an older program answers with ErrUnknown.
package agentcmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"cage.dev/cage/api/session"
)

// Verb is the first one or two arguments of a program in the pod.
type Verb string

// The verbs of cage-agent.
const (
	// Exec runs its arguments as a command, in the agent's environment.
	Exec Verb = "exec"
	// Shell runs a login shell.
	Shell Verb = "shell"
	// Attach joins the agent's terminal.
	Attach Verb = "attach"
	// SSH serves one connection on stdin and stdout.
	SSH Verb = "ssh"
	// CopyOut writes an archive of its argument.
	CopyOut Verb = "cp out"
	// CopyAdd unpacks the archive on stdin at its first argument, as the name in its second. It prints what it leaves out.
	CopyAdd Verb = "cp add"
	// CopyOver is CopyAdd that also replaces files which differ.
	CopyOver Verb = "cp in"
	// RunStart starts the session.RunRequest on stdin.
	RunStart Verb = "run start"
	// RunOutput prints a run's output and, given Follow, goes on until the run ends.
	// Its last argument may be the start of the run's ID. Without that, it takes the last run.
	RunOutput Verb = "run output"
	// Send queues the session.RunRequest on stdin. It prints its session.Run, once that is delivered or has to wait.
	Send Verb = "send"
	// Interrupt ends the agent's turn. Given Drop, it first empties the queue.
	Interrupt Verb = "interrupt"
	// Screen prints a line of JSON with what is Shown, and again at each change, until stdin ends.
	Screen Verb = "screen"
	// SetupFollow prints the setup script's output until it ends. Given Again, it runs the script anew.
	// Given IfAny, it is no error that there is nothing to set up.
	SetupFollow Verb = "setup follow"
)

// Arguments that change a verb.
const (
	Follow = "follow"
	Again  = "again"
	IfAny  = "if-any"
	Drop   = "drop"
)

// The verbs of the sidecars. The admission policy for the role cage-user lists them too.
const (
	// Audit prints the sidecar's stored records.
	Audit Verb = "audit"
	// Diff prints the pushed work as a patch. cage-agent prints all work, with git's options as its arguments.
	Diff Verb = "diff"
	// Compare is the dispatcher's Diff, with a DiffStyle on stdin.
	Compare Verb = "compare"
	// Refs prints what stands in for the git host of a repository that has none, as a History without a pack.
	Refs Verb = "refs"
	// Receive reads a History on one line, and then its pack.
	Receive Verb = "receive"
	// Export prints the sandbox's branch of such a repository as a bundle, or nothing. It leaves out the commits on stdin, one a line.
	Export Verb = "export"
)

// History names commits of a repository with no git host.
type History struct {
	// Head is the branch that stands for the default one.
	Head string `json:"head"`
	// Refs maps the whole names of branches and tags to objects.
	Refs map[string]string `json:"refs"`
	// Shallow lists the commits whose parents a shallow clone lacks.
	Shallow []string `json:"shallow,omitempty"`
}

// Query is a verb of cage-agent that answers with a T in JSON.
type Query[T any] Verb

// The queries. Their answers come from the agent's container, so they are shown and never trusted.
const (
	// LastRun returns the record of the run whose ID starts with its argument, or else of the last.
	LastRun Query[session.Run] = "run record"
	// Runs returns the records that are kept, oldest first.
	Runs Query[[]session.Run] = "run list"
	// TakesRounds answers true. A pod from before there were tasks does not know it.
	TakesRounds Query[bool] = "rounds"
	// Unsaved returns the work that exists only in the sandbox.
	Unsaved Query[Work] = "work"
	// Verify tries the promises, given the network mode that the sandbox's status claims.
	Verify Query[Verification] = "verify"
)

func (Query[T]) Answer(w io.Writer, answer T) error { return json.NewEncoder(w).Encode(answer) }

// With returns the arguments that call v.
func (v Verb) With(args ...string) []string { return append(strings.Fields(string(v)), args...) }

// Parse is the reverse of With.
func Parse(args []string) (Verb, []string) {
	words := 1
	if len(args) > 0 && slices.Contains([]string{"cp", "run", "setup"}, args[0]) {
		words = 2
	}
	words = min(words, len(args))
	return Verb(strings.Join(args[:words], " ")), args[words:]
}

// DiffStyle changes how a patch is written. The zero DiffStyle is git's default.
type DiffStyle struct {
	Context     *uint16 `json:"context,omitempty"`
	IgnoreSpace bool    `json:"ignoreSpace,omitempty"`
}

// Options returns the style as git's options.
func (s DiffStyle) Options() (options []string) {
	if s.Context != nil {
		options = append(options, fmt.Sprint("--unified=", *s.Context))
	}
	if s.IgnoreSpace {
		options = append(options, "--ignore-all-space")
	}
	return options
}

// PatchOptions make cage-agent's Diff write a patch in the dispatcher's form, whatever git's configuration says.
func PatchOptions() []string {
	return []string{"--binary", "--full-index", "--no-renames", "--submodule=short", "--unified=3"}
}

// ErrorPrefix starts a line of stderr that says why a verb failed.
const ErrorPrefix = "cage: error: "

// ErrUnknown means that the program in the pod does not know the verb. It answers with its usage.
var ErrUnknown = errors.New("the sandbox has been running since before an upgrade, and cannot do this yet")

// ReadError returns the failure that a program described on stderr, or nil if it wrote nothing.
func ReadError(stderr string) error {
	text := strings.TrimPrefix(strings.TrimSpace(stderr), ErrorPrefix)
	switch {
	case text == "":
		return nil
	case strings.HasPrefix(text, "usage: cage-") || strings.Contains(text, ": usage: cage-"):
		return ErrUnknown
	}
	return errors.New(strings.ReplaceAll(text, "\n"+ErrorPrefix, ": "))
}

// Work is what exists only in a sandbox. It protects against accidents, not against the agent.
type Work struct {
	// Items are lines for the user, such as "uncommitted: M main.go".
	Items []string `json:"items"`
	// Uncommitted counts changed files and stashes, and Unpushed commits.
	Uncommitted int32 `json:"uncommitted"`
	Unpushed    int32 `json:"unpushed"`
}

// Shown is what the agent shows: its terminal, which has a width of its own, or the end of a run's output.
type Shown struct {
	Text     string `json:"text"`
	Terminal bool   `json:"terminal,omitempty"`
}

// Verification is what "cage verify --json" prints.
type Verification struct {
	Checks   []Check  `json:"checks"`
	Warnings []string `json:"warnings"`
}

// Check is the outcome of trying one promise.
type Check struct {
	Promise int    `json:"promise"`
	Name    string `json:"name"`
	// Holds is false also when the check's control failed, so that it proved nothing.
	Holds  bool   `json:"holds"`
	Detail string `json:"detail"`
}

// Judge makes a Check from the result of trying a promise.
func Judge(promise int, name, proved string, err error) Check {
	if err != nil {
		return Check{promise, name, false, err.Error()}
	}
	return Check{promise, name, true, proved}
}

// Unproved marks the failure of a control.
func Unproved(format string, args ...any) error {
	return fmt.Errorf("cannot be proved: "+format, args...)
}
