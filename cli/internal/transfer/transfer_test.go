package transfer

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// stream makes a tar stream from "name" for a file, "name/" for a folder, "name -> link" and "name => hard link".
func stream(entries ...string) *bytes.Buffer {
	var b bytes.Buffer
	archive := tar.NewWriter(&b)
	for _, entry := range entries {
		header, content := tar.Header{Name: entry, Typeflag: tar.TypeReg, Mode: 0o4755, Size: 4}, "evil"
		if name, link, ok := strings.Cut(entry, " -> "); ok {
			header, content = tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: link}, ""
		} else if name, link, ok := strings.Cut(entry, " => "); ok {
			header, content = tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: link}, ""
		} else if name, ok := strings.CutSuffix(entry, "/"); ok {
			header, content = tar.Header{Name: name, Typeflag: tar.TypeDir}, ""
		}
		_ = archive.WriteHeader(&header)
		_, _ = archive.Write([]byte(content))
	}
	_ = archive.Close()
	return &b
}

func TestNothingIsWrittenOrLinkedOutsideTheTarget(t *testing.T) {
	for _, entries := range [][]string{
		{"../victim"},
		{"./", "../victim"},
		{"./", "OUTSIDE/victim"},
		{"./", "up -> ..", "up/victim"},
		{"./", "file -> ../victim", "file"},
		{"./", "file -> OUTSIDE/victim", "file"},
		{"./", "file => ../victim", "file"},
		{"./", "here -> .", "up -> here/..", "up/victim"},
		{"./", "a/", "a/top -> ..", "a/top/up -> ..", "up/victim"},
		{"./", "planted/victim"},
		{"./", "planted"},
	} {
		outside := t.TempDir()
		target, victim := filepath.Join(outside, "target"), filepath.Join(outside, "victim")
		_ = os.WriteFile(victim, []byte("mine"), 0o644)
		if entries[0] == "./" {
			_, _ = os.Mkdir(target, 0o755), os.Symlink(outside, filepath.Join(target, "planted"))
		}
		for i := range entries {
			entries[i] = strings.ReplaceAll(entries[i], "OUTSIDE", outside)
		}
		_, _ = Unpack(stream(entries...), target, true) // Refusing and skipping are both right.

		siblings, _ := os.ReadDir(outside)
		if content, _ := os.ReadFile(victim); string(content) != "mine" || len(siblings) != 2 {
			t.Errorf("%q: the victim holds %q, among %d files", entries, content, len(siblings))
		}
		_ = filepath.Walk(target, func(path string, info fs.FileInfo, _ error) error {
			leads, err := filepath.EvalSymlinks(path)
			if info.Mode()&fs.ModeSetuid != 0 || (err == nil && !strings.HasPrefix(leads, target) && info.Name() != "planted") {
				t.Errorf("%q: %s has mode %v, and leads to %s", entries, path, info.Mode(), leads)
			}
			return nil
		})
	}
}

func TestACopyThatBreaksOffLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	target := filepath.Join(dir, "file")
	_ = os.WriteFile(target, []byte("mine"), 0o644)
	for _, tt := range []struct {
		length int
		want   string
	}{{514, "mine"}, {2048, "evil"}} {
		_, err := Unpack(bytes.NewReader(stream(".").Bytes()[:tt.length]), target, true)
		files, _ := os.ReadDir(dir)
		if content, _ := os.ReadFile(target); string(content) != tt.want || (err == nil) != (tt.want == "evil") || len(files) != 1 {
			t.Errorf("after %d bytes: %q, %d files, %v", tt.length, content, len(files), err)
		}
	}
}

// folder makes a folder with a script.
func folder(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return cmd.Dir
}

// listing formats all that is in dir: "name/", "name=content" and "name>link".
func listing(dir string) string {
	var all []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, _ error) error {
		if link, err := os.Readlink(filepath.Join(dir, name)); err == nil {
			all = append(all, name+">"+link)
		} else if content, _ := os.ReadFile(filepath.Join(dir, name)); entry.IsDir() {
			all = append(all, name+"/")
		} else {
			all = append(all, name+"="+strings.TrimSpace(string(content)))
		}
		return nil
	})
	return strings.Join(all[1:], " ")
}

func copyFolder(t *testing.T, from, to string, force bool) (Result, error) {
	t.Helper()
	var b bytes.Buffer
	if err := Pack(&b, from); err != nil {
		t.Fatal(err)
	}
	return Unpack(&b, to, force)
}

