package server_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/e2e/world/forge"
)

const gitHub = "https://github.com/"

// anonymous checks that requests to part reached the git host, none with credentials.
func (s *sandbox) anonymous(part string) {
	s.t.Helper()
	arrivals := s.arrivals(part)
	if len(arrivals) == 0 {
		s.t.Errorf("no request to %s arrived", part)
	}
	for _, r := range arrivals {
		for _, name := range []string{"Authorization", "Cookie", "Private-Token", "X-Http-Method-Override", "X-Cage-Anonymous-Reads"} {
			if r.Header.Get(name) != "" {
				s.t.Errorf("%s %s arrived with the header %s", r.Method, r.URL, name)
			}
		}
	}
}

// turnsAway checks that rule refused a request, and that it did not arrive.
func (s *sandbox) turnsAway(rule, method, url, body string) reply {
	s.t.Helper()
	address := strings.TrimPrefix(url, "https://")
	arrived := func() int { // The dispatcher reads some addresses by itself.
		return len(slices.DeleteFunc(s.arrivals(address), func(r *http.Request) bool { return r.Method == http.MethodGet && method != r.Method }))
	}
	before := arrived()
	got := s.send(method, url, body)
	if got.header.Get(refusal.RuleHeader) != rule || got.status/100 != 4 || !strings.Contains(got.body, rule) || s.logged(audit.Refused, rule) == 0 {
		s.t.Errorf("%s %s: got %+v, want a logged refusal by %s", method, url, got, rule)
	}
	if arrived() != before {
		s.t.Errorf("%s %s arrived", method, url)
	}
	return got
}

func TestFetchUsesTheTokenWhateverTheAgentSends(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.allowlist.Store(true)
	a := s.clone("--depth=1")
	for _, version := range []string{"0", "2"} {
		tip := s.colleague("main", map[string]string{"main.txt": version})
		a.git("-c", "protocol.version="+version, "-c", "http.extraHeader=Authorization: Bearer mine", "pull", "git@github.com:"+strings.ToUpper(s.name)+".git", "main")
		if a.head() != tip {
			t.Errorf("protocol %s: the pull did not bring %s", version, tip)
		}
	}
	a.git("fetch", "--unshallow")
	if s.logged(audit.Allowed, "git.own-repo") == 0 {
		t.Error("no fetch was logged")
	}
}

func TestSubmodulesAndOtherRepositories(t *testing.T) {
	t.Parallel()
	s := start(t)
	tip := func(name string) string { return must(world.forge.Repo(name)).Tip("main") }
	must(world.forge.Commit(forge.Commit{
		Repo: s.name, Branch: "main", Submodules: map[string]string{"open": tip(forge.Public), "closed": tip(forge.Other)},
		Files: map[string]string{".gitmodules": fmt.Sprintf("[submodule \"open\"]\npath = open\nurl = %s\n[submodule \"closed\"]\npath = closed\nurl = git@github.com:%s.git\n",
			gitHub+forge.Public, forge.Other)},
	}))
	a := s.clone()
	a.git("submodule", "update", "--init", "open")
	contains(t, a.read("open/README.md"), "# public")
	s.anonymous(forge.Public)

	out := a.fails("submodule", "update", "--init", "closed")
	contains(t, out, "(rule forge.needs-login)", "git.readRepos")
	if strings.Contains(out, "Username") {
		t.Errorf("git wanted to prompt:\n%s", out)
	}
	s.anonymous(forge.Other)

	s.policy.ReadRepos = []repo.Repo{must(repo.Parse(gitHub + forge.Other))}
	s.apply()
	s.allowlist.Store(true)
	a.git("submodule", "update", "--init", "closed")
	contains(t, a.read("closed/README.md"), forge.Canary)
	s.turnsAway("git.other-repo", http.MethodPost, gitHub+forge.Other+"/git-receive-pack", "0000")
	contains(t, a.fails("ls-remote", gitHub+forge.Public), "(rule forge.no-anonymous-reads)")
}

