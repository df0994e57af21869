package rails

import (
	"strings"
	"testing"
)

func TestMatches(t *testing.T) {
	for line, want := range map[string]bool{
		"npm publish": true, "npm publish --tag next": true, "npm --silent publish": true, "npm --registry https://r.test publish": true,
		"terraform -chdir=infra apply": true, "git push origin main --force": true,
		"npm": false, "npm install publish": false, "npm publisher": false, "terraform -chdir=infra plan apply": false, "git push origin main": false,
	} {
		got := false
		for _, denied := range []string{"npm publish", "terraform apply", "git push --force"} {
			got = got || Matches(denied, strings.Fields(line))
		}
		if got != want {
			t.Errorf("%q is denied: %v", line, got)
		}
	}
}
