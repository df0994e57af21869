//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/sites"
)

func TestInitAndTheRulesThatARunNeeded(t *testing.T) {
	b := newRepo(t)
	c, password := b.checkout(""), mark()
	b.onHost(c.dir, "rm .cage.yaml; echo '{}' >package.json; touch requirements.txt")
	cmd := c.inside(b.Command(b.bounded(), "init", "--agent", "none"))
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "NPM_CONFIG_USERCONFIG=" + os.DevNull, "PIP_CONFIG_FILE=" + os.DevNull,
		"NPM_CONFIG_REGISTRY=https://" + sites.NPMHost + "/", fmt.Sprintf("PIP_INDEX_URL=https://me:%s@%s/simple/", password, sites.PyPIHost),
	}
	written := rig.Run(cmd, "")
	b.ok(written)
	file := b.onHost(c.dir, "cat .cage.yaml")
	b.lacks(written.Output()+file, password)

	b.removeLater()
	b.fails(c.here("create", b.branch), "accept")
	b.ok(c.here("config", "accept", "--yes"))
	b.contains(c.here("create", b.branch).Output(), "Network mode: Allowlist")
	b.do("cd /tmp && npm install --no-update-notifier %s && pip install --disable-pip-version-check %s", sites.NPMPackage, sites.PyPIPackage)
	b.contains(b.cage("logs", "--denied").Output(), "Nothing has been refused")

	b.ok(b.cage("verify"))
	b.lacks(b.ok(b.cage("logs", "--denied")), "to allow it")
	post := fmt.Sprintf("%s -d x %s/post", curl, echoURL)
	b.fails(b.sh("%s || %s https://%s/", post, curl, world.PasteHost))
	needed := b.ok(b.cage("logs", "--denied", "--rules"))
	b.same("the rules", needed, "network:\n  allow:\n    # for POST echo.example.com/post\n    - {host: echo.example.com, methods: [POST], pathPrefix: /post}")

	_, rules, _ := strings.Cut(needed, "  allow:")
	c.write(strings.Replace(file, "  allow:", "  allow:"+rules, 1))
	b.ok(c.here("config", "apply", b.branch, "--yes"))
	b.do("%s", post)
}
