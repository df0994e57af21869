//go:build linux

package hack

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	cachedGraph = "cache/cage/tools/16.0.0-github-schema.graphql"

	// micromamba installs each package as programs that name it, with the record that the real one leaves.
	micromamba = `#!/bin/bash
echo "$*" >>"$HOME/micromamba.log"
prefix=${*: -4:1}
mkdir -p "$prefix/bin"
for spec; do
	[[ $spec == *==* ]] || continue
	read -r _ package version programs _ sum < <(grep -E "^[a-z,]+ +${spec%%==*} " "$HOME/checkout/hack/setup.sh")
	echo "\"${CONDA_SUM:-${sum:0:64}}\"" >"$prefix/conda-meta/$package-$version-0.json"
	for program in ${programs//,/ }; do echo "conda $package" >"$prefix/bin/$program"; done
done`
)

// machine is a checkout, a cache and a PATH of the test's own. The real apt-get, sudo, npm and micromamba
// are not on that PATH. Its script is the real one, with the checksums of what the test serves.
type machine struct {
	t        *testing.T
	dir      string
	env      []string
	files    map[string]string
	requests atomic.Int32
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	m := &machine{t: t, dir: filepath.Join(t.TempDir(), "with space"), files: map[string]string{}}
	m.write(cachedGraph, "type Query")
	m.write("cache/cage/tools/24.0.0-github-openapi.json", "{}")
	m.write("cache/cage/tools/23.1.2-github-recordings", "")
	for name := range strings.FieldsSeq("git git-lfs openssl tmux ssh-agent ps python3 mmdebstrap apt-get") {
		m.program(name, "")
	}
	for name := range strings.FieldsSeq(`chmod cp curl dirname dpkg-deb env flock grep gzip install ln mkdir mktemp mv readlink realpath rm
		sed sha256sum sha512sum sort tail tar touch uname`) {
		real, err := exec.LookPath(name)
		m.must(err)
		m.must(os.Symlink(real, filepath.Join(m.dir, "path", name)))
	}
	m.files["micromamba"] = micromamba
	m.files["debian-archive-keyring"] = m.debianPackage("usr/share/keyrings/debian-archive-keyring.gpg", "Debian's keys")
	m.files["etcd-server"] = m.debianPackage("usr/bin/etcd", "Debian's etcd")

	real, err := os.ReadFile("setup.sh")
	m.must(err)
	script := strings.ReplaceAll(string(real), ":/usr/local/sbin:/usr/sbin:/sbin", "")
	for name, pattern := range map[string]string{
		"micromamba": `(micromamba_sha256=)\w{64}()`, "debian-archive-keyring": `(keyring.gpg\n\t)\w{64} \w{64}`, "etcd-server": `(bin/etcd\n\t)\w{64} \w{64}`,
	} {
		sum := fmt.Sprintf("%x", sha256.Sum256([]byte(m.files[name])))
		if name != "micromamba" {
			sum += " " + sum
		}
		script = regexp.MustCompile(pattern).ReplaceAllString(script, "${1}"+sum)
	}
	m.write("checkout/hack/setup.sh", script)
	return m
}

func (m *machine) debianPackage(file, content string) string {
	m.write("package/DEBIAN/control", "Package: test\nVersion: 1\nArchitecture: all\n")
	m.write("package/"+file, content)
	archive, err := exec.Command("bash", "-ec", `cd "$0"; chmod -R 755 package; dpkg-deb -Zgzip -b package p.deb >&2; cat p.deb; rm -r package`, m.dir).Output()
	m.must(err)
	return string(archive)
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) write(name, content string) {
	m.must(os.MkdirAll(filepath.Dir(filepath.Join(m.dir, name)), 0o755))
	m.must(os.WriteFile(filepath.Join(m.dir, name), []byte(content), 0o755))
}

func (m *machine) program(name, script string) {
	m.write("path/"+name, "#!/bin/sh\n"+script+"\n")
}

