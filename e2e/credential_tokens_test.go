//go:build e2e

package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

// setCredential stores a value for the repositories of a pattern, until the test ends.
func (b box) setCredential(value, name, pattern string, flags ...string) {
	b.Helper()
	b.Cleanup(func() { b.Cage(b.bounded(), "auth", "remove", name, "--repo", pattern) })
	b.ok(rig.Run(b.Command(b.bounded(), append([]string{"auth", "set", name, "--repo", pattern}, flags...)...), value+"\n"))
}

func (b box) awaitVariable(name string) {
	b.Helper()
	b.eventually(func() error { return b.sh("printenv %s", name).Err() })
}

// awaitHeader repeats a script that sends $M, until it arrives with that Authorization header.
func (b box) awaitHeader(want, script string) {
	b.Helper()
	b.eventually(func() error {
		m := mark()
		result := b.sh("M=%s; %s", m, script)
		if !slices.ContainsFunc(b.arrivals(m), func(e record.Entry) bool { return e.Header.Get("Authorization") == want }) {
			return fmt.Errorf("the credential did not arrive: %s", result.Output())
		}
		return nil
	})
}

// newClientRepo makes a repository under a new owner, whom the instance's token does not reach, and a token for it.
func (b box) newClientRepo() (client box, owner, token string) {
	b.Helper()
	owner = mark()
	b.repo = owner + "/app"
	b.must(b.World.AddRepo(forge.NewRepo{Name: b.repo}))
	token, err := b.World.AddToken(forge.Grant{Repos: []string{owner + "/*"}})
	b.must(err)
	return b, owner, token
}

func TestCredentialsStayWithTheirOwner(t *testing.T) {
	b, owner, token := newRepo(t).newClientRepo()
	other, otherOwner, otherToken := b.newClientRepo()
	b.setCredential(token, "github", owner+"/*")
	b.setCredential(token, "github", otherOwner+"/*") // The wrong one: the narrower pattern must win.
	other.setTokenFromGh(otherToken)
	b.create("--network", "open")
	other.create()

	b.run("git tokens", func(b box) {
		for own, client := range map[string]box{token: b, otherToken: other} {
			client.T = b.T
			client.commit("a.txt", "a")
			client.lands("git push && gh repo view")
			held := client.ok(client.kubectl("exec", client.name(), "-c", layout.DispatcherContainer, "--", "cat", layout.PolicyFile))
			for _, candidate := range []string{token, otherToken, b.World.Token} {
				sent := slices.ContainsFunc(b.arrivals(client.repo), func(e record.Entry) bool { return e.Mentions(candidate) })
				b.same("a token was sent, and is held", []bool{sent, strings.Contains(held, candidate)}, []bool{candidate == own, candidate == own})
			}
		}
	})
	b.run("a registry's token", func(b box) {
		other.T = b.T
		registryToken(b, other, owner+"/*")
	})
}

// setTokenFromGh has real gh, logged in with token and nothing else, give it to cage.
func (b box) setTokenFromGh(token string) {
	b.Helper()
	home := b.TempDir()
	set := func() rig.Result {
		cmd := b.Command(b.bounded(), "auth", "set", "github", "--from-gh", "--repo", b.repo)
		cmd.Env = []string{
			"CAGE_HOME=" + b.Home, "PATH=" + filepath.Join(b.Bin, "tools"), "HOME=" + home, "GH_CONFIG_DIR=" + home,
			"GH_TELEMETRY=0", "GH_NO_UPDATE_NOTIFIER=1", "DBUS_SESSION_BUS_ADDRESS=unix:path=" + filepath.Join(home, "no-keyring"),
		}
		return rig.Run(cmd, "")
	}
	b.must(os.WriteFile(filepath.Join(home, "config.yml"), []byte("version: \"1\"\n"), 0o600))
	b.fails(set(), "gh auth login")
	hosts := fmt.Sprintf("%s:\n  user: %s\n  oauth_token: %s\n", forge.GitHubHost, forge.Developer, token)
	b.must(os.WriteFile(filepath.Join(home, "hosts.yml"), []byte(hosts), 0o600))
	b.Cleanup(func() { b.Cage(b.bounded(), "auth", "remove", "github", "--repo", b.repo) })
	result := set()
	b.ok(result)
	b.lacks(result.Output(), token)
}

