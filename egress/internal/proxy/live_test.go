package proxy_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan/scantest"
)

const day = 24 * time.Hour

// ended checks that the egress cut a stream, and did not leave it to the test's waitLimit.
func (w *world) ended(rest io.Reader, rule rules.Rule) {
	w.Helper()
	if _, err := io.ReadAll(rest); err == nil || os.IsTimeout(err) {
		w.Fatalf("the stream ended with %v", err)
	}
	w.awaitRule(rule)
}

func TestADenyEndsOnlyWhatItCovers(t *testing.T) {
	eachWay(t, func(w *world, client *http.Client) {
		doomed, _ := w.stream(client, w.get("https://echo.test/doomed"), "", nil)
		spared, resume := w.stream(client, w.get("https://echo.test/spared"), "", func(rw http.ResponseWriter) { fmt.Fprint(rw, "end") })
		w.apply(deny(policy.Rule{Name: "no", Host: "echo.test", PathPrefix: "/doomed"}))
		w.ended(doomed, rules.DenyRule)
		w.refused(w.do(client, w.get("https://echo.test/doomed")), rules.DenyRule)
		resume()
		w.contains(string(must.Get(io.ReadAll(spared))(w)), "end")
	})
}

func TestADenyEndsARequestThatIsWaitingOrUploading(t *testing.T) {
	w := newWorld(t)
	waiting := make(chan struct{})
	w.handle(func(_ http.ResponseWriter, r *http.Request) {
		close(waiting)
		<-r.Context().Done()
	})
	asked, uploading := w.open(way{}, "echo.test:80"), w.open(way{}, "echo.test:80")
	fmt.Fprint(asked, "GET / HTTP/1.1\r\nHost: echo.test\r\n\r\n")
	<-waiting
	fmt.Fprint(uploading, "PUT / HTTP/1.1\r\nHost: echo.test\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n")
	must.Get(io.ReadFull(uploading, make([]byte, len("HTTP/1.1 100 Continue\r\n\r\n"))))(t)
	w.apply(deny(policy.Rule{Name: "no", Host: "echo.test"}))
	for _, conn := range []net.Conn{asked, uploading} {
		w.contains(w.say(conn, "").body, "rule network.deny")
	}
}

func TestAGrantExpiresByItself(t *testing.T) {
	until := time.Now().Add(time.Hour)
	for _, tt := range []struct {
		host string
		mode policy.Mode
		want rules.Rule
	}{{"echo.test", policy.Allowlist, rules.NotAllowed}, {"inside.test", policy.Open, rules.PrivateAddress}} {
		w := newWorld(t, mode(tt.mode), allow(policy.Rule{Name: "a", Host: tt.host, Private: true, ExpiresAt: until}))
		client := w.client(way{})
		rest, _ := w.stream(client, w.get("https://"+tt.host), "", nil)
		w.skew.Store(int64(2 * time.Hour))
		w.ended(rest, tt.want)
		w.refused(w.do(client, w.get("https://"+tt.host)), tt.want)
	}
}

func TestABadPolicyRefusesEverythingUntilAGoodOne(t *testing.T) {
	w := newWorld(t)
	client := w.client(way{})
	for document, readErr := range map[string]error{`{"version":1,"newRestriction":true}`: nil, "": errors.New("the file is gone")} {
		rest, _ := w.stream(client, w.get("https://echo.test/"), "", nil)
		if w.server.Apply([]byte(document), readErr) == nil {
			t.Fatal("Apply took it")
		}
		w.ended(rest, rules.BadPolicy)
		w.refused(w.do(client, w.get("https://github.com/")), rules.BadPolicy)
		if got := w.server.Report(); got.PolicyError == "" || got.PolicyDigest != policy.Digest([]byte(document)) || got.Refusals < 2 {
			t.Errorf("report %+v", got)
		}
		w.handle(nil)
		w.apply(mode(policy.Open))
		if w.allowed(w.do(client, w.get("https://echo.test/")), rules.OpenMode); w.server.Report().PolicyError != "" {
			t.Error("the error outlived its policy")
		}
	}
}

// serveGreeter is a server that speaks first, as a database does, and then echoes.
func (w *world) serveGreeter(port string) {
	listener := w.listen(port)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("hi "), conn))
			}()
		}
	}()
}

