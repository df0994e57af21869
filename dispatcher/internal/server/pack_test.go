package server_test

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/wire"
)

// pack returns a pack of all that the revisions reach and origin/main does not.
func (a *agent) pack(revisions ...string) string {
	return a.raw(strings.Join(revisions, "\n")+"\n^origin/main\n", "pack-objects", "--revs", "--stdout", "--quiet")
}

// post sends a request of its own making to move the branch from upstream's tip.
func (a *agent) post(tip, pack string) reply {
	old := wire.Zero
	if at := a.upstream().Tip(branch); at != "" {
		old = wire.ID(at)
	}
	return a.postRaw(wire.Command(wire.Update{Ref: ownRef, Old: old, New: wire.ID(tip)}, true) + pack)
}

func (a *agent) postRaw(body string, headers ...string) reply {
	return a.send(http.MethodPost, a.policy.Repo.CloneURL()+"/git-receive-pack", body, headers...)
}

func TestRequestsThatGitWouldNotSend(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	tip := a.commit("notes.txt", "one\n")
	pack := a.pack("HEAD")
	a.git("tag", "--annotate", "--message", "A tag", "note")
	blob := a.git("rev-parse", "HEAD:notes.txt")
	dotGit := a.git("commit-tree", "-m", "Odd", a.pipe("100644 blob "+blob+"\t.git\n", "mktree"))
	base := wire.ID(a.git("rev-parse", "origin/main"))
	command := wire.Command(wire.Update{Ref: ownRef, Old: wire.Zero, New: wire.ID(tip)}, true)
	for name, tt := range map[string]struct {
		rule string
		send func() reply
	}{
		"not packets":      {"git.malformed", func() reply { return a.postRaw("hello") }},
		"unknown encoding": {"git.malformed", func() reply { return a.postRaw(command+pack, "Content-Encoding", "br") }},
		"no pack":          {"git.malformed", func() reply { return a.post(tip, "") }},
		"half a pack":      {"git.malformed", func() reply { return a.post(tip, pack[:len(pack)/2]) }},
		"missing tip":      {"git.malformed", func() reply { return a.post(tip, a.pack("origin/main")) }},
		"missing tree":     {"git.malformed", func() reply { return a.post(tip, a.raw(tip+"\n", "pack-objects", "--stdout")) }},
		"a tag as tip":     {"git.malformed", func() reply { return a.post(a.git("rev-parse", "note"), a.pack("note")) }},
		"a file .git":      {"git.malformed", func() reply { return a.post(dotGit, a.pack(dotGit)) }},
		"wrong old tip": {"git.stale", func() reply {
			return a.postRaw(wire.Command(wire.Update{Ref: ownRef, Old: base, New: wire.ID(tip)}, true) + pack)
		}},
		"the branch twice": {"git.all-or-nothing", func() reply {
			line := string(wire.Zero) + " " + tip + " " + ownRef
			return a.postRaw(fmt.Sprintf("%s%04x%s0000%s", strings.TrimSuffix(command, "0000"), len(line)+4, line, pack))
		}},
	} {
		a.holds(tt.rule, func() {
			if got := tt.send(); got.header.Get(refusal.RuleHeader) != tt.rule && !strings.Contains(got.body, tt.rule) {
				t.Errorf("%s: got %+v, want rule %s", name, got, tt.rule)
			}
		})
	}
	contains(t, a.post(tip, pack).body, "ok "+ownRef)
}

func TestLimits(t *testing.T) {
	t.Parallel()
	a := start(t, func(s *sandbox) {
		s.config.Limits.Pack, s.config.Limits.Object, s.config.Limits.Total, s.config.Limits.Objects = 1<<20, 2<<20, 3<<20, 20
	}).clone()
	for want, files := range map[string][]string{
		"the pack is larger than 1 MiB":        {noise(3, 1<<20), noise(4, 1<<20)},
		`file "0.txt" is larger than 2 MiB`:    {strings.Repeat("\n", 2<<20+1)},
		"the new objects hold more than 3 MiB": {strings.Repeat("\n", 2<<20), strings.Repeat(" ", 2<<20)},
		"more than 20 objects":                 strings.Split("abcdefghijklmnopqrs", ""),
	} {
		for i, content := range files {
			a.write(fmt.Sprintf("%d.txt", i), content)
		}
		a.commit("0.txt", files[0])
		contains(t, a.refused("git.too-large"), want)
		a.git("reset", "--hard", "HEAD^")
	}
	a.commit("0.txt", strings.Repeat("\n", 2<<20))
	a.lands()
}

// A delta states the size of its result, and git would ask for that much memory.
func TestTinyDeltaThatClaimsGigabytes(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	delta := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(a.read("README.md")))), 3<<30)
	delta = append(delta, 1, 'x')
	const refDelta = 7 << 4
	pack := bytes.NewBufferString("PACK\x00\x00\x00\x02\x00\x00\x00\x01")
	pack.WriteByte(refDelta | byte(len(delta)))
	pack.Write(must(hex.DecodeString(a.git("rev-parse", "HEAD:README.md"))))
	compressor := zlib.NewWriter(pack)
	must(compressor.Write(delta))
	check(t, compressor.Close())
	sum := sha1.Sum(pack.Bytes())
	a.holds("git.too-large", func() {
		contains(t, a.post(a.head(), pack.String()+string(sum[:])).body, "an object is larger than 100 MiB")
	})
	a.lands()
}

func TestOldHistoryIsNotJudgedAgain(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	faulty := func(message string) string { // Its author has no email address, as in some old projects.
		text := fmt.Sprintf("tree %s\nparent %s\nauthor Old 1 +0000\ncommitter Old 1 +0000\n\n%s\n", a.git("rev-parse", "HEAD^{tree}"), a.head(), message)
		a.git("reset", "--quiet", a.pipe(text, "hash-object", "-t", "commit", "-w", "--literally", "--stdin"))
		return a.head()
	}
	whole := func() string { return a.raw("HEAD\n", "pack-objects", "--revs", "--stdout", "--quiet") }
	faulty("Old")
	a.bypass("HEAD:main")
	contains(t, a.post(a.commit("notes.txt", "one\n"), whole()).body, "ok "+ownRef)
	tip := faulty("New")
	a.holds("git.malformed", func() { contains(t, a.post(tip, whole()).body, "git.malformed") })
}
