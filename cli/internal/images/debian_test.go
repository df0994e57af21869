package images

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
)

func TestScrub(t *testing.T) {
	setuid := textFile("/usr/bin/su", "su")
	setuid.header.Mode = 0o6755
	setuid.header.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": "x"}
	var in, out bytes.Buffer
	must(t, writeEntries(&in, []entry{
		setuid,
		textFile("/etc/passwd", "root:x:0:0::/root:/bin/sh\n"),
		textFile("/etc/group", "root:x:0:\n"),
		textFile("./etc/hostname", "laptop"),
		textFile("/etc/resolv.conf", "nameserver"),
		textFile("/etc/apt/sources.list", "mirror"),
		textFile("/etc/apt/apt.conf.d/99mmdebstrap", "proxy"),
		textFile("/var/log/apt/history.log", "command line"),
	}))
	must(t, scrub(&out, &in, agentSystem().accounts))
	var got []string
	for _, m := range readArchive(t, &out) {
		if m.Typeflag != tar.TypeDir {
			got = append(got, fmt.Sprintf("%s %o %d %s", m.Name, m.Mode, len(m.PAXRecords), m.content))
		}
	}
	want := []string{
		"usr/bin/su 755 0 su",
		"etc/passwd 644 0 root:x:0:0::/root:/bin/sh\nagent:*:1000:1000::/home/agent:/bin/bash\n",
		"etc/group 644 0 root:x:0:\nagent:*:1000:\n",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDebianSources(t *testing.T) {
	got := debianSources(`http://mirror.example/debian/ bookworm main
http://mirror.example/debian/ bookworm main
http://mirror.example/debian/ bookworm contrib
http://mirror.example/debian/ bookworm-backports main
http://mirror.example/debian/ sid main
http://mirror.example/security/ bookworm-security main
https://vendor.example/ bookworm stable
https://flat.example/ ./
`, "bookworm", "trixie")
	want := []string{"deb http://mirror.example/debian/ trixie main", "deb http://mirror.example/security/ trixie-security main"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDebianCodename(t *testing.T) {
	for release, want := range map[string]string{
		"VERSION_CODENAME=trixie\nID=debian\n":                "trixie",
		"ID=\"debian\"\nVERSION_CODENAME=\"bookworm\"":        "bookworm",
		"ID=ubuntu\nID_LIKE=debian\nVERSION_CODENAME=noble\n": "",
		"": "",
	} {
		if got := debianCodename(release); got != want {
			t.Errorf("debianCodename(%q) = %q, want %q", release, got, want)
		}
	}
}

func TestFailedBootstrapGivesItsCauseAndCachesNothing(t *testing.T) {
	tools, cache := t.TempDir(), layerCache{t.TempDir()}
	for name, script := range map[string]string{
		"apt-get": "", "apt-config": "", "debian-archive-keyring.gpg": "",
		"mmdebstrap": "echo 'I: running' >&2; echo 'E: Unable to locate package tmux' >&2; echo 'E: mmdebstrap failed' >&2; exit 1",
	} {
		must(t, os.WriteFile(filepath.Join(tools, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	s := agentSystem()
	_, err := s.layer(t.Context(), cache, Options{ToolDirs: []string{tools}})
	if err == nil || !strings.HasSuffix(err.Error(), "E: Unable to locate package tmux") || cache.has(s.name, s.key()) {
		t.Errorf("got %v; cached: %t", err, cache.has(s.name, s.key()))
	}
}

func TestKeyFollowsTheRecipe(t *testing.T) {
	more, renumbered := agentSystem(), agentSystem()
	more.packages = append(more.packages, "vim")
	renumbered.accounts[0].id++
	if key := agentSystem().key(); key == more.key() || key == renumbered.key() {
		t.Errorf("keys repeat: %s %s %s", key, more.key(), renumbered.key())
	}
}

func TestCacheBuildsOnceForConcurrentCallers(t *testing.T) {
	cache := layerCache{t.TempDir()}
	var builds atomic.Int32
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			_, err := cache.get(t.Context(), "agent", "key", func(io.Writer) error { builds.Add(1); return nil })
			return err
		})
	}
	must(t, group.Wait())
	if builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestCacheKeepsTheLastUsedLayers(t *testing.T) {
	cache := layerCache{t.TempDir()}
	for i, layer := range [][2]string{{"sidecar", "a"}, {"agent", "a"}, {"agent", "b"}, {"agent", "a"}, {"agent", "c"}} {
		_, err := cache.get(t.Context(), layer[0], layer[1], func(io.Writer) error { return nil })
		must(t, err)
		// File times can be too coarse to order these calls.
		must(t, os.Chtimes(filepath.Join(cache.dir, cache.list(layer[0] + "-" + layer[1])[0].Name()), time.Time{}, time.Unix(int64(i+1), 0)))
	}
	failure := errors.New("no network")
	if _, err := cache.get(t.Context(), "agent", "d", func(io.Writer) error { return failure }); !errors.Is(err, failure) {
		t.Errorf("a failed build returned %v", err)
	}
	entries, err := os.ReadDir(cache.dir)
	must(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, strings.TrimSuffix(e.Name(), "-e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855.tar"))
	}
	if diff := cmp.Diff([]string{"agent-a", "agent-c", "agent.lock", "sidecar-a", "sidecar.lock"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestALayerIsRenewedWhenItIsDue(t *testing.T) {
	cache := layerCache{t.TempDir()}
	renew := func(content string, failure error) string {
		build := func(w io.Writer) error { fmt.Fprint(w, content); return failure }
		_ = cache.renew(t.Context(), "agent", "key", build)
		l, err := cache.get(t.Context(), "agent", "key", build)
		must(t, err)
		r, err := l.Compressed()
		must(t, err)
		defer r.Close()
		got, err := io.ReadAll(r)
		must(t, err)
		return string(got)
	}
	age := func() { must(t, os.Chtimes(cache.dueFile("agent", "key"), time.Time{}, time.Now().Add(-time.Second))) }
	got := []string{renew("first", nil), renew("too soon", nil)}
	age()
	got = append(got, renew("half", errors.New("offline")), renew("too soon", nil))
	age()
	got = append(got, renew("updated", nil))
	if want := []string{"first", "first", "first", "first", "updated"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
