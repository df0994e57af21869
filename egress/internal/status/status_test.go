package status_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"cage.dev/cage/api/spend"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/leaf"
	"cage.dev/cage/egress/internal/leaf/leaftest"
	"cage.dev/cage/egress/internal/status"
)

type egress struct{ issuer *leaf.Issuer }

func (egress) Report() report.Sidecar { return report.Sidecar{PolicyDigest: "e", Refusals: 3} }

func (egress) Counters() *report.Counters {
	return &report.Counters{Decisions: []report.Decisions{{Rule: "network.blocklist", Verdict: "refused", Count: 3}}}
}

func (egress) Allowance() *report.Allowance { return &report.Allowance{Spent: 5, Limit: 7} }

func (egress) StatusToken() string { return "token" }

func (e egress) StatusCertificate() (*tls.Certificate, error) { return e.issuer.For(report.ServerName) }

func TestStatusPort(t *testing.T) {
	ca, part := leaftest.CA(t), &report.Dispatcher{Sidecar: report.Sidecar{PolicyDigest: "d", Refusals: 2}}
	dispatcher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(part) }))
	defer dispatcher.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = status.Serve(t.Context(), listener, egress{leaftest.Issuer(t, ca, 0)}, func(context.Context) (net.Conn, error) {
			return net.Dial("tcp", dispatcher.Listener.Addr().String())
		})
	}()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: leaftest.Pool(ca), ServerName: report.ServerName}}}
	get := func(path, authorization string) (int, string) {
		request, _ := http.NewRequest(http.MethodGet, "https://"+listener.Addr().String()+path, nil)
		request.Header.Set("Authorization", authorization)
		reply, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return reply.StatusCode, string(body)
	}
	for _, wrong := range []string{"", "Bearer", "Bearer token2", "token"} {
		if code, body := get(report.Path, wrong); code != http.StatusUnauthorized {
			t.Errorf("with %q: %d %s", wrong, code, body)
		}
	}

	request, _ := http.NewRequest(http.MethodGet, "https://"+listener.Addr().String()+report.ChangesPath, nil)
	request.Header.Set("Authorization", "Bearer token")
	changes, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer changes.Body.Close()
	for _, want := range []*report.Dispatcher{part, nil} {
		if _, err := changes.Body.Read(make([]byte, 1)); err != nil { // Nobody announces that the dispatcher has gone.
			t.Fatal(err)
		}
		var got report.Report
		_, text := get(report.Path, "Bearer token")
		err := json.Unmarshal([]byte(text), &got)
		if diff := cmp.Diff(report.Report{Version: report.Version, Egress: egress{}.Report(), Dispatcher: want, Allowance: egress{}.Allowance(), Counters: egress{}.Counters()}, got); diff != "" {
			t.Error(err, diff)
		}
		dispatcher.Close()
	}
}

func (egress) Facts(netip.Addr) *report.Facts { return nil }

func (egress) ModelTrouble() *report.ModelTrouble { return nil }
func (egress) Usage() *spend.Usage                { return nil }

func (egress) Changed() <-chan struct{} { return nil }
