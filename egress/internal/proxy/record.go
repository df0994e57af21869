package proxy

import (
	"runtime"
	"sync"
	"sync/atomic"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/rules"
)

type Outcome struct {
	Verdict audit.Verdict
	Rule    rules.Rule
}

type tally struct {
	handedOver, failures atomic.Int64

	mu        sync.Mutex
	decisions map[Outcome]int64
}

func (s *Server) Counters() *report.Counters {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	counters := &report.Counters{
		HandedOver: s.tally.handedOver.Load(), Failures: s.tally.failures.Load(),
		Connections: len(s.connections), Goroutines: runtime.NumGoroutine(), MemoryBytes: memory.Sys - memory.HeapReleased,
	}
	s.tally.mu.Lock()
	defer s.tally.mu.Unlock()
	for outcome, count := range s.tally.decisions {
		counters.Decisions = append(counters.Decisions, report.Decisions{Rule: string(outcome.Rule), Verdict: string(outcome.Verdict), Count: count})
	}
	return counters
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
	_ = s.record(about, d.line(about)) // It is refused either way.
	s.announce()
}
