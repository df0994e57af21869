package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/leaf/leaftest"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/internal/supervise"
)

// TestMain lets a copy of the test binary be the program that it is named after.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "cage-egress":
		main()
	case supervise.Keeper:
		if err := supervise.Keep(); err != nil {
			panic(err)
		}
	default:
		os.Exit(m.Run())
	}
}

// install returns a folder that every user can read, with the program in it.
func install(t *testing.T) string {
	dir := must.Get(os.MkdirTemp("", "cage-egress-"))(t)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must.Do(t, os.Chmod(dir, 0o755))
	program := must.Get(os.ReadFile(must.Get(os.Executable())(t)))(t)
	must.Do(t, os.WriteFile(filepath.Join(dir, "cage-egress"), program, 0o755))
	must.Do(t, os.Symlink("cage-egress", filepath.Join(dir, supervise.Keeper)))
	return dir
}

func newPolicy(t *testing.T) policy.Egress {
	return policy.Egress{
		Header: policy.Header{Version: policy.Version, Sandbox: "box"}, Mode: policy.Open,
		ForgeHosts: []string{"github.com"}, CA: leaftest.CA(t), StatusToken: "status-token",
	}
}

// writePolicy replaces the file in one step, as the kubelet does.
func writePolicy(t *testing.T, dir string, p policy.Egress) (digest string) {
	document := must.Get(json.Marshal(p))(t)
	must.Do(t, os.WriteFile(filepath.Join(dir, "next.json"), document, 0o644))
	must.Do(t, os.Rename(filepath.Join(dir, "next.json"), filepath.Join(dir, "policy.json")))
	return policy.Digest(document)
}

func TestBadStartNamesTheCause(t *testing.T) {
	dir := install(t)
	serve := []string{"serve", "--policy", filepath.Join(dir, "policy.json")}
	for _, tt := range []struct {
		args []string
		edit func(*policy.Egress)
		want string
	}{
		{[]string{"sreve"}, nil, "usage:"},
		{[]string{"serve", "--nope"}, nil, "usage:"},
		{serve, nil, "no such file"},
		{serve, func(p *policy.Egress) { p.CA = policy.KeyPair{} }, "it has no CA"},
		{serve, func(p *policy.Egress) { p.CA.Key = leaftest.CA(t).Key }, "load the sandbox's CA"},
		{serve, func(p *policy.Egress) { p.Version++ }, "version 2"},
		{serve, func(p *policy.Egress) { p.Secrets.Patterns = []policy.Pattern{{Name: "mine", Regex: "("}} }, "mine"},
	} {
		if tt.edit != nil {
			p := newPolicy(t)
			tt.edit(&p)
			writePolicy(t, dir, p)
		}
		cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "cage-egress"), tt.args...)
		cmd.Env = []string{}
		out, err := cmd.CombinedOutput()
		if err == nil || !strings.Contains(string(out), tt.want) || strings.Count(string(out), "\n") != 1 {
			t.Errorf("%q: %v, %q; want a failure and one line with %q", tt.args, err, out, tt.want)
		}
	}
}
