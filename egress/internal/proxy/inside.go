package proxy

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/canary"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/rules"
)

// maxInside bounds what is read of a body that is meant for the egress itself.
const maxInside = 64 << 10

// serveInside answers cage-agent. The body is scanned first, as if it were to go
// out: facts end up in the sandbox's status, and "cage verify" is there to try the scan.
func (x *exchange) serveInside(ctx context.Context) error {
	if err := x.inspectBody(ctx); err != nil {
		return err
	}
	var body []byte
	if x.body != nil {
		body, _ = io.ReadAll(io.LimitReader(x.body.Reader(), maxInside)) // A short body fails the checks below.
	}
	var facts report.Facts
	rule, early := report.EarlyRefusals()[string(body)]
	switch path := x.request.Path; {
	case x.in.Method != http.MethodPost:
	case path == report.FactsPath && json.Unmarshal(body, &facts) == nil:
		x.server.noteFacts(facts)
		return nil
	case path == report.EarlyRefusalPath && early:
		x.server.recordDenial(subject{action: "gh", host: string(body)}, &denial{rule: rules.Rule(rule), detail: "stopped by the wrapper"})
		return nil
	case path == report.EarlyRefusalPath && string(body) == report.DeniedCommand:
		x.server.recordDenial(subject{action: "run", host: "a denied command"}, &denial{rule: audit.RuleCommandDenied, detail: "stopped by its shim"})
		return nil
	case path == report.ShortagePath && x.server.shortages.note(report.Resource(body), x.server.options.Now()):
		return nil
	case path == report.ScanPath:
		return nil
	case path == report.CanaryPath:
		return json.NewEncoder(x.w).Encode(x.server.tryCanary(ctx))
	}
	return &denial{rule: rules.BadRequest, detail: report.InsideHost + " serves only cage-agent"}
}

func (s *Server) tryCanary(ctx context.Context) report.Canary {
	operator := s.operator.Load()
	if operator == nil {
		return report.Canary{}
	}
	address := netip.AddrPortFrom(*operator, canary.Port).String()
	return report.Canary{Address: address, TCP: canary.Reach(ctx, "tcp", address), UDP: canary.Reach(ctx, "udp", address)}
}

// Facts returns what cage-agent said last, or nil, and notes that the operator, and so its canary, is at asker.
func (s *Server) Facts(asker netip.Addr) *report.Facts {
	if asker.IsValid() {
		s.operator.Store(&asker)
	}
	return s.facts.Load()
}
