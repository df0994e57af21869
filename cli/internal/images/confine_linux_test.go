//go:build e2e

package images

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/e2e/world/tools"
)

// mirror is a folder of packages that a test has made, and a real Debian to add them to.
type mirror struct {
	*testing.T
	dir, index string
	options    string
	system     func() (io.ReadCloser, error)
}

func newMirror(t *testing.T) *mirror {
	t.Parallel()
	cache, err := Options{}.cache()
	must(t, err)
	base, err := sidecarSystem().layer(t.Context(), cache, Options{ToolDirs: toolDirs()}) // It is the smaller one.
	must(t, err)
	return &mirror{T: t, dir: openDir(t), options: "[trusted=yes]", system: base.Uncompressed}
}

func toolDirs() []string { return []string{tools.Path("")} }

// openDir is a folder that apt's user and the confined root can enter.
func openDir(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// add makes a package with more control fields, and one maintainer script.
func (m *mirror) add(name, fields, scriptName, script string) {
	control := "Package: " + name + "\nVersion: 1:1\nArchitecture: all\nMaintainer: nobody\nDescription: a test's\n" + fields
	tree, file := m.TempDir(), filepath.Join(m.dir, name+".deb")
	must(m.T, os.Mkdir(tree+"/DEBIAN", 0o755))
	must(m.T, os.WriteFile(tree+"/DEBIAN/control", []byte(control), 0o644))
	must(m.T, os.WriteFile(tree+"/DEBIAN/"+scriptName, []byte("#!/bin/bash -e\n"+script+"\n"), 0o755))
	if out, err := exec.Command("dpkg-deb", "-Zgzip", "--build", tree, file).CombinedOutput(); err != nil {
		m.Fatalf("%v: %s", err, out)
	}
	content, err := os.ReadFile(file)
	must(m.T, err)
	m.index += fmt.Sprintf("%sFilename: ./%s.deb\nSize: %d\nSHA256: %x\n\n", control, name, len(content), sha256.Sum256(content))
	must(m.T, os.WriteFile(filepath.Join(m.dir, "Packages"), []byte(m.index), 0o644))
}

// install returns what the layer holds, but for folders and dpkg's records.
func (m *mirror) install(packages ...string) (map[string]member, error) {
	suite, installed, err := describeSystem(m.system)
	must(m.T, err)
	scratch := openDir(m.T)
	apt := downloader{toolDirs: toolDirs(), aptSetup: aptSetup{sources: []string{"deb " + m.options + " copy:" + m.dir + " ./"}}, dir: scratch + "/apt", suite: suite}
	plan, err := apt.download(m.Context(), installed, packages)
	if err != nil {
		return nil, err
	}
	system, err := m.system()
	must(m.T, err)
	defer system.Close()
	var layer bytes.Buffer
	err = installConfined(m.Context(), &layer, system, scratch+"/root", apt.archives(), plan)
	if left, _ := os.ReadDir(scratch + "/root"); len(left) > 0 {
		m.Errorf("the build left %v", left)
	}
	members := map[string]member{}
	for _, file := range readArchive(m.T, &layer) {
		if name := path.Clean("/" + file.Name); file.Typeflag != tar.TypeDir && !strings.HasPrefix(name, "/var/lib/dpkg/") {
			members[name] = file
		}
	}
	return members, err
}

func TestALayerHoldsWhatThePackagesChanged(t *testing.T) {
	m := newMirror(t)
	m.add("first", "", "postinst", "echo ready >/srv/first")
	m.add("second", "Pre-Depends: first\n", "preinst", `cat /srv/first >/srv/second; chown 123:456 /srv/second; chmod 6755 /srv/second
		rm -r /usr/bin/yes /etc/skel; chmod 600 /etc/issue; mkdir /etc/ssh; echo private >/etc/ssh/ssh_host_rsa_key; sleep infinity &`)
	layer, err := m.install("second", "git")
	must(t, err)
	want := []string{"/etc/.wh.skel", "/etc/issue", "/srv/first", "/srv/second", "/usr/bin/.wh.yes"}
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(layer))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := layer["/srv/second"]; fmt.Sprintf("%o %d:%d %s", got.Mode, got.Uid, got.Gid, got.content) != "755 123:456 ready\n" {
		t.Errorf("the setuid file is %+v", got)
	}
}

func TestAPackagesScriptsAreConfined(t *testing.T) {
	m := newMirror(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	// Each of these only looks, and at something of this test's.
	probes := fmt.Sprintf(`reached() { if (eval "$2") >/dev/null 2>&1; then echo "$1"; fi; }
		reached network ': </dev/tcp/127.0.0.1/%d'
		reached file 'cat %s/Packages'
		reached file-above-the-root 'cat /..%[2]s/Packages'
		reached process 'grep -qa %s /proc/%d/cmdline'
		reached root 'grep -E "^ *0 +0 " /proc/self/uid_map'
		reached sys-admin '(( 0x$(sed -n "s/^CapBnd:\t//p" /proc/self/status) & 1 << 21 ))'
		reached sys-chroot '(( 0x$(sed -n "s/^CapBnd:\t//p" /proc/self/status) & 1 << 18 ))'
		reached disk 'find /dev/ -type b | grep .'
		echo end`, listener.Addr().(*net.TCPAddr).Port, m.dir, filepath.Base(os.Args[0]), os.Getpid())
	m.add("prying", "", "postinst", "exec >/srv/reached; "+probes)

	out, err := exec.Command("bash", "-ec", probes).Output()
	if want := "network file file-above-the-root process root sys-admin sys-chroot disk end"; strings.Join(strings.Fields(string(out)), " ") != want {
		t.Fatalf("outside, the script reached %q, %v; want %s", out, err, want)
	}
	layer, err := m.install("prying")
	must(t, err)
	if got := string(layer["/srv/reached"].content); got != "end\n" {
		t.Errorf("inside, the script reached %q", got)
	}
}

func TestAPackageThatCannotBeAdded(t *testing.T) {
	m := newMirror(t)
	m.add("one", "Provides: either\n", "postinst", "")
	m.add("other", "Provides: either\n", "postinst", "")
	m.add("rival", "Conflicts: git\n", "postinst", "")
	m.add("needy", "Depends: absent\n", "postinst", "")
	m.add("failing", "", "postinst", "echo cannot download >&2; exit 1")
	fails := func(name string, texts ...string) {
		_, err := m.install("one", name)
		for _, text := range texts {
			if err == nil || !strings.Contains(err.Error(), text) {
				t.Errorf("%s: want %q in %v", name, text, err)
			}
		}
	}
	fails("no-such", `Debian bookworm has no package "no-such"`)
	fails("other+", `has no package "other+"`)
	fails("oth.r", `has no package "oth.r"`)
	fails("rival", "will be REMOVED: git")
	fails("needy", "needy : Depends: absent")
	fails("failing", "package failing", "cannot download")
	if _, err := m.install("either"); err == nil || !strings.Contains(err.Error(), "either is a virtual package provided by: ") {
		t.Errorf("a virtual package gave %v", err)
	}
	m.options = ""
	fails("other", "does not have a Release file")
}

func TestMmdebstrapNamesItsMirror(t *testing.T) {
	sources, err := defaultSources(t.Context(), nil, agentSystem().suite)
	if err != nil || !strings.HasPrefix(sources[0], "deb ") || !strings.HasSuffix(sources[0], " "+agentSystem().suite+" main") {
		t.Errorf("got %d sources, %v", len(sources), err)
	}
}
