package server_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/scan/scantest"
)

// history writes a git fast-import stream for a random history on top of the commits in roots.
// The same seed gives the same shape, with word in one place of one commit that the tip reaches.
func history(seed uint64, roots []string, word string) string {
	r := rand.New(rand.NewPCG(seed, 0))
	count := 1 + r.IntN(8)
	flagged, spot := r.IntN(count), r.IntN(7)
	pool, loose := slices.Clone(roots), []string(nil)
	var b strings.Builder
	data := func(s string) { fmt.Fprintf(&b, "data %d\n%s\n", len(s), s) }
	for i := range count {
		at := func(place int, clean string) string {
			if i == flagged && place == spot {
				return word
			}
			return clean
		}
		var parents []string // None makes an orphan, and one of upstream's older commits a rewrite.
		for range []int{0, 1, 1, 1, 2, 3}[r.IntN(6)] {
			parents = append(parents, pool[r.IntN(len(pool))])
		}
		if i == count-1 {
			parents = append(parents, loose...)
		}
		parents = slices.Compact(slices.Sorted(slices.Values(parents)))
		mark := fmt.Sprintf(":%d", i+1)
		// Dates run in any direction, which is what misleads a walk through history.
		fmt.Fprintf(&b, "reset refs/heads/random\ncommit refs/heads/random\nmark %s\ncommitter %s <a@example.com> %d +0000\n", mark, at(0, "Agent"), 1e9+r.IntN(2e9))
		data(fmt.Sprintf("Change %d of %d\n\n%s\n", i, seed, at(1, "No more")))
		verb := "from"
		for _, parent := range parents {
			fmt.Fprintln(&b, verb, parent)
			verb, loose = "merge", slices.DeleteFunc(loose, func(m string) bool { return m == parent })
		}
		if r.IntN(3) == 0 {
			fmt.Fprintln(&b, "deleteall")
		}
		// Paths repeat, so later commits overwrite what was planted.
		fmt.Fprintf(&b, "M 100644 inline %s/%s\n", at(2, fmt.Sprint("d", r.IntN(2))), at(3, fmt.Sprint("f", r.IntN(2))))
		data(prose(r.IntN(3000)) + at(4, "text") + "\n" + prose(r.IntN(300)))
		fmt.Fprintln(&b, "M 100644 inline data.bin")
		data(noise(byte(i), r.IntN(2000)) + "\x00" + at(5, "bytes") + "\x00")
		fmt.Fprintln(&b, "M 120000 inline link")
		data(at(6, "target"))
		pool, loose = append(pool, mark), append(loose, mark)
	}
	return b.String()
}

func TestNoRandomHistoryLandsASecret(t *testing.T) {
	t.Parallel()
	a := start(t, func(s *sandbox) { s.policy.ForcePush, s.policy.ProtectedPaths = policy.ForceAlways, nil }).clone()
	roots := []string{a.head()}
	for seed := range uint64(30) {
		if seed%10 == 5 {
			roots = append(roots, a.colleague("main", map[string]string{"main.txt": fmt.Sprint(seed)}))
			a.git("fetch")
		}
		build := func(word string) {
			a.pipe(history(seed, roots, word), "fast-import", "--force", "--quiet")
			a.git("update-ref", "HEAD", "refs/heads/random")
		}
		key := scantest.New(rand.New(rand.NewPCG(seed, 1)), "github-token")
		build(key)
		out := a.refused("secret.found", "--force", "origin", "HEAD")
		contains(t, out, policy.Fingerprint("github-token", []byte(key)))
		a.keepsQuiet(out, key)
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
		// The control is the same history with a harmless word. Later ones build on it, or on what it replaced.
		build("harmless")
		a.lands("--force")
		roots = append(roots, a.head())
	}
	if packs := must(filepath.Glob(a.config.StateDir + "/*.git/objects/pack/*.pack")); len(packs) == 0 || len(packs) > 30 {
		t.Errorf("the mirror has %d packs: they were not combined", len(packs))
	}
}
