package proxy

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/rules"
)

// An image registry trades a login for a token, which the pull then carries. One that was given
// for a credential stays here, and the pod gets a stand-in that works only where that credential does.

const maxPullTokens, maxTokenReply = 256, 1 << 20

// pullToken is a registry's token, and the credential that it was given for.
type pullToken struct {
	value      string
	credential policy.Credential
}

// pullTokens are kept by the Authorization header of their stand-ins.
type pullTokens struct {
	mu   sync.Mutex
	kept map[string]pullToken
}

func (p *pullTokens) keep(token pullToken) (standIn string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.kept == nil || len(p.kept) == maxPullTokens {
		p.kept = map[string]pullToken{}
	}
	standIn = token.credential.Placeholder + "." + rand.Text()
	p.kept["Bearer "+standIn] = token
	return standIn
}

// takePullToken puts the credential's placeholder where a stand-in is, so that the request is judged as one with that credential.
func (x *exchange) takePullToken() {
	if !x.state.policy.Engine {
		return
	}
	tokens := &x.server.pullTokens
	tokens.mu.Lock()
	defer tokens.mu.Unlock()
	if token, ok := tokens.kept[x.in.Header.Get("Authorization")]; ok {
		x.pullToken = token
		x.in.Header.Set("Authorization", "Bearer "+token.credential.Placeholder)
	}
}

// keepPullToken returns the body to send in place of body, which is not compressed.
// The agent need not ask for a token as a client would, so any reply to a credential may be one.
func (x *exchange) keepPullToken(reply *http.Response, body io.Reader) (io.Reader, error) {
	isToken := rules.AsksForToken(x.request)
	if !isToken && len(x.swaps) > 0 && !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream") {
		start := new(bytes.Buffer)
		isToken = hasOnlyTokenFields(io.TeeReader(io.LimitReader(body, maxTokenReply), start))
		body = io.MultiReader(start, body)
	}
	if !isToken {
		return body, nil
	}
	return x.readTokenReply(reply, body)
}

// hasOnlyTokenFields stops at the first thing that a registry's or an OAuth server's answer would not have, so it holds up no stream.
func hasOnlyTokenFields(body io.Reader) bool {
	fields := []json.Token{"token", "access_token", "refresh_token", "id_token", "token_type", "expires_in", "issued_at", "scope"}
	document := json.NewDecoder(body)
	if first, _ := document.Token(); first != json.Delim('{') || !document.More() {
		return false
	}
	for document.More() {
		if name, _ := document.Token(); !slices.Contains(fields, name) || document.Decode(new(json.RawMessage)) != nil {
			return false
		}
	}
	return true
}

// readTokenReply puts a stand-in in place of all tokens for a credential.
// A token for no credential goes in as it is. The registry chose it, so sending it back costs the allowance little.
func (x *exchange) readTokenReply(reply *http.Response, body io.Reader) (io.Reader, error) {
	document, err := io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(body), maxTokenReply))
	if reply.StatusCode == http.StatusPartialContent {
		err = errors.New("it is only a part")
	}
	if err != nil {
		return nil, fmt.Errorf("its reply cannot be checked for a registry's token: %w", err)
	}
	var given struct {
		Token        string          `json:"token"`
		AccessToken  string          `json:"access_token"`
		RefreshToken string          `json:"refresh_token,omitempty"`
		ExpiresIn    json.RawMessage `json:"expires_in,omitempty"`
	}
	_ = json.Unmarshal(document, &given) // What has no token passes.
	switch token := cmp.Or(given.Token, given.AccessToken, given.RefreshToken); {
	case token == "":
	case len(x.swaps) == 0:
		x.server.meter.Issued(token)
	default:
		given.Token = x.server.pullTokens.keep(pullToken{token, x.swaps[0].Credential})
		given.AccessToken, given.RefreshToken = given.Token, ""
		reply.Header.Del("Content-Length")
		reply.ContentLength = -1
		document, err = json.Marshal(given)
	}
	return bytes.NewReader(document), err
}
