package proxy_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/elazarl/goproxy"
	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
)

func TestACompanyProxy(t *testing.T) {
	w := newWorld(t, allow(policy.Rule{Name: "db", Host: "db.test", Ports: []int32{5432}, RawTCP: true}), func(p *policy.Egress) {
		p.Uplink.Proxy, p.Uplink.NoProxy = "http://me:hidden@proxy.test:3128", []string{"near.test"}
	})
	w.serveGreeter("5432")
	company := goproxy.NewProxyHttpServer()
	company.ConnectDial = func(_, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return w.dialPort(port)
	}
	company.Tr = &http.Transport{DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
		return company.ConnectDial(network, address)
	}}
	listener := w.listen("3128")
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Proxy-Authorization") != "Basic bWU6aGlkZGVu" {
				rw.WriteHeader(http.StatusProxyAuthRequired)
				return
			}
			w.noteOutbound("company " + r.Method + " " + r.Host)
			company.ServeHTTP(rw, r)
		}))
	}()
	client := w.client(way{})
	for target, want := range map[string][]string{
		"https://echo.test": {"resolve echo.test.", "dial proxy.test:3128", "company CONNECT echo.test:443"},
		"http://plain.test": {"resolve plain.test.", "dial proxy.test:3128", "company GET plain.test"},
		"https://near.test": {"resolve near.test.", "dial " + publicAddr + ":443"},
	} {
		got := w.do(client, w.get(target))
		if diff := cmp.Diff(want, w.trace().outbound); diff != "" || got.body != "hello" {
			t.Errorf("%s: %q, %s", target, got.body, diff)
		}
	}
	w.refused(w.do(client, w.get("https://inside.test/")), rules.PrivateAddress)

	if needs := w.refused(w.do(client, w.get("https://missing.test/")), rules.PrivateAddress).Needs; needs == nil || !needs.Private {
		t.Errorf("a name that only the proxy may know needs %+v", needs)
	}

	greeting := make([]byte, len("hi "))
	must.Get(io.ReadFull(w.open(way{}, "db.test:5432"), greeting))(t)
	w.contains(string(greeting)+fmt.Sprint(w.trace().outbound), "hi ", "company CONNECT db.test:5432")

	w.apply(func(p *policy.Egress) { p.Uplink.Proxy = "http://me:stale@proxy.test:3128" })
	w.contains(w.do(client, w.get("https://echo.test")).body, "Proxy Authentication Required")
	w.contains(string(must.Get(io.ReadAll(w.open(way{}, "db.test:5432")))(t)), "status 407")
}
