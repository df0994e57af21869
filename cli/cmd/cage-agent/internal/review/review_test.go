package review

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/tools"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// connect returns Deps whose client reaches only api, on loopback.
func connect(t *testing.T, api http.Handler, token string) Deps {
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	transport := &http.Transport{DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}}
	return Deps{Host: githost.Of(repo.GitHub, ""), Repo: repo.Repo{Host: repo.GitHub, Path: forge.App}, Branch: "fix", Client: &http.Client{Transport: transport}, Token: token}
}

// newForge has the branch "fix", and a newer pull request from a fork's branch of that name.
func newForge(t *testing.T) (*forge.Forge, Deps) {
	t.Parallel()
	f := must(forge.New(t.TempDir(), tools.Path("github-schema.graphql")))
	must(f.Commit(forge.Commit{Repo: forge.App, Branch: "fix", Files: map[string]string{"a.go": "a\n"}}))
	must(f.OpenPull(forge.NewPull{Repo: forge.App, Head: "fix"}))
	must(f.AddRepo(forge.NewRepo{Name: "developer/app", Parent: forge.App}))
	must(f.OpenPull(forge.NewPull{Repo: forge.App, HeadRepo: "developer/app", Head: "fix"}))
	return f, connect(t, f.Hosts()[forge.APIHost], f.Token)
}

func addThread(f *forge.Forge, body string) string {
	return must(f.AddThread(forge.NewThread{Repo: forge.App, Branch: "fix", Path: "a.go", Line: 1, Body: body}))
}

func run(t *testing.T, d Deps, stdin string, args ...string) (stdout, stderr string, err error) {
	var out, diagnostics strings.Builder
	d.In, d.Out, d.Err = strings.NewReader(stdin), &out, &diagnostics
	err = Run(t.Context(), d, args)
	return out.String(), diagnostics.String(), err
}

func TestListAndReply(t *testing.T) {
	f, d := newForge(t)
	if out, diagnostics, err := run(t, d, ""); out != "" || diagnostics != "Pull request #2 has no review threads.\n" || err != nil {
		t.Errorf("without threads: %q, %q, %v", out, diagnostics, err)
	}
	if out, _, err := run(t, d, "", "--json"); out != "[]\n" || err != nil {
		t.Errorf("without threads, as JSON: %q, %v", out, err)
	}

	id := addThread(f, "Why this?")
	file := filepath.Join(t.TempDir(), "reply")
	if err := os.WriteFile(file, []byte("from a file"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"reply", id, "--body", `"} $x`}, {"reply", "-F", "-", id}, {"reply", id, "--body-file=" + file}} {
		if out, _, err := run(t, d, "from stdin", args...); err != nil || !strings.HasPrefix(out, "https://github.com/acme/app/pull/2") {
			t.Errorf("%q: %q, %v", args, out, err)
		}
	}
	out, _, err := run(t, d, "", "list")
	got := regexp.MustCompile(`(?m)^  \| .*\n|, \d{4}-\S+Z`).ReplaceAllString(out, "")
	want := id + "  a.go:1\n  colleague:\n    Why this?\n  developer:\n    \"} $x\n  developer:\n    from stdin\n  developer:\n    from a file\n"
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("list: %v (-want +got):\n%s", err, diff)
	}

	if _, _, err := run(t, d, "", "reply", "PRRT_none", "-b", "x"); err == nil || !strings.Contains(err.Error(), "Could not resolve") {
		t.Errorf("reply to an unknown thread: %v", err)
	}
	d.Branch = "other"
	if _, _, err := run(t, d, ""); err == nil || !strings.Contains(err.Error(), `branch "other" has no open pull request`) {
		t.Errorf("without a pull request: %v", err)
	}
}

