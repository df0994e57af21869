package sandbox

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

const (
	// noticeTimeout is how long a prompt waits to be seen in the status.
	noticeTimeout = 5 * time.Second
	// maxScreen bounds one picture of a screen.
	maxScreen = 1 << 20
)

// Message returns text as a prompt that can be typed. It refuses what a terminal would take for keys.
func Message(text string) (session.RunRequest, error) {
	text = strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	if i := strings.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }); i >= 0 {
		return session.RunRequest{}, fmt.Errorf("the text has the control character %q on line %d, which a terminal would take for a key",
			[]rune(text[i:])[0], 1+strings.Count(text[:i], "\n"))
	}
	return session.RunRequest{ID: rand.Text(), Prompt: text, Continue: true}, nil
}

// Send queues a message, in a sandbox that it starts if need be. The record says how far it has come.
func (s Sandbox) Send(ctx context.Context, message session.RunRequest) (run session.Run, err error) {
	if err := s.ensureStarted(ctx); err != nil {
		return run, err
	}
	var answer bytes.Buffer
	if err := s.prompt(ctx, agentcmd.Send, message, &answer, false); err != nil {
		return run, hint.With(fmt.Errorf("send to sandbox %q: %w", s.Branch(), err), "%s",
			cmp.Or(hint.Of(err), "before you send it again, see whether it arrived with: "+s.cage("logs", "--runs")))
	}
	if err := json.NewDecoder(&answer).Decode(&run); err != nil {
		return run, fmt.Errorf("read the sandbox's answer: %w", err)
	}
	return run, nil
}

// prompt hands the agent a request, and returns once the status knows of it, so that a wait cannot end on the state before.
// A sandbox that was to stop after its run now stops after this one.
func (s Sandbox) prompt(ctx context.Context, verb agentcmd.Verb, request session.RunRequest, answer io.Writer, stopAfter bool) error {
	document, _ := json.Marshal(request) // It holds only text and numbers.
	before := s.Status.Agent.DeepCopy()
	if err := s.call(ctx, layout.AgentContainer, bytes.NewReader(document), answer, verb); err != nil {
		return err
	}
	if stopAfter || (request.Continue && s.Spec.Agent.StopAfterRun != "") {
		err := s.edit(context.WithoutCancel(ctx), func(spec *v1alpha1.AgentSandboxSpec) error { // Even after Ctrl-C: the agent has it.
			spec.Agent.StopAfterRun = request.ID
			return nil
		})
		if err != nil {
			return fmt.Errorf("the agent has the prompt, but the sandbox will not stop by itself: %w", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	_ = s.await(ctx, func() (bool, error) { // Without the operator, the agent has it all the same.
		now := s.Status.Agent
		return now == nil || now.Run == request.ID || now.Queued > 0 || (before != nil && now.Unsure > before.Unsure), nil
	})
	return nil
}

// Interrupt ends the agent's turn. With drop, the messages that wait are not delivered, and the task ends.
func (s Sandbox) Interrupt(ctx context.Context, drop bool) error {
	var args []string
	if drop {
		args = []string{agentcmd.Drop}
		if err := s.edit(ctx, func(spec *v1alpha1.AgentSandboxSpec) error { spec.Agent.Task = nil; return nil }); err != nil {
			return err
		}
	}
	return s.whileRunning(ctx, func() error { return s.call(ctx, layout.AgentContainer, nil, nil, agentcmd.Interrupt, args...) })
}

// Runs returns the records of the agent's prompts, oldest first.
func (s Sandbox) Runs(ctx context.Context) (runs []session.Run, err error) {
	err = s.whileRunning(ctx, func() error {
		runs, err = cluster.Ask(ctx, s.svc.Cluster, s.Sandbox, agentcmd.Runs)
		return s.withRestartHint(err)
	})
	return runs, err
}

// FollowScreen passes show what the agent shows, with its escape sequences, and again at each change, until ctx or the pod ends.
func (s Sandbox) FollowScreen(ctx context.Context, show func(agentcmd.Shown)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn := s.svc.Cluster.Dial(ctx, s.Sandbox, agentcmd.Screen)
	defer conn.Close()
	lines := bufio.NewScanner(conn)
	for lines.Buffer(nil, maxScreen); lines.Scan(); {
		var screen agentcmd.Shown
		if json.Unmarshal(lines.Bytes(), &screen) == nil {
			show(screen)
		}
		time.Sleep(100 * time.Millisecond) // However fast the sandbox writes.
	}
	return s.withRestartHint(lines.Err())
}

// PullRequestText returns the pull request with its checks and comments, as gh shows them to the agent.
func (s Sandbox) PullRequestText(ctx context.Context) (string, error) {
	const script = `[ -z "$GITEA_TOKEN" ] || exec tea pulls --comments "$0"; gh pr view "$0"; echo; gh pr checks "$0"; echo; gh pr view "$0" --comments`
	return s.svc.Cluster.Output(ctx, s.Sandbox, "sh", "-c", "exec 2>&1; "+script, fmt.Sprint(s.Status.PullRequest.Number))
}
