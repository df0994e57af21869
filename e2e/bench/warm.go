package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/e2e/toolchains"
	"cage.dev/cage/e2e/world/forge"
)

// Warm compares a repository's first sandbox with its second. The project has Node.js 22 and over 500 real npm packages.
func (p *Pods) Warm(ctx context.Context) error {
	const count = 3
	project := map[string]string{".nvmrc": "22", ".gitignore": "node_modules"}
	var site string
	for _, name := range []string{"node", "npm-500"} {
		var err error
		if site, err = toolchains.Site(ctx, p.rig.Bin, name); err != nil {
			return err
		}
		if err := p.rig.World.Publish(site); err != nil {
			return err
		}
	}
	for _, name := range []string{"package.json", "package-lock.json"} {
		content, err := os.ReadFile(filepath.Join(site, name))
		if err != nil {
			return err
		}
		project[name] = string(content)
	}
	var firsts, seconds []float64
	for n := range count {
		first, second, err := p.twoBranches(ctx, fmt.Sprint("acme/warm-", n), project)
		if err != nil {
			return err
		}
		firsts, seconds = append(firsts, first), append(seconds, second)
	}
	p.report(shown("warm: packages", float64(strings.Count(project["package-lock.json"], `"integrity"`))))
	p.report(shown("warm: first sandbox (s)", median(firsts)))
	p.report(shown("warm: second sandbox (s)", median(seconds)))
	p.report(shown("warm: second / first", median(seconds)/median(firsts)).atMost(0.2))
	return nil
}

// twoBranches times a new repository's first sandbox and, once the cache is filled and the default branch has moved on, its second.
func (p *Pods) twoBranches(ctx context.Context, name string, project map[string]string) (first, second float64, err error) {
	commit := func(files map[string]string) error {
		_, err := p.rig.World.Commit(forge.Commit{Repo: name, Branch: "main", Files: files})
		return err
	}
	create := func(s sandbox) (float64, error) {
		started := time.Now()
		_, err := p.cage(ctx, s, "create")
		took := time.Since(started).Seconds()
		_, control := p.cage(ctx, s, "exec", "--", "sh", "-ec", `node --version | grep ^v22; node -e 'require("jest"); require("webpack")'`)
		_, deleteErr := p.cage(ctx, s, "delete", "--force", "--purge")
		return took, errors.Join(err, control, deleteErr)
	}
	if err := errors.Join(p.rig.World.AddRepo(forge.NewRepo{Name: name}), commit(project)); err != nil {
		return 0, 0, err
	}
	if first, err = create(sandbox{name, "first"}); err != nil {
		return 0, 0, err
	}
	err = wait.PollUntilContextTimeout(ctx, time.Second, 10*time.Minute, false, func(ctx context.Context) (bool, error) {
		list, err := output(p.rig.Command(ctx, "cache", "list", "--repo", name), "")
		return strings.Contains(list, "Ready"), err
	})
	if err := errors.Join(err, commit(map[string]string{"index.js": ""})); err != nil {
		return 0, 0, fmt.Errorf("wait for the cache: %w", err)
	}
	second, err = create(sandbox{name, "second"})
	return first, second, errors.Join(err, p.rig.Cage(ctx, "cache", "clear").Err())
}
