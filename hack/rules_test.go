package hack

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"cage.dev/cage/internal/goldentest"
)

type ruleGroup struct {
	Title string
	Rules []struct{ Name, Means, Remedy string }
}

func catalog(t *testing.T) (groups []ruleGroup) {
	document, err := os.ReadFile("../api/audit/rules.yaml")
	if err == nil {
		err = yaml.UnmarshalStrict(document, &groups)
	}
	if err != nil {
		t.Fatal(err)
	}
	return groups
}

var ruleLiteral = regexp.MustCompile(`"((?:network|secret|credential|model|git|github|forge|ssh|mcp|command)\.[a-z0-9-]+)"`)

// rulesIn lists the rule names in the code of some packages, without their tests.
func rulesIn(t *testing.T, packages ...string) []string {
	found := map[string]bool{}
	for _, dir := range packages {
		files, _ := filepath.Glob("../" + dir + "/*.go")
		if len(files) == 0 {
			t.Fatalf("there is no package %s", dir)
		}
		for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range ruleLiteral.FindAllStringSubmatch(string(source), -1) {
				found[match[1]] = true
			}
		}
	}
	delete(found, "github.com")
	return slices.Sorted(maps.Keys(found))
}

func TestTheCatalogHasEveryRuleAndNoOther(t *testing.T) {
	var listed []string
	for _, group := range catalog(t) {
		for _, rule := range group.Rules {
			listed = append(listed, rule.Name)
		}
	}
	slices.Sort(listed)
	defined := rulesIn(t, "api/audit", "egress/internal/rules", "dispatcher/internal/rules", "dispatcher/internal/gateway/rule", "cli/internal/sshguard")
	if diff := cmp.Diff(listed, defined); diff != "" {
		t.Errorf("rules (-catalog +code):\n%s", diff)
	}
	for _, name := range rulesIn(t, "api/policy", "cli/internal/suggest", "cli/cmd/cage-agent/internal/verify", "cli/cmd/cage-agent/internal/ghwrap") {
		if !slices.Contains(defined, name) {
			t.Errorf("code expects the rule %s, which no guard gives", name)
		}
	}
}

func TestGeneratedPageOfRules(t *testing.T) {
	var page strings.Builder
	page.WriteString("<!-- Written by \"make generate\". -->\n\n# Rules\n\nEach refusal and each audit line names one of these. " +
		"[Secret rules](secret-rules.md) lists the kinds of secret.\n")
	for _, group := range catalog(t) {
		var refusing, allowing strings.Builder
		for _, rule := range group.Rules {
			if rule.Remedy == "" {
				fmt.Fprintf(&allowing, "| `%s` | %s |\n", rule.Name, rule.Means)
			} else {
				fmt.Fprintf(&refusing, "| `%s` | %s | %s |\n", rule.Name, rule.Means, rule.Remedy)
			}
		}
		fmt.Fprintf(&page, "\n## %s\n\n| Rule | Refuses | Remedy |\n|---|---|---|\n%s", group.Title, &refusing)
		if allowing.Len() > 0 {
			fmt.Fprintf(&page, "\n| Rule | Allows |\n|---|---|\n%s", &allowing)
		}
	}
	goldentest.Generated(t, "../docs/reference/rules.md", page.String())
}
