//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"cage.dev/cage/e2e/world/forge"
)

// What is measured on a generated repository. Pushes of one line are in milliseconds, and the rest in seconds.
const (
	gitClone, sharedClone     = "git clone", "git clone --shared"
	firstCreate, secondCreate = "first create", "second create"
	firstPush                 = "first push"
	directWork, guardedWork   = "2,000 commits, direct", "2,000 commits, cage"
	hogWork                   = "trufflehog git"
	downloaded                = "downloaded by all creates"
)

// podTurns is how often a round starts each pod whose time is short. The kubelet looks at containers once a second, so each start is off by up to that.
const podTurns = 3

// timeScript runs a command, and prints the microseconds that it took.
const timeScript = `start=${EPOCHREALTIME/./}; "$@" >&2; echo $((${EPOCHREALTIME/./} - start))`

// takeWork checks out the bundle on its input.
const takeWork = `cat >/tmp/work.bundle; git fetch -q /tmp/work.bundle work; git reset -q --hard FETCH_HEAD; `

// Repository measures a repository of 50 MB.
func (p *Pods) Repository(ctx context.Context) error { return p.generated(ctx, "50mb", 0) }

// LargeRepository measures one of 500 MB.
func (p *Pods) LargeRepository(ctx context.Context) error { return p.generated(ctx, "500mb", 450) }

// trial is one round on a generated repository.
type trial struct {
	*Pods
	round
	repo string
	// number makes the round's branches and commits its own. dir is the repository on the git host, and local a clone that shares its objects.
	number     int
	dir, local string
}

func (p *Pods) generated(ctx context.Context, row string, assets int) error {
	t := trial{Pods: p, repo: "acme/" + row, local: filepath.Join(p.rig.Home, row+".git")}
	size, err := t.generate(ctx, assets)
	if err != nil {
		return fmt.Errorf("generate a repository: %w", err)
	}
	p.report(shown(row+": size (MB)", size))
	all := make(rounds, 5)
	for t.number = range all {
		t.round = round{}
		steps := []func(context.Context) error{t.unguarded, t.guarded}
		for i := range steps {
			if err := steps[(t.number+i)%len(steps)](ctx); err != nil {
				return fmt.Errorf("%s: %w", row, err)
			}
		}
		all[t.number] = t.round
	}
	for _, name := range []string{bare, gitClone, firstCreate, sharedClone, secondCreate, directWork, guardedWork, hogWork} {
		p.report(all.of(row, name, "s"))
	}
	p.report(all.of(row, direct, "ms"))
	p.report(all.of(row, firstPush, "ms"))
	beyond := func(name, base, peer string) Figure {
		return all.figure(fmt.Sprintf("%s: (%s - %s) / %s", row, name, base, peer), func(r round) float64 { return (r[name] - r[base]) / r[peer] }, name)
	}
	p.report(beyond(firstCreate, bare, gitClone).atMost(1.2))
	p.report(beyond(secondCreate, bare, sharedClone).atMost(1.3))
	p.report(all.figure(row+": "+downloaded+" / size", func(r round) float64 { return r[downloaded] / size }, downloaded).atMost(1.1))
	p.report(all.overPush(row, firstPush))
	p.report(beyond(guardedWork, directWork, hogWork).atMost(1))
	return nil
}

func git(ctx context.Context, dir string, args ...string) (string, error) {
	return output(exec.CommandContext(ctx, "git", append([]string{"-C", dir}, args...)...), "")
}

// generate returns the megabytes of the new repository's pack.
func (t *trial) generate(ctx context.Context, assets int) (float64, error) {
	h, err := newHistory(ctx, 0)
	if err := errors.Join(err, t.rig.World.AddRepo(forge.NewRepo{Name: t.repo})); err != nil {
		return 0, err
	}
	upstream, err := t.rig.World.Storage(t.repo)
	if t.dir = upstream.Dir; err != nil {
		return 0, err
	}
	if err := h.into(ctx, t.dir, "generated", h.repository(assets)); err != nil {
		return 0, err
	}
	tip, err := git(ctx, t.dir, "rev-parse", "generated")
	if err := errors.Join(err, t.rig.World.SetRef(t.repo, "refs/heads/main", tip)); err != nil {
		return 0, err
	}
	_, packErr := git(ctx, t.dir, "repack", "-q", "-a", "-d", "--write-bitmap-index")
	_, cloneErr := git(ctx, t.dir, "clone", "-q", "--bare", "--shared", ".", t.local)
	counts, err := git(ctx, t.dir, "count-objects", "-v")
	kibibytes, numberErr := numberAfter(counts, "size-pack:")
	return kibibytes * 1024 / 1e6, errors.Join(packErr, cloneErr, err, numberErr)
}

// bundle makes commits that nobody has seen, on the local branch "work".
func (t *trial) bundle(ctx context.Context, kind int) (string, error) {
	h, err := newHistory(ctx, uint64(1+2*t.number+kind))
	if err != nil {
		return "", err
	}
	_, deleteErr := git(ctx, t.local, "update-ref", "-d", "refs/heads/work")
	workErr := h.into(ctx, t.local, "work", h.work)
	bundle, err := exec.CommandContext(ctx, "git", "-C", t.local, "bundle", "create", "-q", "-", "main..work").Output()
	return string(bundle), errors.Join(deleteErr, workErr, err)
}

