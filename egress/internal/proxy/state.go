package proxy

import (
	"crypto/tls"
	"fmt"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/dial"
	"cage.dev/cage/egress/internal/echo"
	"cage.dev/cage/egress/internal/leaf"
	"cage.dev/cage/egress/internal/modelapi"
	"cage.dev/cage/egress/scan"
)

// redacted stands in a message for text that holds a secret.
const redacted = "[redacted]"

// state is one policy and all that is built from it. It never changes, so a request sees one policy.
type state struct {
	policy *policy.Egress
	digest string
	// broken says why the latest document was rejected. The other fields are then
	// the last good policy's, and serve only to refuse and to report.
	broken error

	issuer  *leaf.Issuer
	dialer  *dial.Dialer
	scanner *scan.Scanner
	// censor knows no waivers: a secret that may leave still stays out of the log.
	censor *scan.Scanner
	masker *echo.Masker
	// conversations remember what scanner has found clean, and so end with it.
	conversations *modelapi.Conversations
}

func newState(options Options, document []byte) (*state, error) {
	p, err := policy.DecodeEgress(document)
	if err != nil {
		return nil, err
	}
	st := &state{policy: &p, digest: policy.Digest(document), conversations: new(modelapi.Conversations)}
	if st.issuer, err = leaf.NewIssuer(p.CA, options.Now); err != nil {
		return nil, err
	}
	if st.dialer, err = dial.New(options.Network, p.Uplink, options.Now); err != nil {
		return nil, fmt.Errorf("apply the uplink settings: %w", err)
	}
	search := scan.Options{Secrets: p.Secrets}
	var values []string
	for _, c := range p.Credentials {
		search.Exact = append(search.Exact, scan.Exact{Name: c.Name, Value: c.Value})
		if values = append(values, c.Value); c.AWS != nil && c.AWS.SessionToken != "" { // It goes out as it is, and AWS repeats it in errors.
			values = append(values, c.AWS.SessionToken)
		}
	}
	st.masker = echo.New(values...)
	st.scanner, err = scan.New(search)
	if st.censor = st.scanner; err == nil && len(p.Secrets.Waivers) > 0 {
		search.Secrets.Waivers = nil
		st.censor, err = scan.New(search)
	}
	if err != nil {
		return nil, fmt.Errorf("build the scanner: %w", err)
	}
	return st, nil
}

// safe returns text if it may appear in a message or the log.
func (st *state) safe(text string) string {
	if len(st.censor.Bytes([]byte(text))) > 0 {
		return redacted
	}
	return text
}

// Apply puts a policy document in force, and ends the open connections that it
// refuses. If the document is bad, or readErr is set, everything is refused
// until a good one comes, and Apply returns why. Calls must not overlap.
func (s *Server) Apply(document []byte, readErr error) error {
	old := s.state.Load()
	next, err := old, readErr
	if err == nil && (old.broken != nil || old.digest != policy.Digest(document)) {
		next, err = newState(s.options, document)
	}
	if err != nil {
		broken := *old
		broken.digest, broken.broken = policy.Digest(document), err
		next = &broken
	}
	s.state.Store(next)
	s.review()
	old.dialer.CloseIdle()
	return err
}

// Report returns the egress's part of the status report.
func (s *Server) Report() report.Sidecar {
	st := s.state.Load()
	part := report.Sidecar{PolicyDigest: st.digest, Refusals: s.log.Refusals(), Shortages: s.listShortages(), Requests: s.log.Requests()}
	if st.broken != nil {
		part.PolicyError = st.masker.String(st.broken.Error())
	}
	return part
}

// StatusToken returns what the operator must show on the status port.
func (s *Server) StatusToken() string {
	return s.state.Load().policy.StatusToken
}

func (s *Server) StatusCertificate() (*tls.Certificate, error) {
	return s.state.Load().issuer.For(report.ServerName)
}