func TestWhatDiffersIsReplacedOnlyByForce(t *testing.T) {
	from := folder(t, "mkdir d sub; for f in a edited same d/f sub/f tool; do echo new >$f; done; chmod +x tool; ln -s a link")
	to := folder(t, "mkdir real; ln -s real sub; ln -s same link; echo old | tee edited d real/f >kept; echo new | tee tool >same")
	before := listing(to)
	_, err := copyFolder(t, from, to, false)
	if err == nil || !strings.Contains(err.Error(), `: "d", "edited", "link", "sub", "tool"; add --force`) || listing(to) != before {
		t.Fatalf("%v; it left %s", err, listing(to))
	}
	const want = "a=new d/ d/f=new edited=new kept=old link>a real/ real/f=old same=new sub/ sub/f=new tool=new"
	if got, err := copyFolder(t, from, to, true); err != nil || listing(to) != want || strings.Join(got.Written, " ") != "a d/f edited link sub/f tool" {
		t.Errorf("by force: %+v, %v; it left %s", got, err, listing(to))
	}
	if got, err := copyFolder(t, from, to, false); err != nil || len(got.Written) > 0 {
		t.Errorf("the same copy again: %+v, %v", got, err)
	}
	if _, err := copyFolder(t, from+"/a", to+"/kept", false); err == nil || !strings.Contains(err.Error(), `"kept"`) || listing(to) != want {
		t.Errorf("one file over another: %v; it left %s", err, listing(to))
	}
	if _, err := copyFolder(t, folder(t, "touch b real"), to, true); err == nil || listing(to) != want {
		t.Errorf("a file over a folder: %v; it left %s", err, listing(to))
	}
}

func TestAFolderThatBreaksOffBetweenFilesIsNotCopied(t *testing.T) {
	to := t.TempDir()
	if _, err := Unpack(bytes.NewReader(stream("./", "a", "b").Bytes()[:3*512]), to, true); err == nil || listing(to) != "" {
		t.Errorf("%v; it left %s", err, listing(to))
	}
}

func TestNoStreamWritesInAGitFolder(t *testing.T) {
	for _, entries := range [][]string{
		{".git/", ".git/hooks/", ".git/hooks/a"}, {".git/config"}, {"sub/.git"}, {"sub/.git -> ../ok"}, {"link -> .git/hooks"},
		{".GIT/", ".GIT/config"}, {"sub/.g\u200cit"}, {"sub/.g\u0131t"}, {"sub/.git. "}, {"sub/GIT~1/"}, {"sub/.git::$INDEX_ALLOCATION/"}, {`sub/a\.git\b`},
		{"bare/", "bare/hooks/", "bare/hooks/a"},
		{"sub/new/", "sub/new/HEAD", "sub/new/refs/", "sub/new/objects/"},
		{"half/", "half/HEAD"},
	} {
		to := folder(t, "mkdir -p .git/hooks sub bare/objects bare/refs half/objects half/refs; touch bare/HEAD; printf evil >ok; chmod +x ok")
		before := listing(to)
		got, err := Unpack(stream(append([]string{"./", "ok", "sub/"}, entries...)...), to, true)
		if err != nil || len(got.Written) > 0 || listing(to) != before {
			t.Errorf("%q: %+v, %v; it left %s", entries, got, err, listing(to))
		}
	}
}

func TestNoPathLeadsIntoAGitFolder(t *testing.T) {
	dir := folder(t, "mkdir -p .git/hooks bare/objects bare/refs sub; touch bare/HEAD; ln -s .git/hooks hooks")
	before := listing(dir)
	t.Chdir(dir)
	for _, path := range []string{".git", ".git/hooks/a", "sub/.Git", "hooks/a", "hooks/../config", "bare/config", dir + "/hooks"} {
		_, err := Unpack(stream("."), path, true)
		if packErr := Pack(io.Discard, path); err == nil || packErr == nil || !strings.Contains(packErr.Error(), "git's own") || listing(dir) != before {
			t.Errorf("to %s: %v; from it: %v; it left %s", path, err, packErr, listing(dir))
		}
	}
	if _, err := Unpack(stream("."), "sub/.gitignore", false); err != nil || listing("sub") != ".gitignore=evil" {
		t.Errorf("the control: %v", err)
	}
}

func TestPackSendsNothingOfAGitFolder(t *testing.T) {
	from := folder(t, "mkdir -p .git sub bare/objects bare/refs; echo private | tee .git/config sub/.git >bare/HEAD; echo public >z")
	var b bytes.Buffer
	if err := Pack(&b, from); err != nil || strings.Contains(b.String(), "private") {
		t.Fatalf("%v; it sent %q", err, strings.ReplaceAll(b.String(), "\x00", ""))
	}
	to := filepath.Join(t.TempDir(), "new")
	if got, err := Unpack(&b, to, false); err != nil || listing(to) != "sub/ z=public" || strings.Join(got.LeftOut, ", ") != "git's own .git, git's own bare, git's own sub/.git" {
		t.Errorf("%+v, %v; it left %s", got, err, listing(to))
	}
}

func TestProtectedNamesWhatIsSoOnEitherSide(t *testing.T) {
	dir := folder(t, "mkdir -p .claude/checkout/.git")
	t.Chdir(dir + "/.claude/checkout")
	for _, tt := range []struct{ source, target, written, want string }{
		{"", ".", "main.go .github/workflows/ci.yml web/.envrc docs/.github/workflows/a .HUSKY/a", ".github/workflows/ci.yml web/.envrc .HUSKY/a"},
		{"/workspace/.github", "/elsewhere", "workflows/ci.yml logo.png", "/elsewhere/workflows/ci.yml"},
		{"notes.yml", ".github/workflows/ci.yml", ".", ".github/workflows/ci.yml"},
		{"~/notes.md", "notes.md", ".", ""},
	} {
		if got := strings.Join(Protected(tt.source, tt.target, strings.Fields(tt.written)), " "); got != tt.want {
			t.Errorf("from %q to %q: %q, want %q", tt.source, tt.target, got, tt.want)
		}
	}
}
