package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/allowance"
	"cage.dev/cage/egress/internal/rules"
)

func (st *state) readAllowance() int64 {
	return cmp.Or(st.policy.ReadAllowance, policy.DefaultReadAllowance)
}

// Allowance returns the allowance's part of the status report, or nil in a mode that has none.
func (s *Server) Allowance() *report.Allowance {
	st := s.state.Load()
	if st.policy.Mode != policy.RestrictWrites {
		return nil
	}
	return &report.Allowance{Spent: s.meter.Spent(st.readAllowance()), Limit: st.readAllowance()}
}

// charge pays for a read of an unlisted host. It comes before the host's name is resolved, which carries that out.
func (x *exchange) charge() error {
	fetch := x.settled().Git == rules.Fetch
	if fetch && x.body != nil && len(x.header["Content-Encoding"]) > 0 {
		// What is priced is what goes out: a compressed stream has room for more than its content.
		content, err := x.content()
		if err == nil {
			err = x.replaceBody(content, -1)
		}
		if err != nil {
			return err
		}
	}
	if x.mayListRefs() || x.state.policy.Engine && rules.AsksForToken(x.request) {
		x.header.Del("Accept-Encoding")
	}
	read := allowance.Read{
		Method: x.in.Method, Origin: x.origin(), Target: x.request.Path,
		Header: x.header, Trailer: x.in.Trailer, Fetch: fetch,
	}
	if x.in.URL.ForceQuery || x.request.Query != "" {
		read.Target += "?" + x.request.Query
	}
	if x.body != nil {
		read.Body = x.body.Reader()
	}
	limit := x.server.state.Load().readAllowance()
	switch err := x.server.meter.Charge(read, limit); {
	case err == nil:
		x.charged = true
		return nil
	case errors.Is(err, allowance.ErrTooLarge):
		return &denial{rule: rules.ReadSize, detail: err.Error()}
	case errors.Is(err, allowance.ErrSpent):
		spent := x.server.meter.Spent(limit)
		return &denial{
			rule: rules.Allowance, detail: fmt.Sprintf("%d of its %d bytes are spent, and this read needs more than is left", spent, limit),
			enough: 2 * max(limit, spent, allowance.MaxRead),
		}
	default:
		return &denial{rule: rules.Allowance, detail: "the read could not be counted: " + err.Error()}
	}
}

// origin has the host as it was written, since that is what goes out, and the port if only the tunnel gave it.
func (x *exchange) origin() string {
	origin := "http://" + x.in.Host
	if x.request.TLS {
		origin = "https://" + x.in.Host
	}
	if x.request.Port != rules.DefaultPort(x.request.TLS) {
		origin += fmt.Sprint(" ", x.request.Port)
	}
	return origin
}

func (x *exchange) mayListRefs() bool {
	return x.request.Git == rules.Fetch || strings.HasSuffix(x.request.Path, "/info/refs")
}

// learn shows the meter what the reply to a charged read offers, and returns the body to read in place of body.
func (x *exchange) learn(reply *http.Response, body io.Reader) io.Reader {
	if to, err := reply.Location(); err == nil {
		x.server.meter.Redirected(to.Scheme+"://"+to.Host, to.RequestURI())
	}
	if x.mayListRefs() {
		return io.TeeReader(body, x.server.meter.Advertised())
	}
	return body
}
