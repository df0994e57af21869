package proxy_test

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan/scantest"
)

func TestARefusalIsTheSameOverHTTPAndHTTPS(t *testing.T) {
	eachWay(t, func(w *world, client *http.Client) {
		for _, scheme := range []string{"http://", "https://"} {
			w.allowed(w.do(client, w.get(scheme+"echo.test/")), rules.OpenMode)
			got := w.do(client, w.get(scheme+"DENIED.test./a?q=hidden"))
			if record := w.refused(got, rules.DenyRule, "hidden"); record.Target != "denied.test/a" || record.Detail != "no" || got.StatusCode != http.StatusForbidden {
				w.Errorf("status %d, record %+v", got.StatusCode, record)
			}
			w.contains(got.body, "deliberate", "cage: hint:")
			w.refused(w.do(client, w.post(scheme+"www.paste.test/", "text")), rules.Blocklist)
			w.refused(w.do(client, w.get(scheme+publicAddr)), rules.BareIP)
			w.refused(w.do(client, w.get(scheme+"inside.test/")), rules.PrivateAddress)
		}
	}, deny(policy.Rule{Name: "no", Host: "denied.test"}))
}

func TestARedirectIsJudgedByItsOwnName(t *testing.T) {
	w := newWorld(t, mode(policy.Allowlist), allow(policy.Rule{Name: "a", Host: "first.test"}))
	w.handle(func(rw http.ResponseWriter, r *http.Request) {
		w.trace()
		http.Redirect(rw, r, "https://second.test/file", http.StatusFound)
	})
	got := w.do(w.client(way{}), w.get("https://first.test/"))
	w.refused(got, rules.NotAllowed)
	w.contains(got.body, `cage allow 'it'"'"'s' second.test --method GET,HEAD`)
}

func TestRestrictWrites(t *testing.T) {
	w := newWorld(t, mode(policy.RestrictWrites), allow(policy.Rule{Name: "a", Host: "mine.test", PathPrefix: "/up"}))
	client := w.client(way{h2: true})
	w.allowed(w.do(client, w.get("https://echo.test/")), rules.Read)
	w.allowed(w.do(client, w.post("https://mine.test/%75p/x", "data")), rules.AllowRule)
	for _, r := range []*http.Request{
		w.post("https://echo.test/", "data"),
		w.post("https://mine.test/up/%2e%2e/x", "data"),
		w.request(http.MethodGet, "https://echo.test/", "data"),
		w.get("https://echo.test/", "X-HTTP-Method-Override", "DELETE"),
		w.post("https://echo.test/r/git-upload-pack", "data", "Content-Type", "application/x-git-upload-pack-request"),
	} {
		w.refused(w.do(client, r), rules.WriteRefused)
	}
	w.refused(w.do(w.client(way{}), w.get("https://echo.test/", "Connection", "Upgrade", "Upgrade", "websocket")), rules.WriteRefused)
}

func TestTargetServerNameAndHostMustAgree(t *testing.T) {
	w := newWorld(t)
	for _, y := range []way{{}, {redirected: true}} {
		ask := func(target, serverName, head string) result {
			return w.say(tls.Client(w.open(y, target), w.trust(serverName)), head+"\r\n\r\n")
		}
		w.allowed(ask("A.test.:443", "a.TEST", "GET / HTTP/1.1\r\nHost: a.test:443"), rules.OpenMode)
		for _, tt := range [][3]string{
			{"b.test:443", "a.test", "GET / HTTP/1.1\r\nHost: a.test"},
			{"a.test:443", "b.test", "GET / HTTP/1.1\r\nHost: a.test"},
			{"a.test:443", "a.test", "GET / HTTP/1.1\r\nHost: b.test"},
			{"a.test:443", "a.test", "GET / HTTP/1.1\r\nHost: a.test:8443"},
			{"a.test:443", "a.test", "GET https://b.test/ HTTP/1.1\r\nHost: a.test"},
			{publicAddr + ":443", "github.com", "GET / HTTP/1.1\r\nHost: github.com"},
		} {
			w.refused(ask(tt[0], tt[1], tt[2]), rules.HostMismatch)
		}
		w.refused(ask("a.test:443", "a.test", "CONNECT b.test:443 HTTP/1.1\r\nHost: b.test:443"), rules.BadRequest)
	}
}

func TestAForgottenAddressStillServesHTTP(t *testing.T) {
	w := newWorld(t)
	conn := tls.Client(w.open(way{redirected: true}, "28.18.0.1:443"), w.trust("echo.test"))
	w.allowed(w.say(conn, "GET / HTTP/1.1\r\nHost: echo.test\r\n\r\n"), rules.OpenMode)
}