func (m *machine) setup(groups ...string) (string, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		content, ok := m.files[regexp.MustCompile(`_.*|-linux.*`).ReplaceAllString(path.Base(r.URL.Path), "")]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, content)
	}))
	defer server.Close()
	cmd := exec.Command("bash", append([]string{filepath.Join(m.dir, "checkout/hack/setup.sh")}, groups...)...)
	cmd.Env = []string{
		"PATH=" + filepath.Join(m.dir, "path"), "HOME=" + m.dir, "XDG_CACHE_HOME=" + filepath.Join(m.dir, "cache"),
		"CAGE_MICROMAMBA_URL=" + server.URL, "CAGE_SNAPSHOT_URL=" + server.URL, "no_proxy=127.0.0.1",
	}
	cmd.Env = append(cmd.Env, m.env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (m *machine) succeeds(groups ...string) string {
	m.t.Helper()
	out, err := m.setup(groups...)
	if err != nil {
		m.t.Fatalf("setup.sh %v: %v\n%s", groups, err, out)
	}
	return out
}

func (m *machine) fails(want string, groups ...string) {
	m.t.Helper()
	if out, err := m.setup(groups...); err == nil || !strings.Contains(out, want) {
		m.t.Fatalf("setup.sh %v: %v, want a failure with %q\n%s", groups, err, want, out)
	}
}

// wantTools compares the last line of each linked tool; "" means that there is no link.
func (m *machine) wantTools(want map[string]string) {
	m.t.Helper()
	got := map[string]string{}
	for name := range want {
		content, _ := os.ReadFile(filepath.Join(m.dir, "checkout/bin/tools", name))
		text := strings.TrimSpace(string(content))
		got[name] = text[strings.LastIndexByte(text, '\n')+1:]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		m.t.Errorf("bin/tools (-want +got):\n%s", diff)
	}
}

func TestSetupDownloadsOnceAndThenIsSilent(t *testing.T) {
	m := newMachine(t)
	// As on a machine with Docker, or with npm from nvm.
	m.program("kubectl", "echo the machine's own")
	m.program("npm", "echo the machine's own")
	want := map[string]string{
		"gh": "conda gh", "npm": "conda nodejs", "kubectl": "conda kubernetes-client", "golangci-lint": "conda golangci-lint",
		"github-schema.graphql": "type Query", "etcd": "Debian's etcd", "debian-archive-keyring.gpg": "Debian's keys",
	}
	m.succeeds("unit", "lint")
	m.wantTools(want)

	m.requests.Store(0)
	m.must(os.RemoveAll(filepath.Join(m.dir, "checkout/bin")))
	for range 2 {
		if out := m.succeeds("unit", "lint"); out != "" || m.requests.Load() != 0 {
			t.Errorf("a later run made %d requests and printed %q", m.requests.Load(), out)
		}
		m.wantTools(want)
	}
}

func TestSetupRefusesAChangedDownload(t *testing.T) {
	for file, tool := range map[string]string{"micromamba": "gh", "etcd-server": "etcd"} {
		t.Run(file, func(t *testing.T) {
			m := newMachine(t)
			good := m.files[file]
			m.files[file] += "changed"
			m.fails("pinned checksum", "unit")
			m.wantTools(map[string]string{tool: ""})

			m.files[file] = good
			m.succeeds("unit")
			m.wantTools(map[string]string{"gh": "conda gh", "etcd": "Debian's etcd"})
		})
	}
	t.Run("from conda-forge", func(t *testing.T) {
		m := newMachine(t)
		m.env = []string{"CONDA_SUM=other"}
		m.fails("gh does not match its pinned checksum", "unit")
		m.wantTools(map[string]string{"gh": ""})
	})
}

func TestSetupNamesADownloadThatFails(t *testing.T) {
	m := newMachine(t)
	delete(m.files, "micromamba")
	m.fails("error: cannot download micromamba from http://", "unit")
}

func TestSetupGetsGoOnlyIfTheMachinesCannotBuildCage(t *testing.T) {
	m := newMachine(t)
	m.program("go", "")
	m.succeeds("build")
	m.wantTools(map[string]string{"go": ""})
	m.program("go", "echo 'invalid go version' >&2; exit 1")
	m.succeeds("build")
	m.wantTools(map[string]string{"go": "conda go-nocgo"})
}

func TestSetupRefusesAChangedSchema(t *testing.T) {
	m := newMachine(t)
	m.must(os.Remove(filepath.Join(m.dir, cachedGraph)))
	m.program("npm", "mkdir package; echo changed >package/schema.graphql; tar -czf octokit-graphql-schema-16.0.0.tgz package")
	m.fails("does not match its pinned checksum", "unit")
	m.wantTools(map[string]string{"github-schema.graphql": ""})
}

func TestSetupInstallsOnlyMissingPackagesAndNoService(t *testing.T) {
	m := newMachine(t)
	m.must(os.Remove(filepath.Join(m.dir, "path/git-lfs")))
	m.program("sudo", `shift; exec "$@"`)
	m.program("apt-get", `[ "$1" = indextargets ] || echo "$*" >>"$HOME/apt.log"`)
	m.succeeds("unit")

	log, err := os.ReadFile(filepath.Join(m.dir, "apt.log"))
	m.must(err)
	want := "update\ninstall --yes --no-install-recommends --no-remove git-lfs\n"
	if diff := cmp.Diff(want, strings.ReplaceAll(string(log), "-o DPkg::Lock::Timeout=300 ", "")); diff != "" {
		t.Errorf("apt-get calls (-want +got):\n%s", diff)
	}
}

func TestSetupUnpacksThePeersAndInstallsNeither(t *testing.T) {
	m := newMachine(t)
	m.program("sudo", `shift; exec "$@"`)
	m.must(os.Remove(filepath.Join(m.dir, "path/dpkg-deb")))
	m.program("apt-get", `case "$*" in
		--simulate*) printf 'Inst libecap3 (1.0 Debian)\nInst perl [5.36] (5.37 Debian)\nConf libecap3 (1.0 Debian)\n' ;;
		download*) shift; for package; do touch "$package.deb"; done ;;
		*squid* | *mitmproxy*) exit 1 ;;
		esac`)
	m.program("dpkg-deb", `mkdir -p "$3"; echo unpacked >"$3/${2##*/}"`)
	m.program("go", `case $1 in
		mod) printf '\t"Dir": "%s",\n' "$HOME" ;;
		build) while [ "$1" != -o ]; do shift; done; echo built >"$2" ;;
		esac`)
	m.succeeds("bench")
	m.wantTools(map[string]string{
		"gitleaks": "built", "trufflehog": "built", "sources/rust-src.deb": "unpacked",
		"peers/squid-openssl.deb": "unpacked", "peers/mitmproxy.deb": "unpacked", "peers/libecap3.deb": "unpacked", "peers/perl.deb": "",
	})
	if out := m.succeeds("bench"); out != "" {
		t.Errorf("a later run printed %q", out)
	}
}

func TestSetupRefusesBadArguments(t *testing.T) {
	m := newMachine(t)
	m.fails("name at least one group")
	m.fails("unknown group nuit", "unit", "nuit")
	if m.requests.Load() != 0 {
		t.Errorf("made %d requests before refusing", m.requests.Load())
	}
}
