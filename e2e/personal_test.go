//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
)

func TestTheUsersOwnSetUp(t *testing.T) {
	b := newRepo(t)
	key := rig.FakeKey()
	c := b.project(files{".gitignore": ".env*\n", ".cage.yaml": "setup: cat .env ~/.bashrc >~/seen"})
	b.onHost(c.dir, "echo PORT=1 >.env; printf 'A=1\\nSHOP_KEY=%s' "+key+" >.env.local; echo draft >.envy; git add -f .envy")
	home := b.home(files{
		".config/cage/config.yaml": "carry: true\ndotfiles: [~/.bashrc, .gitconfig, .inputrc]\ncopy: ['.env*']\nenv: {LANG: de_DE.UTF-8, TZ: Asia/Tokyo}\n",
		".bashrc":                  "alias hi='echo hello'\n",
		".gitconfig":               "[user]\nname = Dev\nemail = dev@example.com\n[alias]\nst = status\n[commit]\ngpgsign = true\n",
		".claude/settings.json":    `{"model": "opus"}`,
	})
	cage := func(args ...string) rig.Result {
		cmd := c.inside(b.Command(b.bounded(), args...))
		cmd.Env = append(cmd.Env, home, "XDG_CONFIG_HOME="+strings.TrimPrefix(home, "HOME=")+"/.config")
		result := rig.Run(cmd, "")
		b.lacks(result.Output(), key)
		return result
	}
	b.removeLater()
	b.fails(cage("create", b.branch, "--yes", "--env", "SHOP_KEY="+key), "SHOP_KEY holds a secret", "cage auth set NAME --host HOST --env SHOP_KEY")
	created := cage("create", b.branch, "--yes", "--env", "STAGE=a=b")
	b.ok(created)
	b.contains(created.Stderr, "left out ./.env.local: it holds a secret", "on line 2", "--env SHOP_KEY", "there is no ~/.inputrc")

	b.same("what the setup saw", b.do("cat ~/seen"), "PORT=1\nalias hi='echo hello'")
	b.same("the ignored files", b.do("echo .env*"), ".env")
	b.same("the variables", b.do(`echo $STAGE; date -d @0 '+%%A %%H'`), "a=b\nDonnerstag 09")
	b.same("the shell", b.do("bash -lic hi 2>/dev/null"), "hello")
	b.same("git", b.do("git st >&2; git commit -q --allow-empty -m A; git log -1 --format=%%an"), "Dev")
	b.same("the agent's settings", b.do("jq -c . ~/.claude/settings.json"), `{"model":"opus","skipDangerousModePermissionPrompt":true}`)

	b.onHost(c.dir, "mkdir more; echo fine >more/a; gzip <.env.local >more/b.gz")
	refused := cage("cp", "more", b.branch+":")
	b.fails(refused, "nothing was copied", "more/b.gz", "cage auth set")
	b.do("test ! -e more; ! grep -rqs %s ~ /workspace /tmp", key)
	_, command, _ := strings.Cut(strings.TrimSpace(refused.Stderr), " allow-secret ")
	b.ok(cage(append([]string{"allow-secret"}, strings.Fields(command)...)...))
	b.ok(cage("cp", "more", b.branch+":"))
	b.do("test -e more/b.gz")
}
