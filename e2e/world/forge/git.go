package forge

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	heads      = "refs/heads/"
	zeroOID    = "0000000000000000000000000000000000000000"
	gitTimeout = 5 * time.Minute
)

// command prepares git with an environment built from nothing.
func (r *repository) command(ctx context.Context, args ...string) *exec.Cmd {
	settings := []string{
		"-c", "core.hooksPath=" + filepath.Join(r.forge.dir, "hooks"), "-c", "core.fsync=none",
		"-c", "gc.auto=0", "-c", "receive.autogc=false", "-c", "maintenance.auto=false",
		"-c", "user.name=GitHub", "-c", "user.email=noreply@example.com",
		"-c", "http.receivepack=true", "-c", "receive.hideRefs=refs/pull", "-c", "receive.advertisePushOptions=true",
		"-c", "uploadpack.allowFilter=true", "-c", "uploadpack.allowAnySHA1InWant=true",
	}
	cmd := exec.CommandContext(ctx, r.forge.gitPath, append(settings, args...)...)
	cmd.Dir = r.dir
	cmd.Env = []string{"PATH=" + filepath.Dir(r.forge.gitPath) + ":/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}
	cmd.WaitDelay = time.Second
	return cmd
}

func (r *repository) output(stdin io.Reader, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := r.command(ctx, args...)
	cmd.Stdin, cmd.Stderr = stdin, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("git %s in %s: %w: %s", args[0], r.NameWithOwner, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

func (r *repository) git(args ...string) (string, error) {
	out, err := r.output(nil, args...)
	return strings.TrimSpace(string(out)), err
}

// resolve returns the commit that a revision names.
func (r *repository) resolve(revision string) (string, error) {
	oid, err := r.git("rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return "", notFound("%s has no commit %q", r.NameWithOwner, revision)
	}
	return oid, nil
}

func (r *repository) read(revision, path string) ([]byte, error) {
	content, err := r.output(nil, "cat-file", "blob", "--end-of-options", revision+":"+path)
	if err != nil {
		return nil, notFound("%s has no file %q at %q", r.NameWithOwner, path, revision)
	}
	return content, nil
}

// sync follows a change of refs: it reloads them and moves the open pull requests along.
func (r *repository) sync() error {
	out, err := r.git("for-each-ref", "--format=%(refname) %(objectname)")
	if err != nil {
		return err
	}
	r.refs = map[string]string{}
	for line := range strings.Lines(out) {
		name, oid, _ := strings.Cut(strings.TrimSpace(line), " ")
		r.refs[name] = oid
	}
	pulls := r.pulls
	if r.parent != nil {
		pulls = slices.Concat(pulls, r.parent.pulls)
	}
	for _, p := range pulls {
		if err := p.follow(); err != nil {
			return err
		}
	}
	return nil
}

// setRef moves a ref, or with zeroOID deletes it.
func (r *repository) setRef(name, oid string) error {
	if !strings.HasPrefix(name, "refs/") {
		return invalid("%q is not a full ref name", name)
	}
	if _, err := r.git("update-ref", "--end-of-options", name, oid); err != nil {
		return err
	}
	return r.sync()
}

func (r *repository) setDefaultBranch(branch string) error {
	if _, err := r.git("symbolic-ref", "HEAD", heads+branch); err != nil {
		return err
	}
	r.defaultBranch = branch
	return nil
}

func (r *repository) commit(c Commit) (string, error) {
	if _, err := r.git("check-ref-format", heads+c.Branch); err != nil {
		return "", invalid("%q is not a valid branch name", c.Branch)
	}
	parent := cmp.Or(r.refs[heads+c.Branch], r.refs[heads+r.defaultBranch])
	if c.From != "" {
		var err error
		if parent, err = r.resolve(c.From); err != nil {
			return "", err
		}
	}
	author, message := cmp.Or(c.Author, Colleague), cmp.Or(c.Message, "Change files")+"\n"
	if strings.ContainsAny(author, "<>\n") {
		return "", invalid("%q is not a valid author", author)
	}
	var b bytes.Buffer
	fmt.Fprintf(&b, "commit %s\ncommitter %s <%[2]s@example.com> now\ndata %d\n%s", heads+c.Branch, author, len(message), message)
	if parent != "" {
		fmt.Fprintf(&b, "from %s\n", parent)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, path := range c.Delete {
		fmt.Fprintf(&b, "D \"%s\"\n", quote(path))
	}
	for _, path := range slices.Sorted(maps.Keys(c.Files)) {
		fmt.Fprintf(&b, "M 100644 inline \"%s\"\ndata %d\n%s\n", quote(path), len(c.Files[path]), c.Files[path])
	}
	for _, path := range slices.Sorted(maps.Keys(c.Submodules)) {
		fmt.Fprintf(&b, "M 160000 %s \"%s\"\n", quote(c.Submodules[path]), quote(path))
	}
	if _, err := r.output(&b, "fast-import", "--quiet", "--force", "--date-format=now"); err != nil {
		return "", err
	}
	err := r.sync()
	return r.refs[heads+c.Branch], err
}

// merge merges a revision into a branch. A flat merge has the branch as its only parent.
func (r *repository) merge(branch, revision string, flat bool) (string, error) {
	base, err := r.resolve(heads + branch)
	if err != nil {
		return "", err
	}
	head, err := r.resolve(revision)
	if err != nil {
		return "", err
	}
	tree, err := r.git("merge-tree", "--write-tree", base, head)
	if err != nil {
		return "", invalid("Merge conflict: %v", err)
	}
	args := []string{"commit-tree", tree, "-m", "Merge " + revision + " into " + branch, "-p", base}
	if !flat {
		args = append(args, "-p", head)
	}
	oid, err := r.git(args...)
	if err != nil {
		return "", err
	}
	return oid, r.setRef(heads+branch, oid)
}
