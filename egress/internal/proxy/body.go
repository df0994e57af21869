package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/coding"
	"cage.dev/cage/egress/internal/mcp"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/internal/socket"
	"cage.dev/cage/egress/internal/spool"
	"cage.dev/cage/egress/scan"
)

// maxParsed bounds, once decoded, a body that the egress must understand or edit.
const maxParsed = 32 << 20

var lfsObject = regexp.MustCompile(policy.LFSObjectPattern + "$")

// isPushed reports whether the body is a pack or an LFS object, which the push scanner reads instead.
func (x *exchange) isPushed() bool {
	return x.toForge() && (x.in.Method == http.MethodPost && strings.HasSuffix(x.request.Path, "/git-receive-pack") ||
		x.in.Method == http.MethodPut && lfsObject.MatchString(x.request.Path))
}

// inspectBody reads the whole body and its trailers, and keeps in x.body what may go out.
func (x *exchange) inspectBody(ctx context.Context) error {
	if x.in.ContentLength == 0 || x.isPushed() {
		return nil
	}
	var err error
	if x.body, err = x.server.hold(x.in.Body, x.in.ContentLength); err != nil {
		return err
	}
	if len(x.in.Trailer) > 0 {
		if findings := x.state.scanner.Bytes(appendFields(nil, x.in.Trailer)); len(findings) > 0 {
			return found("a trailer", findings)
		}
	}
	described := scan.Body{ContentEncoding: strings.Join(x.in.Header["Content-Encoding"], ","), ContentType: x.in.Header.Get("Content-Type")}
	if provider, isModel := rules.Provider(x.state.policy, x.request); isModel {
		return x.inspectModelCall(ctx, provider, described)
	}
	findings, err := x.server.scanHeld(ctx, x.state, x.body, described)
	switch {
	case len(findings) > 0:
		return found("the body", findings)
	case err != nil:
		return unscannable(err)
	default:
		return x.limitTools()
	}
}

// limitTools holds a request to an MCP server to its named tools. What goes out is what was judged.
func (x *exchange) limitTools() error {
	for _, tools := range rules.ToolLimits(x.server.state.Load().policy, x.request) {
		content, err := x.content()
		if err != nil {
			return err
		}
		message, err := mcp.Limit(content, tools)
		if err != nil {
			return &denial{rule: rules.MCPTool, detail: err.Error()}
		}
		if err := x.replaceBody(bytes.NewReader(message), int64(len(message))); err != nil {
			return err
		}
	}
	return nil
}

// hold reads r to its end, and words the ways in which that fails.
func (s *Server) hold(r io.Reader, declared int64) (*spool.Body, error) {
	body, err := s.spool.Take(r, declared)
	_, refused := errors.AsType[*denial](err)
	switch {
	case err == nil, refused:
		return body, err
	case errors.Is(err, spool.ErrTooLarge):
		return nil, &denial{rule: rules.TooLarge, detail: fmt.Sprintf("the limit is %d MiB", s.options.MaxBody>>20)}
	case errors.Is(err, spool.ErrFull):
		return nil, &denial{rule: rules.Busy, detail: err.Error()}
	case errors.Is(err, socket.ErrProtocol):
		return nil, &denial{rule: rules.BadRequest, detail: err.Error()}
	default: // The parser's error may quote a secret.
		return nil, &denial{rule: rules.BadRequest, detail: "its body is cut short or malformed"}
	}
}

// scanHeld waits for its turn, and scans a body as it is described.
func (s *Server) scanHeld(ctx context.Context, st *state, body *spool.Body, described scan.Body) ([]scan.Finding, error) {
	done, err := s.turnToRead(ctx, body)
	if err != nil {
		return nil, err
	}
	defer done()
	described.MaxBytes = s.options.MaxBody
	return st.scanner.Stream(ctx, body.Reader(), described)
}

func (s *Server) turnToRead(ctx context.Context, body *spool.Body) (func(), error) {
	if body.InMemory() {
		return take(ctx, s.shortScans)
	}
	return take(ctx, s.longScans)
}

func unscannable(err error) *denial {
	if errors.Is(err, scan.ErrTooLarge) || errors.Is(err, scan.ErrExpansion) {
		return &denial{rule: rules.TooLarge, detail: err.Error()}
	}
	return &denial{rule: rules.Unscannable, detail: err.Error()}
}

// content returns the decoded body, which fails past maxParsed.
func (x *exchange) content() (io.Reader, error) {
	decoded, err := coding.Decode(x.body.Reader(), x.in.Header["Content-Encoding"])
	if err != nil {
		return nil, unscannable(err)
	}
	return http.MaxBytesReader(nil, io.NopCloser(decoded), maxParsed), nil
}

// replaceBody puts content, which is not compressed, in the body's place.
func (x *exchange) replaceBody(content io.Reader, declared int64) error {
	body, err := x.server.hold(content, declared)
	if err != nil {
		return err
	}
	x.body.Close()
	x.body = body
	x.in.Header.Del("Content-Encoding")
	x.header.Del("Content-Encoding")
	return nil
}

// approveMessage scans one of the client's WebSocket messages, under the policy of the moment.
func (x *exchange) approveMessage(ctx context.Context, message io.Reader, send func(io.Reader, int64) error) error {
	body, err := x.server.hold(message, -1)
	if err != nil {
		return err
	}
	defer body.Close()
	findings, err := x.server.scanHeld(ctx, x.server.state.Load(), body, scan.Body{})
	switch {
	case len(findings) > 0:
		return found("a message", findings)
	case err != nil:
		return unscannable(err)
	default:
		return send(body.Reader(), body.Size())
	}
}