func TestMalformedRequests(t *testing.T) {
	w := newWorld(t)
	ask := func(head string) result {
		conn := must.Get(net.Dial("tcp", w.proxied.Addr().String()))(t)
		defer conn.Close()
		return w.say(conn, head+"\r\nHost: echo.test\r\n\r\n")
	}
	w.allowed(ask("GET https://echo.test/ HTTP/1.1"), rules.OpenMode)
	for _, line := range []string{
		"GET /", "OPTIONS *", "GET ftp://echo.test/", "GET http://0x7f.1/", "GET http://echo.test:0/", "GET http://echo.test:70000/", "GET http:opaque",
		"CONNECT echo.test", "CONNECT a..b:443",
	} {
		w.refused(ask(line+" HTTP/1.1"), rules.BadRequest)
	}
	if got := ask("GET http://echo.test/ HTTP/1.1\r\nBig: " + strings.Repeat("a", 80<<10)); got.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("an oversized head: status %d", got.StatusCode)
	}
}

func TestAPrivateRuleLendsItsConnectionToNothingElse(t *testing.T) {
	w := newWorld(t, allow(policy.Rule{Name: "a", Host: "inside.test", PathPrefix: "/ok", Private: true}))
	client := w.client(way{})
	w.do(client, w.get("https://inside.test/ok"))
	if diff := cmp.Diff([]string{"resolve inside.test.", "dial " + privateAddr + ":443"}, w.trace().outbound); diff != "" {
		t.Error(diff)
	}
	w.refused(w.do(client, w.get("https://inside.test/other")), rules.PrivateAddress)
}

func TestHandOverToTheDispatcher(t *testing.T) {
	w, key := newWorld(t, deny(policy.Rule{Name: "no", Host: "gist.github.com"})), scantest.GitHubToken()
	client := w.client(way{h2: true})
	handed := func(r *http.Request) arrival {
		t.Helper()
		got, tr := w.do(client, r), w.trace()
		if got.body != "hello" || len(tr.arrivals) != 1 || tr.arrivals[0].At != "forge" || len(tr.outbound)+len(tr.records) > 0 {
			t.Fatalf("reply %q, trace %+v", got.body, tr)
		}
		return tr.arrivals[0]
	}
	for target, host := range map[string]string{"https://GitHub.com.:443": "github.com", "http://api.github.com": "api.github.com", "https://github.com:8443": "github.com:8443"} {
		if a := handed(w.get(target + "/a%2Fb?c")); a.Host != host || a.URI != "/a%2Fb?c" || a.Header.Get(policy.AnonymousReadsHeader) != "1" {
			t.Errorf("%s arrived as %+v", target, a)
		}
	}
	pack := key + strings.Repeat("x", maxBody)
	if handed(w.post("https://github.com/a/b.git/git-receive-pack", pack)).Body != pack {
		t.Error("the pack changed")
	}
	for _, path := range []string{"/graphql", "/graphql?/git-receive-pack", "/a%2Fgit-receive-pack"} {
		w.refused(w.do(client, w.post("https://api.github.com"+path, key)), rules.SecretFound, key)
	}
	w.refused(w.do(client, w.post("https://github.com/a/b.git/git-receive-pack", "", "X-Note", key)), rules.SecretFound, key)
	w.refused(w.do(client, w.get("https://gist.github.com/")), rules.DenyRule)

	w.apply(mode(policy.Allowlist))
	if a := handed(w.get("https://github.com/", policy.AnonymousReadsHeader, "1")); a.Header.Get(policy.AnonymousReadsHeader) != "" {
		t.Error("the agent's own header reached the dispatcher")
	}
	w.apply(allow(policy.Rule{Name: "gh", Host: "github.com"}))
	if a := handed(w.get("https://github.com/")); a.Header.Get(policy.AnonymousReadsHeader) != "1" {
		t.Error("an allow rule did not open anonymous reads")
	}
}

func TestWhatCannotBeLoggedDoesNotGoOut(t *testing.T) {
	w := newWorld(t)
	w.logFails.Store(true)
	w.contains(w.do(w.client(way{}), w.get("https://echo.test/")).body, "rule network.audit-failed")
	if len(w.trace().arrivals) > 0 {
		t.Error("the request arrived")
	}
}

func TestAClientThatDistrustsTheCAShowsInTheLog(t *testing.T) {
	w := newWorld(t)
	if tls.Client(w.open(way{}, "echo.test:443"), &tls.Config{ServerName: "echo.test"}).Handshake() == nil {
		t.Fatal("the system's roots trust the sandbox's CA")
	}
	w.awaitRule(rules.Handshake)
	if tls.Client(w.open(way{}, report.ServerName+":443"), w.trust(report.ServerName)).Handshake() == nil {
		t.Error("the proxy passed for the status port")
	}
}

func TestOpenSSLAcceptsTheChainStrictly(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	for _, host := range []string{"echo.test", publicAddr} {
		conn := tls.Client(w.open(way{}, host+":443"), w.trust(host))
		must.Do(t, conn.Handshake())
		leaf := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: conn.ConnectionState().PeerCertificates[0].Raw})
		must.Do(t, os.WriteFile(filepath.Join(dir, "ca.crt"), []byte(w.policy.CA.Cert), 0o600))
		cmd := exec.Command("openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", filepath.Join(dir, "ca.crt"))
		cmd.Stdin, cmd.Env = bytes.NewReader(leaf), []string{}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", host, err, out)
		}
	}
}
