package reconciler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
)

func asking(verdict approval.State, enforced metav1.ConditionStatus, requests ...audit.Request) observation {
	return observation{
		pod: &corev1.Pod{}, enforced: metav1.Condition{Status: enforced}, verdict: func(approval.Grant) approval.State { return verdict },
		report: &report.Report{Egress: report.Sidecar{Requests: requests}, Dispatcher: &report.Dispatcher{}},
	}
}

func TestARequestsLife(t *testing.T) {
	at := func(second int64) audit.Request {
		return audit.Request{Grant: approval.Grant{Host: "chosen-by-the-agent.example.com"}, Last: time.Unix(second, 1234)}
	}
	var sb v1alpha1.AgentSandbox
	for _, step := range []struct {
		name string
		seen observation
		want approval.State
		news int
	}{
		{"refused", asking(approval.Pending, "True", at(1)), approval.Pending, 1},
		{"refused again", asking(approval.Pending, "True", at(2)), approval.Pending, 0},
		{"a new pod knows nothing", asking(approval.Pending, "True"), approval.Pending, 0},
		{"allowed, and not in force", asking(approval.Allowed, "False", at(2)), approval.Pending, 0},
		{"in force", asking(approval.Allowed, "True", at(2)), approval.Allowed, 0},
		{"the approval has ended", asking(approval.Pending, "True", at(2)), approval.Expired, 0},
		{"refused anew", asking(approval.Pending, "True", at(3)), approval.Pending, 1},
		{"denied, and refused anew", asking(approval.Denied, "True", at(4)), approval.Denied, 0},
	} {
		before := sb.DeepCopy()
		step.seen.writeRequests(&sb)
		calls := sb.NewCalls(before)
		if len(sb.Status.Requests) != 1 || sb.Status.Requests[0].State != step.want || len(calls) != step.news {
			t.Errorf("%s: %+v, with the calls %v", step.name, sb.Status.Requests, calls)
		}
		if len(calls) > 0 && strings.Contains(calls[0].Text, "chosen") {
			t.Errorf("the call has the agent's words: %s", calls[0].Text)
		}
	}
}

func TestRequestsAreBoundedAndSettle(t *testing.T) {
	var many []audit.Request
	for i := range 3 * approval.MaxRequests {
		many = append(many, audit.Request{Grant: approval.Grant{Host: fmt.Sprint(i, ".example.com")}, Last: time.Unix(int64(i), 0)})
	}
	var sb v1alpha1.AgentSandbox
	seen := asking(approval.Pending, "True", many...)
	seen.writeRequests(&sb)
	before := sb.DeepCopy()
	seen.writeRequests(&sb)
	if got := sb.Status.Requests; len(got) != approval.MaxRequests || got[0].Grant.Host != "40.example.com" || len(sb.NewCalls(before)) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyTheEgressSaysThatAnAgentIsLimited(t *testing.T) {
	limit := &report.ModelTrouble{State: report.AgentRateLimited, Until: time.Now().Add(time.Hour)}
	var sb v1alpha1.AgentSandbox
	for _, step := range []struct {
		facts   report.Facts
		trouble *report.ModelTrouble
		want    report.AgentState
	}{
		{report.Facts{State: report.AgentOutOfCredit, Words: "\x1b[2J" + strings.Repeat("a", 1e4)}, nil, report.AgentIdle},
		{report.Facts{State: report.AgentWorking, Turn: "a"}, limit, report.AgentRateLimited},
		{report.Facts{State: report.AgentWorking, Turn: "a"}, nil, report.AgentWorking},
		{report.Facts{State: report.AgentFailed, Turn: "a", Over: true}, limit, report.AgentRateLimited},
		{report.Facts{State: report.AgentFailed, Turn: "a", Over: true}, nil, report.AgentRateLimited},
		{report.Facts{State: report.AgentFailed, Turn: "b", Over: true}, nil, report.AgentFailed},
	} {
		observation{report: &report.Report{Facts: &step.facts, Model: step.trouble, Dispatcher: &report.Dispatcher{}}}.writeAgent(&sb)
		if got := sb.Status.Agent; got.State != step.want || (got.Until != nil) != (step.want == report.AgentRateLimited) ||
			len(got.Words) > report.MaxWords || strings.Contains(got.Words, "\x1b") {
			t.Errorf("%+v with %v: got %+v", step.facts.State, step.trouble, got)
		}
	}
}