func TestAnonymousRequests(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Set-Cookie", "session=1")
		return false
	})
	archive := "https://codeload.github.com/" + forge.Public + "/tar.gz/refs/tags/v1.0.0"
	got := s.send(http.MethodGet, archive, "", "Authorization", "token mine", "Cookie", "user=me", "Private-Token", "mine", "X-HTTP-Method-Override", "DELETE")
	if got.status != http.StatusOK || !strings.HasPrefix(got.body, "\x1f\x8b") || got.header.Get("Set-Cookie") != "" {
		t.Errorf("the archive: got %d with %v", got.status, got.header)
	}
	if got := s.send(http.MethodHead, archive, ""); got.status != http.StatusOK {
		t.Errorf("HEAD: got %d", got.status)
	}
	s.anonymous("codeload")

	// The token is for git alone, even on the own repository's paths.
	for _, path := range []string{"/settings", "/info/refs/../../../../" + forge.Other + "/info/refs?service=git-upload-pack", "%2F..%2Fother/info/refs?service=git-upload-pack"} {
		if got := s.send(http.MethodGet, gitHub+s.name+path, ""); got.status == http.StatusOK {
			t.Errorf("GET %s succeeded", path)
		}
	}
	s.anonymous("/settings")
	s.anonymous("/other/")

	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		s.turnsAway("forge.write", method, gitHub+s.name+"/upload", "data")
	}
	s.turnsAway("forge.host", http.MethodGet, "https://github.com:8443/port", "")
	s.turnsAway("github.delete", http.MethodDelete, "https://api.github.com/repos/"+s.name, "")
	s.allowlist.Store(true)
	s.turnsAway("forge.no-anonymous-reads", http.MethodGet, archive, "")
	for _, address := range []string{gitHub + "uncharged", "https://api.github.com/uncharged"} {
		reply := s.send(http.MethodGet, address, "", policy.AnonymousReadsHeader, policy.AnonymousReadsAsk)
		if reply.header.Get("X-Cage-Rule") != policy.NoAnonymousReads || len(s.arrivals("uncharged")) > 0 || strings.Contains(s.auditText(), "uncharged") {
			t.Errorf("a read of %s that the egress has yet to charge was not handed back, unsent and unrecorded", address)
		}
	}
}

func TestRedirectNeverCarriesTheToken(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.commit("notes.txt", "one\n")
	a.lands()
	a.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		rest, own := strings.CutPrefix(r.URL.RequestURI(), "/"+a.name)
		if own {
			http.Redirect(w, r, gitHub+forge.Other+rest, http.StatusMovedPermanently)
		}
		return own
	})
	contains(t, a.fails("fetch"), "forge.needs-login")
	a.commit("notes.txt", "two\n")
	contains(t, a.refused("git.credential"), "redirects to github.com/"+forge.Other)
	a.anonymous(forge.Other)
}

func TestTokenTrouble(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.commit("notes.txt", "one\n")
	good := a.policy.Token
	for token, want := range map[string]string{"": "this sandbox has none", "revoked-token": "rejected the token"} {
		a.policy.Token = token
		a.apply()
		for _, out := range []string{a.fails("fetch"), a.refused("git.credential")} {
			contains(t, out, want, "cage auth set github", "error: 403")
		}
	}
	a.policy.Token = must(world.forge.AddToken(forge.Grant{Repos: []string{a.name}, ReadOnly: true}))
	a.apply()
	a.git("fetch")
	contains(t, a.refused("git.credential"), "Permission to "+a.name)
	a.policy.Token = good
	a.apply()
	a.lands()
}

func TestReplyThatBreaksOffIsAnError(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/half" {
			fmt.Fprint(w, "the first half")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
		return false
	})
	response, err := s.agentTransport().RoundTrip(must(http.NewRequest(http.MethodGet, gitHub+"half", nil)))
	check(t, err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err == nil || string(body) != "the first half" {
		t.Errorf("got %q, %v; want the first half and an error", body, err)
	}
}

