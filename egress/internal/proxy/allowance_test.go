package proxy_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
)

const fetchType = "application/x-git-upload-pack-request"

func (w *world) spent() int64 { return w.server.Allowance().Spent }

func agentLines(count int) string {
	return strings.Repeat(fmt.Sprintf("%04xagent=%s", 1010, strings.Repeat("a", 1000)), count)
}

func TestEveryPartOfAReadIsCharged(t *testing.T) {
	eachWay(t, func(w *world, client *http.Client) {
		for name, carrying := range map[string]func(string) *http.Request{
			"path":   func(data string) *http.Request { return w.get("https://echo.test/" + data) },
			"query":  func(data string) *http.Request { return w.get("https://echo.test/?" + data) },
			"header": func(data string) *http.Request { return w.get("https://echo.test/", "Cookie", data) },
			"name":   func(data string) *http.Request { return w.get("https://echo.test/", data, "") },
			"fetch": func(data string) *http.Request {
				return w.post("https://echo.test/git-upload-pack", compress("gzip", agentLines(len(data)/1000)), "Content-Type", fetchType, "Content-Encoding", "gzip")
			},
			"trailer": func(data string) *http.Request {
				r := w.post("https://echo.test/git-upload-pack", "0000", "Content-Type", fetchType)
				r.ContentLength, r.Trailer = -1, http.Header{}
				for i := range len(data) / 2000 {
					r.Trailer.Set(fmt.Sprint("Late", i), data[:2000])
				}
				return r
			},
		} {
			before := w.spent()
			if w.allowed(w.do(client, carrying(strings.Repeat("a", 2000))), rules.Read); w.spent()-before < 2000 {
				w.Errorf("2000 bytes in the %s cost %d", name, w.spent()-before)
			}
			if name != "trailer" { // HTTP/1.1 takes none so long.
				w.refused(w.do(client, carrying(strings.Repeat("a", 9000))), rules.ReadSize)
			}
		}
		before, host := w.spent(), strings.Repeat("abcdefghi.", 20)+"test"
		if w.allowed(w.do(client, w.get("http://"+host)), rules.Read); w.spent()-before < int64(len(host)) {
			w.Errorf("a host name of %d bytes cost %d", len(host), w.spent()-before)
		}
	}, mode(policy.RestrictWrites))
}

func TestTheAllowanceRunsOut(t *testing.T) {
	w := newWorld(t, mode(policy.RestrictWrites), withModel, allow(policy.Rule{Name: "a", Host: "mine.test"}))
	client, page := w.client(way{h2: true}), "https://echo.test/"+strings.Repeat("a", 4000)
	for range policy.DefaultReadAllowance / 4096 {
		w.allowed(w.do(client, w.get(page)), rules.Read)
	}
	got, spent := w.do(client, w.get(page)), w.spent()
	w.refused(got, rules.Allowance)
	w.contains(got.body, fmt.Sprintf(`'it'"'"'s' --allowance %dKi`, 2*policy.DefaultReadAllowance>>10), `'it'"'"'s' echo.test --method GET,HEAD`)

	w.allowed(w.do(client, w.get("https://mine.test/")), rules.AllowRule)
	w.allowed(w.do(client, w.get("https://registry.npmjs.org/left-pad")), rules.Registry)
	w.allowed(w.do(client, w.get("https://model.test/api/web/domain_info?domain=echo.test")), rules.ModelAPI)
	if w.spent() != spent {
		t.Errorf("listed hosts cost %d", w.spent()-spent)
	}
	w.apply(func(p *policy.Egress) { p.ReadAllowance = 2 * policy.DefaultReadAllowance })
	w.allowed(w.do(client, w.get(page)), rules.Read)
	if w.apply(mode(policy.Open)); w.server.Allowance() != nil {
		t.Error("Open mode reports an allowance")
	}
}

func TestAReadThatCannotBeCountedDoesNotGoOut(t *testing.T) {
	w := newWorld(t, mode(policy.RestrictWrites))
	must.Do(t, os.Remove(w.state))
	w.refused(w.do(w.client(way{}), w.get("https://echo.test/")), rules.Allowance)
}

func TestFollowingARedirectIsCheap(t *testing.T) {
	w, signed := newWorld(t, mode(policy.RestrictWrites)), "/file?signature="+strings.Repeat("a", 2000)
	w.handle(func(rw http.ResponseWriter, r *http.Request) {
		if r.Host == "echo.test" {
			http.Redirect(rw, r, "https://cdn.test"+signed, http.StatusFound)
		}
	})
	w.do(w.client(way{}), w.get("https://echo.test/"))
	if arrivals := w.trace().arrivals; len(arrivals) != 2 || arrivals[1].URI != signed || w.spent() > 200 {
		t.Errorf("%d arrivals cost %d", len(arrivals), w.spent())
	}
}

func TestASlowBodyDoesNotKeepARuleThatEnded(t *testing.T) {
	w := newWorld(t, mode(policy.RestrictWrites), allow(policy.Rule{Name: "a", Host: "echo.test", ExpiresAt: time.Now().Add(time.Hour)}))
	conn, body := tls.Client(w.open(way{}, "echo.test:443"), w.trust("echo.test")), agentLines(9)
	head := fmt.Sprintf("POST /git-upload-pack HTTP/1.1\r\nHost: echo.test\r\nContent-Type: %s\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n", fetchType, len(body))
	if got := w.say(conn, head); got.StatusCode != http.StatusContinue {
		t.Fatal(got.Status)
	}
	w.skew.Store(int64(2 * time.Hour))
	w.refused(w.say(conn, body), rules.ReadSize)
}

