package status

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
)

// serveMetrics writes Prometheus's text format. Every label is a constant of cage's own.
func (h handler) serveMetrics(w http.ResponseWriter, r *http.Request) {
	state, counters := h.report(r.Context()), h.egress.Counters()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")

	var decisions []string
	for outcome, n := range counters.Decisions {
		decisions = append(decisions, fmt.Sprintf("cage_egress_decisions_total{rule=%q,verdict=%q} %d", outcome.Rule, outcome.Verdict, n))
	}
	slices.Sort(decisions)
	describe(w, "cage_egress_decisions_total", "counter", "Audit lines that the egress wrote.")
	for _, line := range decisions {
		fmt.Fprintln(w, line)
	}

	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	metric(w, "cage_egress_handed_over_total", "counter", "Requests handed to the dispatcher.", counters.HandedOver)
	metric(w, "cage_egress_failures_total", "counter", "Requests and connections whose origin failed.", counters.Failures)
	metric(w, "cage_egress_connections", "gauge", "Open connections from the agent.", int64(counters.Connections))
	metric(w, "cage_egress_goroutines", "gauge", "Goroutines in the egress.", int64(runtime.NumGoroutine()))
	metric(w, "cage_egress_memory_bytes", "gauge", "Memory that the egress's runtime holds.", int64(memory.Sys-memory.HeapReleased))
	metric(w, "cage_egress_policy_ok", "gauge", "1 while the egress's policy is good.", one(state.Egress.PolicyError == ""))
	if a := state.Allowance; a != nil {
		metric(w, "cage_egress_allowance_spent_bytes", "gauge", "What reads of unlisted hosts have carried out.", a.Spent)
		metric(w, "cage_egress_allowance_limit_bytes", "gauge", "What reads of unlisted hosts may carry out.", a.Limit)
	}
	metric(w, "cage_dispatcher_up", "gauge", "1 while the dispatcher answers.", one(state.Dispatcher != nil))
	if state.Dispatcher != nil {
		metric(w, "cage_dispatcher_policy_ok", "gauge", "1 while the dispatcher's policy is good.", one(state.Dispatcher.PolicyError == ""))
		metric(w, "cage_dispatcher_refusals_total", "counter", "Refusals by the dispatcher.", state.Dispatcher.Refusals)
	}
}

func describe(w io.Writer, name, kind, help string) {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
}

func metric(w io.Writer, name, kind, help string, value int64) {
	describe(w, name, kind, help)
	fmt.Fprintf(w, "%s %d\n", name, value)
}

func one(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
