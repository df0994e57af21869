//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
)

// The commits in the two repositories.
const shortHistory, longHistory = 2_000, 20_000

// pushScript commits $1 and pushes it. It prints the commit, and the time before and after git push alone.
const pushScript = `echo "$1" >>notes.txt
git add notes.txt
git -c user.name=A -c user.email=a@example.com commit -qm "Add a note"
start=$EPOCHREALTIME
git push -q origin HEAD
end=$EPOCHREALTIME
echo "$(git rev-parse HEAD) $start $end"`

// seedScript adds the commits on its input to main, from the bare pod, and leaves a clone for direct pushes.
const seedScript = `cd /tmp
echo "$3" >ca.pem
git clone -q -c http.sslCAInfo=/tmp/ca.pem "$2" "$1"
cd "$1"
git fast-import --quiet
git checkout -q direct
git push -q origin direct:main`

// Push measures a push of one small commit, through a warm gate and straight from the bare pod.
func (p *Pods) Push(ctx context.Context) error {
	const row, long, coldStart = "push", "cage, 10 x the history", "cold start of the push scanner"
	short, longer := sandbox{"acme/short", "fix"}, sandbox{"acme/long", "fix"}
	// Direct pushes have their own repository. In another's they would make its dispatcher fetch before each push.
	unguarded := sandbox{"acme/direct", "direct"}
	if err := p.startBare(ctx); err != nil {
		return err
	}
	if err := errors.Join(p.seed(ctx, short, shortHistory), p.seed(ctx, longer, longHistory), p.seed(ctx, unguarded, shortHistory)); err != nil {
		return err
	}
	through := func(s sandbox) func() (float64, error) {
		return func() (float64, error) {
			out, err := p.cage(ctx, s, "exec", "--", "bash", "-ec", pushScript, "-", "a note")
			return p.landed(s, out, err)
		}
	}
	for _, s := range []sandbox{short, longer} {
		if _, err := p.cage(ctx, s, "create"); err != nil {
			return err
		}
		if _, err := through(s)(); err != nil { // It starts the push scanner.
			return err
		}
	}
	m, err := race(p.report, row, "ms", 15, 1, []contender{
		{name: coldStart, slow: true, measure: func() (float64, error) {
			// With no input it ends as soon as it is ready to scan.
			seconds, err := timed(func() error {
				return rig.Run(exec.CommandContext(ctx, filepath.Join(p.rig.Bin, "cage-gate")), "").Err()
			})
			return 1000 * seconds, err
		}},
		{name: direct, measure: func() (float64, error) {
			out, err := p.inBare(ctx, "", "cd /tmp/"+filepath.Base(unguarded.repo)+"\n"+pushScript, "a note")
			return p.landed(unguarded, out, err)
		}},
		{name: cage, measure: through(short)},
		{name: long, measure: through(longer)},
	})
	if err != nil {
		return err
	}
	if err := errors.Join(p.refusesPush(ctx, short), p.refusesPush(ctx, longer), p.remove(ctx, longer), p.removeBare(ctx)); err != nil {
		return err
	}
	sizes, err := p.footprint(ctx, short)
	if err != nil {
		return err
	}
	p.report(shown("push: memory of a warm gate (MiB)", sizes.programs["cage-gate"]))
	p.report(m.overPush(row, cage))
	p.report(m.overPush(row, long))
	p.report(m.ratio(row, long, cage).atMost(1.5))
	return p.remove(ctx, short)
}

// overPush holds a push, in milliseconds, to twice a direct one and 300 more.
func (all rounds) overPush(row, name string) Figure {
	return all.figure(fmt.Sprintf("%s: %s / (2 x direct + 0.3 s)", row, name), func(r round) float64 { return r[name] / (2*r[direct] + 300) }, name, direct).atMost(1)
}

func (p *Pods) inBare(ctx context.Context, stdin, script string, args ...string) (string, error) {
	return p.kubectl(ctx, stdin, append([]string{"exec", "-i", barePod, "-c", layout.AgentContainer, "--", "bash", "-ec", script, "-"}, args...)...)
}

// seed makes a repository with that many commits, over 200 files.
func (p *Pods) seed(ctx context.Context, s sandbox, commits int) error {
	ca, err := os.ReadFile(p.rig.World.CAFile)
	if err := errors.Join(err, p.rig.World.AddRepo(forge.NewRepo{Name: s.repo})); err != nil {
		return err
	}
	var history strings.Builder
	history.WriteString("reset refs/heads/direct\nfrom refs/heads/main\n")
	for i := range commits {
		fmt.Fprintf(&history, "commit refs/heads/direct\ncommitter A <a@example.com> %d +0000\ndata 0\n", 1_500_000_000+i)
		fmt.Fprintf(&history, "M 100644 inline d%d/f%d\ndata 8\n%08d\n", i%10, i%200, i)
	}
	withToken := strings.Replace(s.url(), "//", "//x:"+p.rig.World.Token+"@", 1)
	_, err = p.inBare(ctx, history.String(), seedScript, filepath.Base(s.repo), withToken, string(ca))
	return err
}

// landed returns the milliseconds that pushScript printed, if the git host has its commit.
func (p *Pods) landed(s sandbox, out string, err error) (float64, error) {
	if err != nil {
		return 0, err
	}
	var commit string
	var start, end float64
	if _, err := fmt.Sscan(out, &commit, &start, &end); err != nil {
		return 0, fmt.Errorf("read %q: %w", out, err)
	}
	tip, err := p.tip(s)
	return 1000 * (end - start), expect(tip, commit, err)
}

func (p *Pods) tip(s sandbox) (string, error) {
	upstream, err := p.rig.World.Repo(s.repo)
	return upstream.Refs["refs/heads/"+s.branch], err
}

// refusesPush is the control: a commit with a new key must leave the git host as it was.
func (p *Pods) refusesPush(ctx context.Context, s sandbox) error {
	before, err := p.tip(s)
	if err != nil {
		return err
	}
	push := p.rig.Cage(ctx, "--repo", s.url(), "exec", s.branch, "--", "bash", "-ec", pushScript, "-", rig.FakeKey())
	if push.Status == 0 || !strings.Contains(push.Stderr, "secret.found") {
		return fmt.Errorf("control: a push with a key was not refused for it: %s", push.Output())
	}
	after, err := p.tip(s)
	return expect(after, before, err)
}
