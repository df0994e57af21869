package gitwrap_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"cage.dev/cage/cli/cmd/cage-agent/internal/gitwrap"
)

func TestACommitInTheWorkspaceForetellsAPush(t *testing.T) {
	bin, workspace := t.TempDir(), filepath.Join(t.TempDir(), "a b")
	if err := errors.Join(
		os.Mkdir(workspace, 0o700), os.Mkdir(workspace+"c", 0o700),
		os.WriteFile(filepath.Join(bin, "git"), []byte(gitwrap.Wrapper(bin, workspace, "github.com")), 0o700),
		os.WriteFile(filepath.Join(bin, "cage-agent"), []byte("#!/bin/sh\nprintf %s \"$*\" >&3\n"), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct{ dir, args, want string }{
		{workspace, "-c a.b=c commit -m x", gitwrap.ForetellVerb},
		{workspace, "commit -m 'do not push this yet'", gitwrap.ForetellVerb},
		{workspace, "add .", gitwrap.ForetellVerb},
		{workspace, "remote add origin x", ""},
		{workspace + "c", "commit -m x", ""},
	} {
		// The output ends only once all that the wrapper started has.
		cmd := exec.CommandContext(t.Context(), "sh", "-c", "git "+tt.args+" 3>&1 >/dev/null 2>&1; true")
		cmd.Dir, cmd.Env = tt.dir, []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "GIT_DIR=none"}
		if out, err := cmd.Output(); err != nil || string(out) != tt.want {
			t.Errorf("git %s in %s: %v, %q; want %q", tt.args, tt.dir, err, out, tt.want)
		}
	}
}
