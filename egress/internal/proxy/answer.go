package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/egress/internal/rules"
)

// drainTime bounds the reading of a body that will not be used.
const drainTime = time.Second

// answer is a reply of the egress's own.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// apiError is a form that the three model providers' clients and gh all print.
type apiError struct {
	Type    string `json:"type"`
	Message string `json:"message"`
	Error   struct {
		Type    string `json:"type"`
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// answerTo words a refusal, which it also records, or a failure.
func (x *exchange) answerTo(err error) answer {
	d, refused := errors.AsType[*denial](err)
	if !refused {
		return x.answer(http.StatusBadGateway, "api_error", x.server.failure(x.state, x.about, err))
	}
	d = x.withNeeds(d)
	x.server.recordDenial(x.about, d)
	words := d.words(x.about, x.server.options.Branch)
	a := x.answer(x.statusOf(d), "permission_error", words.Text())
	a.header.Set(refusal.RuleHeader, words.Rule)
	if contentType := x.in.Header.Get("Content-Type"); x.in.ProtoMajor == 2 && isGRPC(contentType) {
		const permissionDenied = "7"
		a.header.Set("Content-Type", "application/grpc")
		a.header.Set("Grpc-Status", permissionDenied)
		a.header.Set("Grpc-Message", url.PathEscape(words.Error()))
		a.status, a.body = http.StatusOK, nil
	}
	return a
}

func isGRPC(contentType string) bool {
	return strings.HasPrefix(strings.ToLower(contentType), "application/grpc")
}

func (x *exchange) statusOf(d *denial) int {
	provider, _ := rules.Provider(x.state.policy, x.request)
	switch {
	case d.rule == rules.Upgrade:
		return http.StatusUpgradeRequired // On this status Codex falls back to HTTP at once.
	case d.rule == rules.Busy:
		return http.StatusServiceUnavailable
	case d.rule == rules.CredentialScope && provider == policy.Anthropic && rules.Under(x.request.Path, "/api/claude_code"):
		return http.StatusNotFound // Claude Code reads this as "no managed settings", and a 403 as a fault.
	default:
		return http.StatusForbidden
	}
}

// answer is text, or JSON for the clients that show nothing else.
func (x *exchange) answer(status int, kind, text string) answer {
	a := answer{status: status, header: http.Header{"Content-Type": {"text/plain; charset=utf-8"}}, body: []byte(text)}
	_, isModel := rules.Provider(x.state.policy, x.request)
	if isModel || x.request.Host == "api.github.com" {
		e := apiError{Type: "error", Message: strings.TrimSpace(text)}
		e.Error.Type, e.Error.Code, e.Error.Message = kind, status, e.Message
		a.body, _ = json.Marshal(e) // Strings and a number always encode.
		a.header.Set("Content-Type", "application/json")
	} else if x.state.policy.Engine && strings.HasPrefix(x.request.Path, "/v2/") { // An image registry's.
		message, _ := json.Marshal(strings.TrimSpace(text)) // A string always encodes.
		a.body = fmt.Appendf(nil, `{"errors":[{"code":"UNKNOWN","message":%s}]}`, message)
		a.header.Set("Content-Type", "application/json")
	}
	a.header.Set("X-Content-Type-Options", "nosniff")
	a.header.Set("Cache-Control", "no-store")
	return a
}

// failure words an origin's failure. The cause may quote what the origin sent.
func (s *Server) failure(st *state, about subject, cause error) string {
	s.tally.failures.Add(1)
	why := plain.Clip(st.safe(st.masker.String(cause.Error())), 2*maxQuoted)
	return fmt.Sprintf("cage: could not reach %s: %s\ncage: this is a failure, not a refusal\n", plain.Line(about.host), why)
}

func (a answer) write(w http.ResponseWriter) {
	maps.Copy(w.Header(), a.header)
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // The client has gone.
}

// deliver writes an answer so that a client that is still uploading gets all of it.
func (x *exchange) deliver(a answer) {
	control := http.NewResponseController(x.w)
	canDrain := func() bool {
		unread := x.in.ContentLength != 0 && x.body == nil && x.in.Header.Get("Expect") == ""
		return unread && control.SetReadDeadline(time.Now().Add(drainTime)) == nil
	}
	// A failed read or flush below means that the client has gone, or the time is up.
	switch http1 := x.in.ProtoMajor == 1; {
	case http1 && x.interrupted:
		a.header.Set("Connection", "close")
	case http1 && canDrain():
		// Many clients read no reply until they have sent it all, and the server closes a connection whose body is unread.
		_, _ = io.Copy(io.Discard, x.in.Body)
	case !http1 && len(a.body) > 0 && canDrain():
		// Ending the reply resets a stream that is still open, and curl then drops the
		// text that it has not yet shown. So the client gets time to end its side first.
		_, _ = io.CopyN(io.Discard, x.in.Body, 1) // The first read may send a 100 Continue, which cannot follow the answer.
		a.header.Set("Content-Length", strconv.Itoa(len(a.body)))
		defer func() {
			_ = control.Flush()
			_, _ = io.Copy(io.Discard, x.in.Body)
		}()
	}
	a.write(x.w)
}
