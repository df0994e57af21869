//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/sites"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// TestTheTutorial runs its commands as they are written. It updates the shared instance, so it runs alone.
func TestTheTutorial(t *testing.T) {
	b := sharedBox(t).anotherRepo().on("fix-login")
	page, err := os.ReadFile("../docs/tutorial.md")
	b.must(err)
	b.must(b.World.SetScript(sites.Script{
		Prompt:  "Fix the login redirect",
		Command: "echo fixed >login.txt && git add login.txt && git commit -qm 'Fix the redirect' && git push -q && gh pr create --fill",
	}))
	checkout := t.TempDir()
	b.onHost(checkout, "git init -q -b main; git remote add origin "+b.url())
	b.removeLater()

	var output strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(string(page), -1) {
		for line := range strings.Lines(block[1]) {
			cmd := exec.CommandContext(b.bounded(), "bash", "-ec", line)
			cmd.Dir = checkout
			cmd.Env = append(b.Command(b.bounded()).Env, "CAGE_INSTANCE="+b.Instance, "GH_TOKEN="+b.World.Token, "PATH="+b.Bin+":"+b.Bin+"/tools:"+os.Getenv("PATH"))
			typed := ""
			if line == "cage auth set anthropic\n" {
				typed = b.World.ModelKeys.Anthropic
			}
			result := rig.Run(cmd, typed)
			if err := result.Err(); err != nil {
				t.Fatalf("%s%v", line, err)
			}
			output.WriteString(result.Output())
		}
	}
	pull, opened := b.upstream().PullOf(b.branch)
	if !opened || pull.State != "OPEN" {
		t.Fatalf("there is no open pull request:\n%s", &output)
	}
	b.contains(output.String(), "is ready", pull.URL, "+fixed", "is deleted")
}