// asDispatcher serves /own with the token, and the rest anonymously if it may. It returns what went out anonymously.
func (w *world) asDispatcher(next http.Handler) chan string {
	anonymous := make(chan string, 100)
	w.handle(func(rw http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/own"):
		case r.Header.Get(policy.AnonymousReadsHeader) == "1":
			anonymous <- r.URL.Path
			next.ServeHTTP(rw, r)
		default:
			rw.Header().Set(refusal.RuleHeader, policy.NoAnonymousReads)
			rw.WriteHeader(http.StatusForbidden)
		}
	})
	return anonymous
}

func TestOnlyAnonymousReadsOfTheForgeAreCharged(t *testing.T) {
	w := newWorld(t, mode(policy.RestrictWrites))
	client, anonymous := w.client(way{}), w.asDispatcher(http.NotFoundHandler())
	fetch := func(path, body string) result {
		return w.do(client, w.post("https://github.com"+path+"/git-upload-pack", body, "Content-Type", fetchType, policy.AnonymousReadsHeader, "1"))
	}
	if got := fetch("/own", agentLines(100)); got.StatusCode != http.StatusOK || w.spent() != 0 {
		t.Errorf("a fetch of the sandbox's repository: status %d, cost %d", got.StatusCode, w.spent())
	}
	if got := fetch("/public", agentLines(2)); got.StatusCode != http.StatusNotFound || len(anonymous) != 1 || w.spent() < 2000 {
		t.Errorf("a fetch of another: status %d, cost %d", got.StatusCode, w.spent())
	}
	w.contains(fetch("/public", agentLines(9)).body, string(rules.ReadSize))
	w.apply(allow(policy.Rule{Name: "a", Host: "github.com", Methods: []string{"GET"}}))
	w.contains(fetch("/public", strings.Repeat("not a fetch ", 1000)).body, string(rules.ReadSize))
	w.apply(func(p *policy.Egress) { p.ReadAllowance = w.spent() })
	w.contains(w.do(client, w.get("https://api.github.com/search?q=a")).body, string(rules.Allowance))
	if len(anonymous) != 1 {
		t.Error("a refused read went out")
	}
	if fetch("/public", agentLines(9)); len(anonymous) != 2 {
		t.Error("an allow rule did not lift the bounds")
	}
}

func TestARegistryGetsOnlyWhatADownloadNeeds(t *testing.T) {
	w := newWorld(t, mode(policy.RestrictWrites))
	client := w.client(way{})
	a := w.allowed(w.do(client, w.get("https://files.pythonhosted.org/a.whl", "Range", "bytes=0-", "User-Agent", "pip/data", "Cookie", "data", "X-Note", "data")), rules.Registry)
	if strings.Contains(fmt.Sprint(a), "data") || a.Header.Get("Range") == "" || w.spent() != 0 {
		t.Errorf("arrived as %+v, for %d bytes", a, w.spent())
	}
	w.allowed(w.do(client, w.get("https://registry.npmjs.org/a", "Authorization", "Bearer theirs")), rules.Read)
	w.refused(w.do(client, w.post("https://registry.npmjs.org/-/npm/v1/security/audits", "{}", "Authorization", "Bearer theirs")), rules.WriteRefused)
}

func TestACredentialsRoutesNeedNoRule(t *testing.T) {
	token := func(name, host string, route policy.Route) policy.Credential {
		return policy.Credential{Name: name, Placeholder: placeholder, Value: "value-of-" + name, Header: "Authorization", Hosts: []string{host}, Routes: []policy.Route{route}}
	}
	w := newWorld(t, mode(policy.RestrictWrites), func(p *policy.Egress) {
		p.Credentials = []policy.Credential{
			token("tracker", "tracker.test", policy.Route{PathPrefix: "/api"}), token("openai", "other-model.test", policy.Route{}),
			token("npm", "registry.npmjs.org", policy.Route{Methods: []string{"GET", "HEAD"}}),
		}
	})
	client := w.client(way{})
	post := func(target string) result {
		return w.do(client, w.post(target, "{}", "Authorization", "Bearer "+placeholder))
	}
	if a := w.allowed(post("https://tracker.test/api/issues"), rules.CredentialRoute); a.Header.Get("Authorization") != "Bearer value-of-tracker" {
		t.Errorf("arrived as %+v", a)
	}
	w.allowed(post("https://registry.npmjs.org/-/npm/v1/security/advisories/bulk"), rules.CredentialRoute)
	for _, target := range []string{"https://tracker.test/signup", "http://tracker.test/api", "https://registry.npmjs.org/package", "https://other-model.test/v1/responses"} {
		w.refused(post(target), rules.WriteRefused)
	}
	w.refused(w.do(client, w.post("https://tracker.test/api/issues", "{}")), rules.WriteRefused)
	w.apply(mode(policy.Allowlist))
	w.refused(post("https://tracker.test/api/issues"), rules.NotAllowed)
}
