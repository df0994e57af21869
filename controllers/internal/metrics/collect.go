// Package metrics shows the sandboxes and their sidecars to Prometheus, through the operator.
//
// No label holds text that an agent chose: values are names of objects, or constants of cage's own.
package metrics

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/spend"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/identity"
)

const (
	// budget lets a scrape end within Prometheus's default 10 seconds, however many sidecars are silent.
	budget = 8 * time.Second
	// atOnce is how many status ports one scrape asks at a time.
	atOnce = 32
)

type Target struct {
	Sandbox    *v1alpha1.AgentSandbox
	Containers []corev1.ContainerStatus
	// Address is that of its status port, or "" while it has none.
	Address  string
	Identity identity.Identity
}

// Collector is a prometheus.Collector that asks the sidecars at each scrape.
type Collector struct {
	Targets func(context.Context) ([]Target, error)
	Fetch   func(ctx context.Context, address string, id identity.Identity) (report.Report, error)
}

// Describe sends nothing, which makes this an unchecked collector.
func (Collector) Describe(chan<- *prometheus.Desc) {}

func (c Collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), budget)
	defer cancel()
	targets, err := c.Targets(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	phases := map[v1alpha1.Phase]float64{v1alpha1.PhaseStarting: 0, v1alpha1.PhaseReady: 0, v1alpha1.PhaseSuspended: 0, v1alpha1.PhaseFailed: 0}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, t := range targets {
		if phase := t.Sandbox.Status.Phase; phase != "" {
			phases[phase]++
		}
		group.Go(func() error {
			s := series{out, prometheus.Labels{"namespace": t.Sandbox.Namespace, "sandbox": t.Sandbox.Name}}
			s.sandbox(t, t.Address != "" && s.sidecars(c.Fetch(ctx, t.Address, t.Identity)))
			return nil
		})
	}
	_ = group.Wait() // None fails.
	for phase, n := range phases {
		series{out, prometheus.Labels{"phase": string(phase)}}.send("cage_sandboxes", "Sandboxes in each phase.", n)
	}
}

// series sends metrics that share some labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) with(name, value string) series {
	s.labels = maps.Clone(s.labels)
	s.labels[name] = value
	return s
}

// send takes a name that ends in _total for a counter's.
func (s series) send(name, help string, value float64) {
	kind, desc := prometheus.GaugeValue, prometheus.NewDesc(name, help, nil, s.labels)
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

var one = map[bool]float64{true: 1}

func (s series) sandbox(t Target, answered bool) {
	status := t.Sandbox.Status
	s.send("cage_sandbox_ready", "1 while the sandbox can be attached.", one[status.Phase == v1alpha1.PhaseReady])
	if status.Phase != v1alpha1.PhaseSuspended {
		s.send("cage_egress_up", "1 if the egress answered this scrape.", one[answered])
	}
	for _, c := range t.Containers {
		s.with("container", c.Name).send("cage_sandbox_restarts_total", "Restarts of a container in the sandbox's pod.", float64(c.RestartCount))
	}
	s.usage(t.Sandbox)
	for _, short := range status.Shortages {
		s.with("container", short.Container).with("resource", string(short.Resource)).
			send("cage_sandbox_shortage_timestamp_seconds", "When a container last ran out of a resource.", float64(short.Since.Unix()))
	}
}

// usage names only the models that have a price: an agent can ask for any.
func (s series) usage(sb *v1alpha1.AgentSandbox) {
	prices := spend.Prices(sb.Spec.Prices)
	var uses []spend.Use
	for _, u := range sb.Status.Usage.Total {
		if _, known := prices.Of(u.Model); !known || strings.HasSuffix(u.Model, "("+spend.Local+")") {
			u.Model = spend.Other
		}
		uses = spend.Merge(uses, []spend.Use{u})
	}
	for _, u := range uses {
		s := s.with("model", u.Model)
		for kind, n := range map[string]int64{"input": u.Input, "output": u.Output, "cache_read": u.CacheRead, "cache_write": u.CacheWrite} {
			s.with("kind", kind).send("cage_model_tokens_total", "Tokens that model calls have used.", float64(n))
		}
		s.send("cage_model_estimated_calls_total", "Model calls whose tokens are an upper bound.", float64(u.Estimated))
		if sum := prices.Sum(u); sum.Unpriced == nil {
			s.send("cage_model_cost_dollars", "What those tokens cost, at today's prices.", sum.Dollars)
		}
	}
}

// sidecars reports whether there is a report to send.
func (s series) sidecars(r report.Report, err error) bool {
	if err != nil {
		return false
	}
	s.send("cage_egress_policy_ok", "1 while the egress's policy is good.", one[r.Egress.PolicyError == ""])
	s.send("cage_dispatcher_up", "1 while the dispatcher answers.", one[r.Dispatcher != nil])
	if d := r.Dispatcher; d != nil {
		s.send("cage_dispatcher_policy_ok", "1 while the dispatcher's policy is good.", one[d.PolicyError == ""])
		s.send("cage_dispatcher_refusals_total", "Refusals by the dispatcher.", float64(d.Refusals))
	}
	if a := r.Allowance; a != nil {
		s.send("cage_egress_allowance_spent_bytes", "What reads of unlisted hosts have sent.", float64(a.Spent))
		s.send("cage_egress_allowance_limit_bytes", "What reads of unlisted hosts may send.", float64(a.Limit))
	}
	if c := r.Counters; c != nil {
		for _, d := range c.Decisions {
			s.with("rule", d.Rule).with("verdict", d.Verdict).send("cage_egress_decisions_total", "Audit lines that the egress wrote.", float64(d.Count))
		}
		s.send("cage_egress_handed_over_total", "Requests handed to the dispatcher.", float64(c.HandedOver))
		s.send("cage_egress_failures_total", "Requests and connections whose origin failed.", float64(c.Failures))
		s.send("cage_egress_connections", "Open connections from the agent.", float64(c.Connections))
		s.send("cage_egress_goroutines", "Goroutines in the egress.", float64(c.Goroutines))
		s.send("cage_egress_memory_bytes", "Memory that the egress's runtime holds.", float64(c.MemoryBytes))
	}
	return true
}