func registryToken(b, other box, pattern string) {
	const (
		mirror      = "mirror.example.com" // It echoes what it gets.
		placeholder = "cage-placeholder-npm"
		bearer      = `-H "Authorization: Bearer ` + placeholder + `"`
	)
	read, write := sending("https://"+mirror+"/headers", bearer), sending("https://"+mirror+"/put", bearer, "-X PUT -d x")
	var values []string
	set := func(flags ...string) string {
		value := rand.Text()
		values = append(values, value)
		b.setCredential(value, "npm", pattern, append(flags, "--host", sites.NPMHost, "--host", mirror, "--env", "NPM_TOKEN")...)
		return value
	}
	// await repeats the read until the check passes.
	await := func(check func(rig.Result) bool) {
		b.Helper()
		b.eventually(func() error {
			if result := b.sh("M=early; %s", read); !check(result) {
				return errors.New("the change is not in force: " + result.Output())
			}
			return nil
		})
	}

	value := set()
	b.awaitVariable("NPM_TOKEN")
	b.awaitHeader("Bearer "+value, read)
	b.same("$NPM_TOKEN", b.do("printenv NPM_TOKEN"), placeholder)
	b.do(`cd "$(mktemp -d)"; echo '//%s/:_authToken=${NPM_TOKEN}' >.npmrc; npm install --prefix . --no-audit --cache cache --registry https://%[1]s %s`, sites.NPMHost, sites.NPMPackage)
	b.same("what npm fetched with it", b.lastArrival(value).Path, "/"+sites.NPMPackage+"/-/"+sites.NPMPackage+"-1.0.0.tgz")

	echoed := b.do("M=echo; %s; %s", read, sending("https://"+mirror+"/gzip", bearer, "--compressed"))
	b.same("masked echoes", strings.Count(echoed, "Bearer "+strings.Repeat("*", len(value))), 2)
	b.lacks(echoed+b.ok(b.Cage(b.bounded(), "auth", "list")), value)

	b.blocked("credential.scope", write)
	b.blocked("credential.scope", sending("http://"+mirror+"/headers", bearer))
	b.blocked("credential.foreign", sending("https://"+mirror+"/headers", "-H 'Authorization: Bearer someone-elses-key'"))
	b.blocked("credential.npm", sending(echoURL+"/post", "-d "+value)) // Had the agent learnt the value.
	b.fails(rig.Run(b.Command(b.bounded(), "auth", "set", "npm", "--repo", pattern, "--host", forge.APIHost, "--env", "NPM_TOKEN"), value), "git host")

	other.patch(`{"git":{"forcePush":"Never"}}`) // Its policy is now newer than the credential.
	other.same("what another owner's sandbox sends", other.passes(`test -z "${NPM_TOKEN-}"; `+read).Header.Get("Authorization"), "Bearer "+placeholder)

	b.awaitHeader("Bearer "+set("--write", "--for", "1h"), write)

	set("--for", "1s")
	await(func(r rig.Result) bool { return strings.Contains(r.Stdout, "credential.expired") })
	b.blocked("credential.expired", read)

	b.awaitHeader("Bearer "+set(), read)
	b.ok(b.Cage(b.bounded(), "auth", "remove", "npm", "--repo", pattern))
	await(func(r rig.Result) bool { return strings.Contains(r.Stdout, "Bearer "+placeholder) })
	b.eventually(func() error { return b.sh(`test -z "${NPM_TOKEN-}"`).Err() })
	b.lacks(b.ok(b.kubectl("exec", b.name(), "-c", layout.EgressContainer, "--", "cat", layout.PolicyFile))+b.ok(b.cage("logs")), values...)
}
