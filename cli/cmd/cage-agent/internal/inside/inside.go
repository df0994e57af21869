// Package inside is how cage-agent speaks to its own pod's egress.
package inside

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/report"
)

const maxReply = 1 << 20

// Reply is an answer, read whole.
type Reply struct {
	Status int
	// Rule is the one that refused the request, if one did.
	Rule string
	Body []byte
}

// Transport goes through the egress, whatever the environment says.
func Transport() http.RoundTripper {
	proxy := &url.URL{Scheme: "http", Host: fmt.Sprintf("127.0.0.1:%d", layout.ProxyPort)}
	return &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}
}

// Dispatcher returns the address of one of its own endpoints for a repository. That never leaves the pod, so it does without TLS.
func Dispatcher(cloneURL, endpoint string) string {
	return "http://" + strings.TrimPrefix(cloneURL, "https://") + endpoint
}

// Send makes one request through the egress. headers are pairs of name and value.
func Send(ctx context.Context, method, address string, body []byte, headers ...string) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute) // A push may wait for the push scanner to start.
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := Transport().RoundTrip(request)
	if err != nil {
		return Reply{}, fmt.Errorf("reach the egress: %w", err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	return Reply{response.StatusCode, response.Header.Get(refusal.RuleHeader), content}, err
}

func Post(ctx context.Context, path string, body []byte, headers ...string) (Reply, error) {
	return Send(ctx, http.MethodPost, "http://"+report.InsideHost+path, body, headers...)
}