// note keeps what timeScript has printed.
func (t *trial) note(name, out string, err error) error {
	microseconds, parseErr := strconv.ParseFloat(out, 64)
	t.round[name] = microseconds / 1e6
	return errors.Join(err, parseErr)
}

// forget takes a branch off the git host, so that each round finds the same repository.
func (t *trial) forget(s sandbox) error {
	return t.rig.World.SetRef(s.repo, "refs/heads/"+s.branch, "")
}

// unguarded does in the bare pod what guarded does in sandboxes.
func (t *trial) unguarded(ctx context.Context) (err error) {
	s := sandbox{t.repo, fmt.Sprint("direct-", t.number)}
	ca, caErr := os.ReadFile(t.rig.World.CAFile)
	work, workErr := t.bundle(ctx, 0)
	for range podTurns {
		seconds, err := t.bareStart(ctx).measure()
		if t.round[bare] += seconds / podTurns; err != nil {
			return err
		}
	}
	if err := errors.Join(caErr, workErr, t.startBare(ctx)); err != nil {
		return err
	}
	withToken := strings.Replace(s.url(), "//", "//x:"+t.rig.World.Token+"@", 1)
	out, err := t.inBare(ctx, string(ca), "cd /tmp; cat >ca.pem; "+timeScript, "git", "clone", "-q", "-c", "http.sslCAInfo=/tmp/ca.pem", withToken, "clone")
	if err := t.note(gitClone, out, err); err != nil {
		return err
	}
	out, err = t.inBare(ctx, "", "cd /tmp; "+timeScript, "git", "clone", "-q", "--shared", "clone", "shared")
	if err := t.note(sharedClone, out, err); err != nil {
		return err
	}
	out, err = t.inBare(ctx, "", "cd /tmp/clone; git switch -qc "+s.branch+"\n"+pushScript, "a note")
	if t.round[direct], err = t.landed(s, out, err); err != nil {
		return err
	}
	out, err = t.inBare(ctx, work, "cd /tmp/clone; "+takeWork+timeScript, "git", "push", "-q", "--force", "origin", "HEAD")
	_, clearErr := t.inBare(ctx, "", "rm -rf /tmp/clone /tmp/shared")
	return errors.Join(t.note(directWork, out, err), clearErr, t.forget(s), t.removeBare(ctx))
}

// guarded makes two sandboxes, and pushes from each through a push scanner that has yet to start.
func (t *trial) guarded(ctx context.Context) (err error) {
	first, second := sandbox{t.repo, fmt.Sprint("first-", t.number)}, sandbox{t.repo, fmt.Sprint("second-", t.number)}
	work, workErr := t.bundle(ctx, 1)
	before, err := t.rig.World.Storage(t.repo)
	if err := errors.Join(workErr, err); err != nil {
		return err
	}
	if t.round[firstCreate], err = t.timed(ctx, first, "create"); err != nil {
		return err
	}
	others, err := t.createOthers(ctx, second)
	if err != nil {
		return err
	}
	after, afterErr := t.rig.World.Storage(t.repo)
	t.round[downloaded] = float64(after.Served-before.Served) / 1e6
	out, err := t.cage(ctx, first, "exec", "--", "bash", "-ec", pushScript, "-", "a note")
	if t.round[firstPush], err = t.landed(first, out, errors.Join(afterErr, err)); err != nil {
		return err
	}
	out, err = output(t.rig.Command(ctx, "--repo", second.url(), "exec", second.branch, "--", "bash", "-ec", takeWork+timeScript, "-", "git", "push", "-q"), work)
	if err := t.note(guardedWork, out, err); err != nil {
		return err
	}
	hog := exec.CommandContext(ctx, filepath.Join(t.rig.Bin, "tools", "trufflehog"), "git", "file://"+t.local, "--bare", "--branch=work", "--since-commit=main", "--no-verification", "--no-update")
	Isolate(hog)
	t.round[hogWork], err = timed(func() error {
		_, err := output(hog, "")
		return err
	})
	for _, s := range others {
		_, purgeErr := t.cage(ctx, s, "delete", "--force", "--purge")
		err = errors.Join(err, purgeErr)
	}
	return errors.Join(err, t.refusesPush(ctx, second), t.remove(ctx, first), t.remove(ctx, second), t.forget(first), t.forget(second))
}

// createOthers times sandboxes beside the first. It leaves last running, and returns the rest, stopped.
func (t *trial) createOthers(ctx context.Context, last sandbox) (stopped []sandbox, _ error) {
	for turn := range podTurns - 1 {
		stopped = append(stopped, sandbox{last.repo, fmt.Sprint(last.branch, "-", turn)})
	}
	for _, s := range append(stopped, last) {
		seconds, err := t.timed(ctx, s, "create")
		if t.round[secondCreate] += seconds / podTurns; err == nil && s != last {
			_, err = t.cage(ctx, s, "stop")
		}
		if err != nil {
			return nil, err
		}
	}
	return stopped, nil
}
