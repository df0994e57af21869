package vm

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/net/http/httpproxy"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/hint"
)

const (
	// MirrorVariable names a folder to use in place of ubuntuURL.
	MirrorVariable = "CAGE_UBUNTU_URL"
	ubuntuURL      = "https://cloud-images.ubuntu.com/noble/current"
	sumsFile       = "SHA256SUMS"
	// stallLimit ends a download that has gone quiet.
	stallLimit = time.Minute
)

// transportFor obeys --proxy and --extra-ca, and else this machine's own settings.
func transportFor(u policy.Uplink) *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if u.Proxy != "" {
		proxy := (&httpproxy.Config{HTTPProxy: u.Proxy, HTTPSProxy: u.Proxy, NoProxy: strings.Join(u.NoProxy, ",")}).ProxyFunc()
		transport.Proxy = func(r *http.Request) (*url.URL, error) { return proxy(r.URL) }
	}
	if roots, err := x509.SystemCertPool(); err == nil && roots.AppendCertsFromPEM([]byte(u.ExtraCAs)) {
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	return transport
}

// fetch returns the path of the box or cloud image, once its checksum has matched.
func (m Machine) fetch(ctx context.Context, o Options, transport http.RoundTripper) (string, error) {
	if filepath.IsAbs(o.Box) {
		if o.BoxChecksum == "" { // The user's own file.
			return o.Box, nil
		}
		return o.Box, verify(o.Box, o.Box, o.BoxChecksum)
	}
	folder := strings.TrimSuffix(cmp.Or(m.getenv(MirrorVariable), ubuntuURL), "/")
	source, err := url.Parse(cmp.Or(o.Box, folder+"/noble-server-cloudimg-"+runtime.GOARCH+".img"))
	if err != nil {
		return "", errors.New("$" + MirrorVariable + " is not a URL")
	}
	checksum := o.BoxChecksum
	if checksum == "" {
		if checksum, err = publishedChecksum(ctx, transport, source); err != nil {
			return "", hint.With(fmt.Errorf("find the checksum of %s: %w", source.Redacted(), err), "check the network, or give it with --box-checksum")
		}
	}
	// Under its checksum, a part is never continued with another build's bytes.
	target := filepath.Join(m.path(downloadsDir), checksum)
	if verify(target, "", checksum) == nil {
		return target, nil
	}
	if err := download(ctx, transport, source, target); err != nil {
		return "", fmt.Errorf("download %s: %w", source.Redacted(), err)
	}
	if err := verify(target, source.Redacted(), checksum); err != nil {
		return "", errors.Join(err, os.Remove(target))
	}
	return target, nil
}

func verify(path, name, want string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	got, _, err := v1.SHA256(file)
	if err == nil && got.Hex != want {
		return fmt.Errorf("%s has the checksum %s, not %s", name, got.Hex, want)
	}
	return err
}

// checkTrusted refuses an address whose answer anyone on the way could change.
func checkTrusted(u *url.URL) error {
	if address, _ := netip.ParseAddr(u.Hostname()); u.Scheme != "https" && !address.IsLoopback() {
		return errors.New("a checksum that comes over plain http proves nothing")
	}
	return nil
}

// publishedChecksum looks source up in the SHA256SUMS beside it.
func publishedChecksum(ctx context.Context, transport http.RoundTripper, source *url.URL) (string, error) {
	if err := checkTrusted(source); err != nil {
		return "", err
	}
	client := &http.Client{Transport: transport, Timeout: stallLimit, CheckRedirect: func(r *http.Request, via []*http.Request) error {
		if len(via) >= 10 {
			return errors.New("too many redirects")
		}
		return checkTrusted(r.URL)
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.ResolveReference(&url.URL{Path: sumsFile}).String(), nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", sumsFile, response.Status)
	}
	sums, err := io.ReadAll(io.LimitReader(response.Body, maxOutput))
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(sums)) {
		fields := strings.Fields(line)
		if len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == path.Base(source.Path) && sha256Hex.MatchString(fields[0]) {
			return fields[0], nil
		}
	}
	return "", fmt.Errorf("%s does not list it", sumsFile)
}

// download continues the file at target, if the server allows that.
func download(ctx context.Context, transport http.RoundTripper, source *url.URL, target string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	have, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("nothing arrived for %s", stallLimit)) })
	defer stall.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-", have))
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusPartialContent:
	case http.StatusOK:
		if err := file.Truncate(0); err != nil {
			return err
		}
	case http.StatusRequestedRangeNotSatisfiable: // The checksum will say what is wrong with it.
		return nil
	default:
		return errors.New(response.Status)
	}
	_, err = io.Copy(io.MultiWriter(file, progress{stall}), response.Body)
	return errors.Join(err, file.Close())
}

// progress puts off a timer with each write.
type progress struct{ stall *time.Timer }

func (p progress) Write(data []byte) (int, error) {
	p.stall.Reset(stallLimit)
	return len(data), nil
}
