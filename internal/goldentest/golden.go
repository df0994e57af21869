// Package goldentest compares what today's code reads and writes with files in the repository.
package goldentest

import (
	"flag"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "write the generated files")

// Generated checks that the file at path holds content. With -update, it writes the file.
func Generated(t *testing.T, path, content string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := os.ReadFile(path)
	if diff := cmp.Diff(string(stored), content); err != nil || diff != "" {
		t.Errorf("%s is out of date, so run \"make generate\": %v\n%s", path, err, diff)
	}
}
