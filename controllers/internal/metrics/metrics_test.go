package metrics

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/identity"
)

func TestASilentOrOlderPodHidesNoOther(t *testing.T) {
	answers := map[string]report.Report{
		"new": {
			Dispatcher: &report.Dispatcher{Sidecar: report.Sidecar{Refusals: 4}}, Allowance: &report.Allowance{Spent: 5, Limit: 7},
			Counters: &report.Counters{Decisions: []report.Decisions{{Rule: "network.blocklist", Verdict: "refused", Count: 2}}, Connections: 3},
		},
		"old": {Egress: report.Sidecar{PolicyError: "unknown field"}},
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector{
		Targets: func(context.Context) (targets []Target, _ error) {
			for _, name := range []string{"new", "old", "silent"} {
				sb := &v1alpha1.AgentSandbox{Status: v1alpha1.AgentSandboxStatus{Phase: v1alpha1.PhaseReady}}
				sb.Namespace, sb.Name = "n", name
				targets = append(targets, Target{Sandbox: sb, Address: name})
			}
			return targets, nil
		},
		Fetch: func(_ context.Context, address string, _ identity.Identity) (report.Report, error) {
			if r, ok := answers[address]; ok {
				return r, nil
			}
			return report.Report{}, errors.New("timeout")
		},
	})
	families, err := registry.Gather()
	var text strings.Builder
	for _, family := range families {
		_, writeErr := expfmt.MetricFamilyToText(&text, family)
		err = errors.Join(err, writeErr)
	}
	if err != nil {
		t.Fatal(err)
	}
	got := slices.DeleteFunc(slices.Collect(strings.Lines(text.String())), func(line string) bool {
		return line[0] == '#' || regexp.MustCompile(`_(ready|failures_total|goroutines|handed_over_total|memory_bytes)\{`).MatchString(line)
	})
	const want = `cage_dispatcher_policy_ok{namespace="n",sandbox="new"} 1
cage_dispatcher_refusals_total{namespace="n",sandbox="new"} 4
cage_dispatcher_up{namespace="n",sandbox="new"} 1
cage_dispatcher_up{namespace="n",sandbox="old"} 0
cage_egress_allowance_limit_bytes{namespace="n",sandbox="new"} 7
cage_egress_allowance_spent_bytes{namespace="n",sandbox="new"} 5
cage_egress_connections{namespace="n",sandbox="new"} 3
cage_egress_decisions_total{namespace="n",rule="network.blocklist",sandbox="new",verdict="refused"} 2
cage_egress_policy_ok{namespace="n",sandbox="new"} 1
cage_egress_policy_ok{namespace="n",sandbox="old"} 0
cage_egress_up{namespace="n",sandbox="new"} 1
cage_egress_up{namespace="n",sandbox="old"} 1
cage_egress_up{namespace="n",sandbox="silent"} 0
cage_sandboxes{phase="Failed"} 0
cage_sandboxes{phase="Ready"} 3
cage_sandboxes{phase="Starting"} 0
cage_sandboxes{phase="Suspended"} 0
`
	if diff := cmp.Diff(want, strings.Join(got, "")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheCertificateIsReplacedNearItsEnd(t *testing.T) {
	now := time.Now()
	c := certificate{now: func() time.Time { return now }}
	first, err := c.get(nil)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := c.get(nil); again != first {
		t.Error("a new certificate was replaced")
	}
	now = first.Leaf.NotAfter.Add(-renewal / 2)
	if later, err := c.get(nil); err != nil || later == first {
		t.Errorf("it was kept: %v", err)
	}
}
