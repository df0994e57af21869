package hosttool

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestFind(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, mode := range map[string]os.FileMode{
		"tools/cage-both": 0o755, "path/cage-both": 0o755,
		"tools/cage-data": 0o644, "path/cage-data": 0o755,
		"here/cage-here": 0o755,
	} {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, mode)); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(filepath.Join(root, "here"))
	t.Setenv("PATH", ".::"+filepath.Join(root, "path"))
	dirs := []string{"", filepath.Join(root, "tools")}

	for name, want := range map[string]string{"cage-both": "tools/cage-both", "cage-data": "path/cage-data"} {
		if got, err := Find(name, dirs); got != filepath.Join(root, want) {
			t.Errorf("Find(%q) = %q, %v; want %s", name, got, err, want)
		}
	}
	got, err := Find("cage-here", dirs)
	if missing, ok := errors.AsType[*MissingError](err); !ok || missing.Tool != "cage-here" {
		t.Errorf("a program in the current folder gave %q, %v", got, err)
	}
}
