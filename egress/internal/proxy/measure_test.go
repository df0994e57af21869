package proxy_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
)

// pagesInADay is a page a minute for over eight hours.
const pagesInADay = 500

// documentationLinks returns the pages that the comments of Go's library cite, less its own short links.
func documentationLinks(t *testing.T) []string {
	root := strings.TrimSpace(string(must.Get(exec.Command("go", "env", "GOROOT").Output())(t)))
	link, short := regexp.MustCompile(`https://[a-z0-9.-]+\.[a-z]+/[\w./%?=&-]*\w`), regexp.MustCompile(`/(issues?|cl|s)/`)
	links := map[string]bool{}
	for _, pattern := range []string{"src/*/*.go", "src/*/*/*.go", "src/*/*/*/*.go"} {
		for _, name := range must.Get(filepath.Glob(filepath.Join(root, pattern)))(t) {
			source, _ := os.ReadFile(name) // A folder has no links.
			for line := range bytes.Lines(source) {
				if !bytes.HasPrefix(bytes.TrimSpace(line), []byte("//")) {
					continue
				}
				if match := link.Find(line); match != nil && !short.Match(match) {
					links[string(match)] = true
				}
			}
		}
	}
	list := slices.Sorted(maps.Keys(links))
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

// It gives the figures of docs/performance.md. Every host is the test's own origin.
func TestADayOfReadingFitsTheDefaultAllowance(t *testing.T) {
	w, ca := newWorld(t, mode(policy.RestrictWrites)), filepath.Join(t.TempDir(), "ca.crt")
	must.Do(t, os.WriteFile(ca, []byte(w.policy.CA.Cert), 0o600))
	w.handle(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, ".") })
	w.apply(func(p *policy.Egress) { p.ForgeHosts = []string{"forge.test"} })
	links := documentationLinks(t)
	if len(links) < pagesInADay {
		t.Fatalf("only %d links", len(links))
	}
	curl := exec.Command("curl", append([]string{"-q", "-sS", "--cacert", ca, "--proxy", w.proxied.Addr().String()}, links[:pagesInADay]...)...)
	curl.Env = []string{}
	out := must.Get(curl.CombinedOutput())(t)
	charged := strings.Count(w.trace().log, `"`+string(rules.Read)+`"`)
	t.Logf("%d pages cost %d bytes, of %d", charged, w.spent(), policy.DefaultReadAllowance)
	if string(out) != strings.Repeat(".", pagesInADay) || charged < pagesInADay*9/10 {
		t.Errorf("%d reads were charged, and curl printed %s", charged, strings.Trim(string(out), "."))
	}
}
