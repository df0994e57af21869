package hack

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	link    = regexp.MustCompile(`\]\(([^):]*?)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../docs/*/*.md"} {
		found, _ := filepath.Glob(pattern)
		pages = append(pages, found...)
	}
	checked := 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			checked++
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || (match[2] != "" && !hasAnchor(target, match[2])) {
				t.Errorf("%s: the link %s leads nowhere", page, match[0][1:])
			}
		}
	}
	if checked == 0 {
		t.Error("found no link")
	}
}

func hasAnchor(page, anchor string) bool {
	text, _ := os.ReadFile(page)
	for _, match := range heading.FindAllStringSubmatch(string(text), -1) {
		if strings.NewReplacer(" ", "-", "`", "", "'", "", ".", "").Replace(strings.ToLower(match[1])) == anchor {
			return true
		}
	}
	return false
}
