package rules_test

import (
	"net/url"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/rules"
)

func sandboxOn(host string) policy.Dispatcher {
	return policy.Dispatcher{Repo: repo.Repo{Host: host, Path: "acme/app"}, Branch: "fix", Push: true, ReadRepos: []repo.Repo{{Host: host, Path: "acme/lib"}}}
}

func TestDecideRoute(t *testing.T) {
	const fetch, push = "/info/refs?service=git-upload-pack", "/info/refs?service=git-receive-pack"
	for _, tt := range []struct{ forge, request, rule string }{
		{"github.com", "GET github.com/acme/app.git" + fetch, rules.OwnRepo},
		{"github.com", "GET www.github.com/Acme/App" + fetch, rules.OwnRepo},
		{"github.com", "POST github.com/acme/app/git-receive-pack", rules.OwnRepo},
		{"github.com", "POST github.com/acme/lib/git-upload-pack", rules.ReadRepo},
		{"github.com", "POST github.com/acme/lib.git/info/lfs/objects/batch", rules.ReadRepo},
		{"github.com", "GET github.com/acme/lib" + push, rules.OtherRepo},
		{"github.com", "POST github.com/acme/app.wiki.git/git-receive-pack", rules.OtherRepo},
		{"github.com", "POST gist.github.com/1234.git/git-receive-pack", rules.OtherRepo},
		{"github.com", "POST github.com/acme/app/../other/git-receive-pack", rules.ForgeWrite},
		{"github.com", "POST github.com/acme/%61pp/git-receive-pack", rules.ForgeWrite},
		{"github.com", "PUT github.com/acme/app/git-upload-pack", rules.ForgeWrite},
		{"github.com", "POST github.com/acme/app/info/lfs/locks/verify", rules.LFSLock},
		{"github.com", "GET github.com/acme/app2" + fetch, rules.AnonymousRead},
		{"github.com", "GET gist.github.com/acme/app" + fetch, rules.AnonymousRead},
		{"github.com", "GET github.com/acme/app/info/refs", rules.AnonymousRead},
		{"github.com", "GET github.com/acme/app/archive/main.zip", rules.AnonymousRead},
		{"github.com", "GET github.com:22/acme/app" + fetch, rules.ForgeHost},
		{"github.com", "GET example.com/", rules.ForgeHost},
		{"github.com", "GET notgithub.com/", rules.ForgeHost},
		{"git.example.com:8443", "GET git.example.com:8443/acme/app.git" + push, rules.OwnRepo},
		{"git.example.com:8443", "GET git.example.com:8443/Acme/App" + fetch, rules.AnonymousRead},
		{"git.example.com:8443", "GET git.example.com:8443/acme/app/sub" + fetch, rules.AnonymousRead},
		{"git.example.com:8443", "GET git.example.com/acme/app" + fetch, rules.ForgeHost},
		{"git.example.com:8443", "GET github.com/acme/app" + fetch, rules.AnonymousRead},
		{"git.example.com:8443", "GET github.com/acme/app" + push, rules.OtherRepo},
	} {
		method, address, _ := strings.Cut(tt.request, " ")
		host, rest, _ := strings.Cut(address, "/")
		path, query, _ := strings.Cut("/"+rest, "?")
		for _, anonymousReads := range []bool{true, false} {
			want := tt.rule
			if want == rules.AnonymousRead && !anonymousReads {
				want = rules.NoAnonymousReads
			}
			route, refused := rules.DecideRoute(sandboxOn(tt.forge), rules.Request{Method: method, Host: host, Path: path, Query: query}, anonymousReads)
			got := route.Rule
			if refused != nil {
				got += refused.Rule
			}
			if got != want {
				t.Errorf("on %s, %s (anonymous reads: %t) gets %s, want %s", tt.forge, tt.request, anonymousReads, got, want)
			}
		}
	}
}

func FuzzDecideRoute(f *testing.F) {
	f.Add("GET", "github.com", "/acme/app.git/info/refs", "service=git-upload-pack")
	f.Add("POST", "github.com", "/acme/lib/git-receive-pack", "")
	f.Add("GET", "www.github.com", "/acme/app/info/lfs/cage/../../x", "a=b")
	p := sandboxOn("github.com")
	f.Fuzz(func(t *testing.T, method, host, path, query string) {
		route, refused := rules.DecideRoute(p, rules.Request{Method: method, Host: host, Path: path, Query: query}, true)
		switch {
		case refused != nil:
		case method != "GET" && method != "HEAD" && method != "POST", route.Kind == rules.Write, route.Kind == rules.Read && method == "POST":
			t.Errorf("a write is allowed: %+v", route)
		case (route.Kind == rules.Push || route.Kind == rules.PushRefs) && route.Repo != p.Repo:
			t.Errorf("a push to %s is allowed", route.Repo)
		case route.Granted():
			target, err := url.Parse(route.Repo.CloneURL() + route.Endpoint)
			if err != nil || route.Repo != p.Repo && route.Repo != p.ReadRepos[0] || strings.Contains(target.Path, "..") {
				t.Errorf("the token goes to %s%s (%v)", route.Repo, route.Endpoint, err)
			}
		}
	})
}
