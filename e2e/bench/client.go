//go:build linux

package bench

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
)

// connections is how many requests are under way at once in a load.
const connections = 16

// peer is one way to the origin.
type peer struct {
	name      string
	transport *http.Transport
}

// newPeer connects through the proxy at address. It then trusts only the
// proxies' CA, so a proxy that passed TLS through unopened would fail.
func (l *Lab) newPeer(name, address string) (peer, error) {
	p := peer{name, &http.Transport{MaxIdleConnsPerHost: connections, DisableCompression: true, ResponseHeaderTimeout: waitLimit}}
	trusted := "origin.crt"
	if address != "" {
		p.transport.Proxy, trusted = http.ProxyURL(&url.URL{Scheme: "http", Host: address}), "ca.crt"
	}
	var err error
	p.transport.TLSClientConfig, err = trusting(l.path(trusted))
	return p, err
}

func trusting(certFile string) (*tls.Config, error) {
	cert, err := os.ReadFile(certFile)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return &tls.Config{RootCAs: roots}, err
}

// upload is a body that is one block, repeated.
type upload struct {
	block  []byte
	count  int
	digest string
}

func newUpload(block []byte, count int) upload {
	digest, _ := digestOf(repeat(block, count)) // Memory can always be read.
	return upload{block, count, digest}
}

// send makes a request with the headers of a usual API client. Without a body it is a GET.
func (p peer) send(ctx context.Context, host, path string, body upload) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+host+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "npm/11.19.1 node/v20.20.2 linux x64 workspaces/false")
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Accept-Encoding", "gzip, deflate")
	if host == modelHost {
		request.Header.Set("X-Api-Key", placeholder)
	}
	if body.count > 0 {
		request.Header.Set("Content-Type", "application/json")
		request.Method, request.ContentLength = http.MethodPost, int64(len(body.block)*body.count)
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(repeat(body.block, body.count)), nil }
		request.Body, _ = request.GetBody()
	}
	return p.transport.RoundTrip(request)
}

// fetch returns the body of a reply that has status 200.
func (p peer) fetch(ctx context.Context, host, path string, body upload) ([]byte, error) {
	reply, err := p.send(ctx, host, path, body)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	got, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %.300s", reply.Status, bytes.TrimSpace(got))
	}
	return got, err
}

func (p peer) small(ctx context.Context) error {
	got, err := p.fetch(ctx, webHost, "/small?package=left-pad&version=1.3.0", upload{})
	return expect(string(got), smallReply, err)
}

// post checks that the origin got the body whole.
func (p peer) post(ctx context.Context, host string, body upload) error {
	got, err := p.fetch(ctx, host, "/v1/messages", body)
	return expect(string(got), body.digest, err)
}

// download fetches the origin's block as often as want repeats it.
func (p peer) download(ctx context.Context, want upload) error {
	reply, err := p.send(ctx, webHost, fmt.Sprint("/blocks/", want.count), upload{})
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	got, err := digestOf(reply.Body)
	return expect(got, want.digest, err)
}

func expect(got, want string, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %.300q, want %q", got, want)
	}
	return err
}
