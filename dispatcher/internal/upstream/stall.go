package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// StallTimeout is how long a git host may be silent. git's server sends a keep-alive
// every 5 seconds while it packs or runs hooks, so a silent one has hung.
const StallTimeout = 90 * time.Second

// WithStallTimeout ends a request once the git host has neither taken nor sent a byte for
// limit. git itself would wait for ever, and a first clone has nobody to interrupt it.
func WithStallTimeout(next http.RoundTripper, limit time.Duration) http.RoundTripper {
	return stallGuard{next, limit}
}

type stallGuard struct {
	next  http.RoundTripper
	limit time.Duration
}

func (t stallGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	silent := func() { cancel(fmt.Errorf("it has been silent for %s", t.limit)) }
	asking := time.AfterFunc(t.limit, silent)
	defer asking.Stop()
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = upload{request.Body, func() {
			if asking.Stop() { // Not once the reply has begun.
				asking.Reset(t.limit)
			}
		}}
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		defer cancel(nil)
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	response.Body = download{response.Body, t.limit, silent, func() error { return context.Cause(ctx) }, cancel}
	return response, nil
}

// upload is read as fast as the git host takes it.
type upload struct {
	io.ReadCloser
	progress func()
}

func (u upload) Read(p []byte) (int, error) {
	defer u.progress()
	return u.ReadCloser.Read(p)
}

// download counts only the time inside Read: a slow reader is not a silent forge.
type download struct {
	body   io.ReadCloser
	limit  time.Duration
	silent func()
	cause  func() error
	cancel context.CancelCauseFunc
}

func (d download) Read(p []byte) (int, error) {
	defer time.AfterFunc(d.limit, d.silent).Stop()
	n, err := d.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(d.cause(), err)
	}
	return n, err
}

func (d download) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}
