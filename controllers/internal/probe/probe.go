// Package probe reads a sandbox's status port.
package probe

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/controllers/internal/identity"
)

const (
	timeout   = 2 * time.Second
	maxReport = 512 << 10
)

// ErrVersion means that the sidecars are of another release than the operator.
var ErrVersion = errors.New("the report has another version")

// Cause words an error of Report without addresses and times, so that it stays the same while its cause does.
func Cause(err error) string {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("port %d of the pod is silent; a NetworkPolicy or a firewall may keep the operator from it", layout.StatusPort)
	case badCertificate:
		return "its certificate is not valid for this sandbox; check the nodes' clocks, or stop and start the sandbox"
	case isNetwork:
		return network.Err.Error()
	}
	return err.Error()
}

func Report(ctx context.Context, address string, id identity.Identity) (report.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := get(ctx, address, report.Path, id)
	if err != nil {
		return report.Report{}, err
	}
	defer body.Close()
	var r report.Report
	if err := json.NewDecoder(http.MaxBytesReader(nil, body, maxReport)).Decode(&r); err != nil {
		return report.Report{}, fmt.Errorf("read the report: %w", err)
	}
	if r.Version != report.Version {
		return report.Report{}, fmt.Errorf("%w: %d, and this operator reads version %d", ErrVersion, r.Version, report.Version)
	}
	return r, nil
}

// Follow calls changed whenever the report has news, until the pod or ctx ends.
func Follow(ctx context.Context, address string, id identity.Identity, changed func()) {
	body, err := get(ctx, address, report.ChangesPath, id)
	if err != nil {
		return // Report names the cause.
	}
	defer body.Close()
	for lines := bufio.NewScanner(body); lines.Scan(); {
		changed()
	}
}

// get is answered only by the holder of the CA's key, so an agent that takes
// over a dead egress's port gets no token and cannot forge a report.
func get(ctx context.Context, address, path string, id identity.Identity) (io.ReadCloser, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(id.CA.Cert)) {
		return nil, errors.New("the sandbox's CA certificate is unreadable")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+path, nil)
	if err != nil {
		return nil, fmt.Errorf("ask the status port: %w", err)
	}
	req.Header.Set("Authorization", "Bearer "+id.StatusToken)
	transport := &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots, ServerName: report.ServerName, MinVersion: tls.VersionTLS13},
		DisableKeepAlives: true, TLSHandshakeTimeout: 2 * timeout, ResponseHeaderTimeout: 2 * timeout,
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("ask the status port: %w", err)
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, fmt.Errorf("the status port answered %d", resp.StatusCode)
	}
	return resp.Body, nil
}