func TestListReadsEveryPage(t *testing.T) {
	f, d := newForge(t)
	const hostile = "\x1b[2J\u009b\u202e\U000e0041\x7f"
	for i := range 60 {
		addThread(f, fmt.Sprint(i, hostile))
	}
	out, _, err := run(t, d, "", "list", "--json")
	var got []jsonThread
	if err != nil || json.Unmarshal([]byte(out), &got) != nil || len(got) != 60 || got[59].Comments[0].Body != "59"+hostile {
		t.Fatalf("%v: %d threads in %.300s", err, len(got), out)
	}
	if strings.ContainsAny(out, "\x1b\u009b\u202e\U000e0041\x7f") {
		t.Errorf("the JSON is not inert: %.300q", out)
	}
}

func serve(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestListShowsTextAsText(t *testing.T) {
	d := connect(t, serve(http.StatusOK, `{"data": {"repository": {
		"pullRequests": {"nodes": [{"number": 7}]},
		"pullRequest": {"reviewThreads": {"nodes": [
			{"id": "A", "path": "a\nb", "line": null, "originalLine": 9, "isOutdated": true, "comments": {"totalCount": 3, "nodes": [
				{"author": null, "createdAt": "then", "diffHunk": "@@\n 1\n 2\n 3\n+\t4", "body": "\u001b[2Jone\r\nB  fake.go:1\n"}]}},
			{"id": "B", "path": "whole.go", "isResolved": true}]}}}}}`), "")
	const first = `A  a\nb:9  (outdated)
  |  1
  |  2
  |  3
  | +    4
  ghost, then:
    \x1b[2Jone
    B  fake.go:1
  Later comments not shown: 2.
`
	if out, diagnostics, err := run(t, d, ""); out != first || !strings.Contains(diagnostics, "--all") || err != nil {
		t.Errorf("got %v, %q and\n%s", err, diagnostics, out)
	}
	if out, diagnostics, err := run(t, d, "", "--all"); out != first+"\nB  whole.go  (resolved)\n" || diagnostics != "" || err != nil {
		t.Errorf("with --all: %v, %q and\n%s", err, diagnostics, out)
	}
}

func TestRefusalsReachTheAgent(t *testing.T) {
	for want, api := range map[string]http.HandlerFunc{
		`: cage: refused\x1b`:                serve(http.StatusOK, `{"errors": [{"message": "cage: refused\u001b"}]}`),
		": HTTP 403: cage: refused":          serve(http.StatusForbidden, `{"message": "cage: refused"}`),
		": HTTP 403: cage: refused cage: it": serve(http.StatusForbidden, "cage: refused\ncage: it\n"),
		": GitHub's answer holds no data":    serve(http.StatusOK, `{}`),
	} {
		if out, _, err := run(t, connect(t, api, ""), "", "reply", "A", "-b", "x"); out != "" || err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %q, %v; want %s", out, err, want)
		}
	}
}

func TestBadInputSendsNothing(t *testing.T) {
	d := connect(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") }), "")
	for line, want := range map[string]string{
		"resolve A":              `unknown command "resolve"`,
		"list 7":                 `unexpected argument "7"`,
		"--web":                  "unknown flag: --web",
		"reply -b x":             "one thread ID",
		"reply A":                "either --body or --body-file",
		"reply A -b x -F -":      "either --body or --body-file",
		"reply A -F -":           "the reply is empty",
		"reply A -F nowhere.txt": "no such file",
		"reply A -b " + strings.Repeat("é", maxBody+1): "longer than",
	} {
		if _, _, err := run(t, d, " \n", strings.Fields(line)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: %v, want %s", line, err, want)
		}
	}
	if out, _, err := run(t, d, "", "reply", "--help"); out != usage || err != nil {
		t.Errorf("help: %q, %v", out, err)
	}
	d.Host, d.Repo.Host = githost.Of(forge.PlainHost, ""), forge.PlainHost
	if _, _, err := run(t, d, ""); err == nil || !strings.Contains(err.Error(), "is on "+forge.PlainHost) {
		t.Errorf("on another git host: %v", err)
	}
}