func TestRawTCP(t *testing.T) {
	for _, y := range []way{{}, {redirected: true}} {
		key := scantest.GitHubToken()
		w := newWorld(t, allow(
			policy.Rule{Name: "db", Host: "*.test", Ports: []int32{5432}, RawTCP: true},
			policy.Rule{Name: "web", Host: "db.test", Ports: []int32{22}},
			policy.Rule{Name: "forge", Host: "github.com", Ports: []int32{22}, RawTCP: true},
		))
		w.serveGreeter("5432")
		w.serveGreeter("22")
		talk := func(address, text string) string {
			conn := w.open(y, address)
			fmt.Fprint(conn, text)
			must.Do(t, conn.CloseWrite())
			return string(must.Get(io.ReadAll(conn))(t))
		}
		if got, tr := talk("db.test:5432", key), w.trace(); got != "hi "+key || len(tr.records) != 1 || tr.records[0].Verdict != audit.Unscanned {
			t.Errorf("under a grant: %q, log %s", got, tr.log)
		}
		for address, rule := range map[string]rules.Rule{
			"db.test:22": rules.RawTCP, "db.test:443": rules.RawTCP, "github.com:22": rules.RawTCP, "paste.test:5432": rules.Blocklist,
		} {
			w.contains(talk(address, "SSH-2.0-client\r\n"), "rule "+string(rule))
			if tr := w.trace(); len(tr.outbound) > 0 || len(tr.records) != 1 || tr.records[0].Target != address {
				t.Errorf("%s: the network saw %q, log %s", address, tr.outbound, tr.log)
			}
		}
		w.contains(talk("inside.test:5432", ""), "rule network.private-address")

		open := w.open(y, "db.test:5432")
		must.Get(io.ReadFull(open, make([]byte, len("hi "))))(t)
		w.apply(deny(policy.Rule{Name: "no", Host: "db.test", PathPrefix: "/any"}))
		must.Get(io.ReadAll(open))(t)
		w.awaitRule(rules.DenyRule)
	}
}

func TestARawGrantDoesNotCarryASecretInItsName(t *testing.T) {
	w, key := newWorld(t, allow(policy.Rule{Name: "db", Host: "*.test", Ports: []int32{5432}, RawTCP: true})), scantest.AWSKeyID()
	for _, y := range []way{{}, {redirected: true}} {
		got, tr := string(must.Get(io.ReadAll(w.open(y, key+".test:5432")))(t)), w.trace()
		if w.contains(got, "rule secret.found"); len(tr.outbound) > 0 || strings.Contains(strings.ToLower(got+tr.log), strings.ToLower(key)) {
			t.Errorf("the network saw %q, log %s", tr.outbound, tr.log)
		}
	}
}

func TestAClientThatWaitsForAGreetingIsTold(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.contains(string(must.Get(io.ReadAll(w.open(way{redirected: true}, "db.test:3306")))(t)), `cage allow 'it'"'"'s' db.test:3306 --tcp`)
}

func TestEveryKindOfConnectionGivesItsPlaceBack(t *testing.T) {
	eachWay(t, func(w *world, client *http.Client) {
		for _, target := range []string{"http://echo.test", "https://echo.test", "https://paste.test", "https://missing.test"} {
			w.do(client, w.get(target))
		}
		junk := w.open(way{}, "echo.test:443")
		fmt.Fprint(junk, "\x16junk")
		if w.server.Counters().Connections == 0 {
			w.Fatal("control: no connection was counted")
		}
		junk.Close()
		w.await("all connections to close", func() bool {
			client.CloseIdleConnections()
			return w.server.Counters().Connections == 0
		})
	})
}

func TestRequestsPastTheLimitAreRefused(t *testing.T) {
	const limit = 1024
	synctest.Test(t, func(t *testing.T) {
		w := newWorldOn(t, func() (net.Listener, error) { return bufconn.Listen(1 << 12), nil })
		client, release := w.client(way{h2: true}), make(chan struct{})
		w.handle(func(rw http.ResponseWriter, _ *http.Request) {
			rw.(http.Flusher).Flush()
			<-release
		})
		for range limit {
			defer must.Get(client.Do(w.get("https://echo.test/")))(t).Body.Close() //nolint:bodyclose // It is closed.
		}
		w.trace()
		w.refused(w.do(client, w.get("https://echo.test/")), rules.Busy)
		close(release)
		synctest.Wait()
		w.allowed(w.do(client, w.get("https://echo.test/")), rules.OpenMode)
	})
}
