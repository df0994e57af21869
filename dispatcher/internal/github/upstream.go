package github

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/dispatcher/internal/github/graph"
)

const (
	// callTimeout bounds a call whose answer is read whole.
	callTimeout   = time.Minute
	streamTimeout = 15 * time.Minute
	// maxAnswer bounds an answer that is read whole.
	maxAnswer = 16 << 20

	jsonMedia  = "application/vnd.github+json"
	apiVersion = "2022-11-28"
)

// send makes one request, and follows no redirect.
func (g *Gateway) send(ctx context.Context, method, address string, header http.Header, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, fmt.Errorf("make a %s request: its address is invalid", method) // err would repeat a signed URL.
	}
	request.Header = header
	header.Set("User-Agent", "cage-dispatcher")
	response, err := g.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("reach %s: %w", request.URL.Host, err)
	}
	return response, nil
}

// sendWithToken is the one place that adds the token, and it names the host itself.
func (g *Gateway) sendWithToken(ctx context.Context, method, pathAndQuery string, header http.Header, body io.Reader) (*http.Response, error) {
	if err := g.checkToken(); err != nil {
		return nil, err
	}
	header.Set("Authorization", "Bearer "+g.policy.Token)
	header.Set("X-Github-Api-Version", apiVersion)
	return g.send(ctx, method, "https://"+apiHost+"/"+strings.TrimPrefix(pathAndQuery, "/"), header, body)
}

func (g *Gateway) post(ctx context.Context, request graph.Request) (*http.Response, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, fmt.Errorf("encode GraphQL request: %w", err)
	}
	return g.sendWithToken(ctx, http.MethodPost, "/graphql", graphQLHeader(), bytes.NewReader(body))
}

// query runs a query of our own and returns its data. A missing object is null
// there. Any other error fails the whole, since its null would read as "no".
func (g *Gateway) query(ctx context.Context, request graph.Request) (json.RawMessage, error) {
	response, err := g.post(ctx, request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Data   json.RawMessage
		Errors []struct {
			Type, Message string
			Path          []json.RawMessage
		}
	}
	if err := decodeAnswer(response, &answer); err != nil {
		return nil, err
	}
	for _, e := range answer.Errors {
		if e.Type != "NOT_FOUND" || len(e.Path) > 1 {
			// The message is left out: it may name the owner of a node that the agent only guessed.
			return nil, fmt.Errorf("GitHub answered with an error of type %q", e.Type)
		}
	}
	return answer.Data, nil
}

// statusError is an answer from GitHub with a status other than 200.
type statusError struct {
	status  int
	message string
}

func (e *statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("GitHub answered %d %s", e.status, plain.Clip(e.message, 200)))
}

func decodeAnswer(response *http.Response, into any) error {
	body, err := readBody(response)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		var p problem
		_ = json.Unmarshal(body, &p) // The status says enough without a message.
		return &statusError{response.StatusCode, p.Message}
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("read GitHub's answer: %w", err)
	}
	return nil
}

func readBody(response *http.Response) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read GitHub's answer: %w", err)
	case len(body) > maxAnswer:
		return nil, fmt.Errorf("GitHub's answer is larger than %d MiB: ask for less at a time", maxAnswer>>20)
	}
	return body, nil
}

// readAnswer returns an answer as filter leaves it. What filter cannot read is not passed on.
func readAnswer(response *http.Response, filter func([]byte) ([]byte, error)) ([]byte, error) {
	body, err := readBody(response)
	if err != nil || len(body) == 0 {
		return nil, err
	}
	filtered, err := filter(body)
	if err != nil && response.StatusCode != http.StatusOK {
		return nil, &statusError{status: response.StatusCode}
	}
	return filtered, err
}

// GitHub's links to further pages name the repository by number, which would not get the token.
var numberedRepository = regexp.MustCompile(`<https://api\.github\.com/repositories/[0-9]+/`)

// relay answers a request that was made with the token. Cookies, redirects and
// sign-on links stay behind.
func (g *Gateway) relay(x *exchange, response *http.Response, body io.Reader) {
	if link := response.Header.Get("Link"); link != "" {
		x.w.Header().Set("Link", numberedRepository.ReplaceAllLiteralString(link, "<https://"+apiHost+"/repos/"+g.scope.Repo+"/"))
	}
	copyHeaders(x.w.Header(), response.Header, "X-Oauth-Scopes", "X-Accepted-Oauth-Scopes", "X-Accepted-Github-Permissions")
	stream(x.w, response, body)
}

func stream(w http.ResponseWriter, response *http.Response, body io.Reader) {
	copyHeaders(w.Header(), response.Header, "Content-Type", "Content-Disposition", "Retry-After", "X-Github-Request-Id",
		"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset", "X-Ratelimit-Resource", "X-Ratelimit-Used")
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, body); err != nil {
		panic(http.ErrAbortHandler) // Cuts the connection, so that half an answer does not pass for a whole one.
	}
}

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		for _, value := range from.Values(name) {
			to.Add(name, value)
		}
	}
}