func TestLFS(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Fatal("git-lfs is missing: run make tools")
	}
	const content = "the real content\n"
	withLFS := func(spec forge.NewRepo) *sandbox {
		s := prepare(t, spec).restart()
		must(world.forge.Commit(forge.Commit{Repo: s.name, Branch: "main", LFS: map[string]string{"big.dat": content},
			Files: map[string]string{".gitattributes": "*.dat filter=lfs -text\n"}}))
		return s
	}
	download := func(s *sandbox, from string) *agent {
		a := s.agent()
		a.git("lfs", "install")
		a.git("clone", gitHub+from, ".")
		if got := a.read("big.dat"); got != content {
			t.Errorf("big.dat of %s holds %q", from, got)
		}
		return a
	}
	s, public := withLFS(forge.NewRepo{Name: "acme"}), withLFS(forge.NewRepo{Name: "acme", Public: true})
	download(s, public.name)
	s.anonymous(public.name)

	s.allowlist.Store(true)
	a := download(s, s.name)
	s.anonymous(forge.ObjectsHost)
	a.git("checkout", "-b", branch)
	a.commit("notes.txt", "one\n")
	a.lands() // git-lfs's hook asks about locks first.

	lfs := s.policy.Repo.CloneURL() + "/info/lfs/"
	object := fmt.Sprintf(`"objects":[{"oid":"%x","size":%d}]`, sha256.Sum256([]byte(content)), len(content))
	s.turnsAway("git.malformed", http.MethodPost, lfs+"objects/batch", `{"operation":"download","objects":[{"oid":"../x"}]}`)
	s.turnsAway("forge.write", http.MethodPut, lfs+"objects/1234", "data")
	s.turnsAway("git.lfs-lock", http.MethodPost, lfs+"locks", `{"path":"big.dat"}`)
	if got := s.send(http.MethodPost, lfs+"objects/batch", `{"operation":"upload","OPERATION":"download",`+object+`}`); !strings.Contains(got.body, `"download"`) {
		t.Errorf("the git host read another operation than the dispatcher: %s", got.body)
	}
}

// Some forges hand the client's own credentials back as a header for the download.
func TestLFSKeepsTheForgesHeadersFromTheAgent(t *testing.T) {
	t.Parallel()
	s := start(t)
	oid := strings.Repeat("ab", 32)
	s.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case strings.HasSuffix(r.URL.Path, "/batch"):
			fmt.Fprintf(w, `{"objects":[{"oid":%q,"size":4,"actions":{"download":{"href":"https://github.com/store","header":{"Authorization":%q}}}}]}`, oid, s.policy.Token)
		case r.URL.Path == "/store" && r.Header.Get("Authorization") == s.policy.Token:
			http.Redirect(w, r, "https://"+forge.ObjectsHost+"/bucket", http.StatusFound)
		case r.URL.Path == "/bucket":
			fmt.Fprint(w, "data")
		default:
			return false
		}
		return true
	})
	href := fmt.Sprintf("%s/info/lfs/cage/%s/4", s.policy.Repo.CloneURL(), oid)
	batch := s.send(http.MethodPost, s.policy.Repo.CloneURL()+"/info/lfs/objects/batch", `{"operation":"download","objects":[{"oid":"`+oid+`","size":4}]}`)
	contains(t, batch.body, href)
	s.keepsQuiet(batch.body, s.policy.Token)
	for _, batches := range []int{1, 2} { // The second download finds no address kept for it.
		if got := s.send(http.MethodGet, href, ""); got.body != "data" || len(s.arrivals("/batch")) != batches {
			t.Errorf("got %+v after %d batches, want data after %d", got, len(s.arrivals("/batch")), batches)
		}
	}
	s.anonymous("/bucket")
}
