package proxy

import (
	"maps"
	"sync"
	"sync/atomic"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/egress/internal/rules"
)

// Outcome is a kind of audit line.
type Outcome struct {
	Verdict audit.Verdict
	Rule    rules.Rule
}

// Counters are the Server's figures since it started.
type Counters struct {
	Decisions map[Outcome]int64
	// HandedOver counts requests to the dispatcher, and Failures the 502s.
	HandedOver, Failures int64
	// Connections is how many of the agent's are open now.
	Connections int
}

type tally struct {
	handedOver, failures atomic.Int64

	mu        sync.Mutex
	decisions map[Outcome]int64
}

// Counters returns the current figures.
func (s *Server) Counters() Counters {
	s.tally.mu.Lock()
	defer s.tally.mu.Unlock()
	return Counters{
		Decisions:  maps.Clone(s.tally.decisions),
		HandedOver: s.tally.handedOver.Load(), Failures: s.tally.failures.Load(),
		Connections: len(s.connections),
	}
}

// subject is what a decision was about, in words that hold no secret.
type subject struct {
	action, host, path string
	// to is zero where the host is not known, or may hold a secret.
	to rules.Endpoint
	// hidden says that some of it may hold a secret, so that no rule can be suggested.
	hidden bool
}

// record completes and writes one audit line. What it cannot record must not go out.
func (s *Server) record(about subject, line audit.Record) error {
	s.tally.mu.Lock()
	if s.tally.decisions == nil {
		s.tally.decisions = map[Outcome]int64{}
	}
	s.tally.decisions[Outcome{line.Verdict, rules.Rule(line.Rule)}]++
	s.tally.mu.Unlock()
	line.Action, line.Target, line.Host, line.Port = about.action, about.host+about.path, about.to.Host, about.to.Port
	if s.log.Write(line) != nil {
		return &denial{rule: rules.AuditFailed}
	}
	return nil
}

func (s *Server) recordDenial(about subject, d *denial) {
	// It is refused either way.
	_ = s.record(about, audit.Record{Verdict: audit.Refused, Rule: string(d.rule), Detail: d.detail, Needs: d.needs, Findings: d.findings})
}
