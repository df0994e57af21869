// Package status serves the sidecars' report to the operator.
package status

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"time"

	"golang.org/x/net/netutil"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/spend"
)

const (
	// Any pod can reach the port, so a connection gets little and not for long.
	maxConnections = 32
	timeout        = 5 * time.Second
	// dispatcherTimeout keeps a stuck dispatcher from hiding the egress's part.
	dispatcherTimeout = time.Second
	maxReport         = 1 << 20
	// changePause bounds how much work an agent can make for the operator.
	changePause = 250 * time.Millisecond
	// lookPause is how often the report is compared with the last, for the changes that nobody announces.
	lookPause = 4 * time.Second
)

// Egress is the proxy, as the status port sees it.
type Egress interface {
	Report() report.Sidecar
	Allowance() *report.Allowance
	Facts(asker netip.Addr) *report.Facts
	Counters() *report.Counters
	ModelTrouble() *report.ModelTrouble
	Usage() *spend.Usage
	Changed() <-chan struct{}
	StatusToken() string
	StatusCertificate() (*tls.Certificate, error)
}

type handler struct {
	egress     Egress
	dispatcher *http.Client
}

// Serve answers on listener until ctx ends. It reaches the dispatcher's report through dialDispatcher.
func Serve(ctx context.Context, listener net.Listener, egress Egress, dialDispatcher func(context.Context) (net.Conn, error)) error {
	h := handler{egress: egress, dispatcher: &http.Client{
		Timeout: dispatcherTimeout,
		Transport: &http.Transport{
			DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dialDispatcher(ctx) },
			DisableKeepAlives: true,
		},
	}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+report.Path, h.serveReport)
	mux.HandleFunc("GET "+report.ChangesPath, h.serveChanges)
	server := &http.Server{
		Handler:        h.authenticated(mux),
		ReadTimeout:    timeout,
		WriteTimeout:   timeout,
		MaxHeaderBytes: 8 << 10,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.Serve(tls.NewListener(netutil.LimitListener(listener, maxConnections), &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return egress.StatusCertificate() },
		MinVersion:     tls.VersionTLS13,
	}))
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("serve the status port: %w", err)
}

func (h handler) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+h.egress.StatusToken())) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.Header().Set("Connection", "close")
			http.Error(w, "the status port needs the sandbox's status token", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (h handler) serveReport(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	asker, _ := netip.ParseAddrPort(r.RemoteAddr) // The server sets it.
	state := h.report(r.Context(), asker.Addr().Unmap())
	state.Counters = h.egress.Counters()
	_ = json.NewEncoder(w).Encode(state) // It fails if the operator has gone.
}

func (h handler) report(ctx context.Context, asker netip.Addr) report.Report {
	return report.Report{
		Version: report.Version, Dispatcher: h.askDispatcher(ctx), Egress: h.egress.Report(),
		Allowance: h.egress.Allowance(), Facts: h.egress.Facts(asker), Model: h.egress.ModelTrouble(), Usage: h.egress.Usage(),
	}
}

// serveChanges writes a line at once, and after each change.
func (h handler) serveChanges(w http.ResponseWriter, r *http.Request) {
	look := func() report.Report {
		state := h.report(r.Context(), netip.Addr{})
		state.Facts = nil // Their changes are announced, but for the idle time, which is none.
		return state
	}
	control, looks := http.NewResponseController(w), time.Tick(lookPause)
	for told := look(); control.SetReadDeadline(time.Time{}) == nil && control.SetWriteDeadline(time.Now().Add(timeout)) == nil; {
		changed := h.egress.Changed()
		if _, err := io.WriteString(w, "\n"); err != nil || control.Flush() != nil {
			return
		}
		time.Sleep(changePause)
		for news := false; !news; {
			select {
			case <-changed:
				news = true
			case <-looks:
				now := look()
				told, news = now, !reflect.DeepEqual(told, now)
			case <-r.Context().Done():
				return
			}
		}
	}
}

// askDispatcher returns nil while the dispatcher does not answer.
func (h handler) askDispatcher(ctx context.Context) *report.Dispatcher {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://dispatcher"+report.Path, nil)
	if err != nil {
		return nil
	}
	reply, err := h.dispatcher.Do(request)
	if err != nil {
		return nil
	}
	defer reply.Body.Close()
	var part report.Dispatcher
	if reply.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(reply.Body, maxReport)).Decode(&part) != nil {
		return nil
	}
	return &part
}
