package server_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/dispatcher/internal/server"
	"cage.dev/cage/e2e/world/forge"
)

func (s *sandbox) diff() (string, error) {
	socket := filepath.Join(s.t.TempDir(), "s")
	reports := &httptest.Server{Listener: must(net.Listen("unix", socket)), Config: &http.Server{Handler: http.HandlerFunc(s.server.Load().ServeReport)}}
	reports.Start()
	defer reports.Close()
	var patch strings.Builder
	err := server.Diff(s.t.Context(), socket, agentcmd.DiffStyle{}, &patch)
	return patch.String(), err
}

func TestDiffIsWhatWasPushed(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	expect := func(want string) {
		t.Helper()
		if got, err := a.diff(); got != want || err != nil {
			t.Errorf("%v, the patch is:\n%s\nwant:\n%s", err, got, want)
		}
	}
	expect("")
	a.commit("data", "\x00\x01")
	a.commit(".gitattributes", "* -diff\n") // It hides nothing.
	a.commit("src/main.txt", "one\n")
	a.lands()
	a.colleague("main", map[string]string{"main.txt": "news\n"})
	a.git("pull", "--no-rebase", "origin", "main")
	a.lands()
	a.write(".git/info/attributes", "* !diff\n")
	want := a.raw("", "diff", "--binary", "--full-index", "origin/main", "HEAD")
	contains(t, want, "-two\n", "GIT binary patch")
	a.commit("unpushed.txt", "a\n")
	expect(want)

	a.intercept(func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusBadGateway); return true })
	a.restart()
	expect(want)
	a.intercept(nil)
	must(world.forge.SetRef(forge.Ref{Repo: a.name, Name: ownRef}))
	expect(want)

	a.server.Load().Apply([]byte("{}"), nil)
	if _, err := a.diff(); err == nil {
		t.Error("a failure passes for an empty patch")
	}
}
