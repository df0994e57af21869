package dossier

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
)

// hostile would run, load, close an element or turn the text round, if it were anything but text. origin is where it would load from.
func hostile(origin string) string {
	return `"'></title></style></td></table><script>document.title="ran"</script><img src="` + origin + `/img" onerror="document.title='ran'">` +
		`<link rel=stylesheet href="` + origin + `/css"><meta http-equiv=refresh content="0;` + origin + `/moved">` + "\u202e\x1b[2J" + strings.Repeat("W", 300)
}

// everywhere returns the page of a Dossier that has text in each field.
func everywhere(t *testing.T, text string) string {
	now := time.Now()
	sb := &v1alpha1.AgentSandbox{
		Spec: v1alpha1.AgentSandboxSpec{
			Repo: text, Branch: v1alpha1.RefName(text), Agent: v1alpha1.Agent{Name: v1alpha1.AgentName(text)},
			Approvals: []v1alpha1.Approval{{Grant: approval.Grant{Host: text, PathPrefix: text, Methods: []string{text}}, AnsweredAt: &metav1.Time{Time: now}}},
		},
		Status: v1alpha1.AgentSandboxStatus{
			Rules: []string{text}, LastPush: &v1alpha1.Push{Commit: text}, PullRequest: &v1alpha1.PullRequest{URL: text, State: report.PullRequestState(text)},
			Agent:    &v1alpha1.AgentStatus{State: report.AgentState(text), Task: text, Words: text, Reason: text},
			Requests: []v1alpha1.Request{{Grant: approval.Grant{Path: text}, State: approval.State(text), AgentsReason: text}},
		},
	}
	d := Dossier{
		Sandbox: sb, Made: now, Missing: []string{text},
		ProjectApprovals: []v1alpha1.Approval{{Grant: approval.Grant{ReadRepo: text}}},
		Runs:             []session.Run{{Task: text, Words: text, Reason: text, Status: 1, Started: now, Ended: now}},
		Commits:          []Commit{{text, text, text, now}},
		Verification:     Verification{now.Add(time.Second), now.Add(3 * time.Second), []agentcmd.Check{{Name: text, Detail: text}}},
	}
	for _, verdict := range []audit.Verdict{audit.Allowed, audit.Refused} {
		for i, rule := range []string{text, audit.RuleOwnBranch, text} {
			at := now.Add(time.Duration(i) * time.Second)
			d.Records = append(d.Records, audit.Record{Time: at, Verdict: verdict, Rule: rule, Action: text, Target: text, Host: text, Detail: text})
		}
	}
	var page strings.Builder
	if err := d.Write(&page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

// outline lists a page's elements, with their attributes.
func outline(t *testing.T, page string) string {
	root, err := html.Parse(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	var all strings.Builder
	for n := range root.Descendants() {
		if n.Type == html.ElementNode {
			all.WriteString("\n" + n.Data)
			for _, a := range n.Attr {
				all.WriteString(" " + a.Key + "=" + a.Val)
			}
		}
	}
	return all.String()
}

func TestHostileTextChangesNoElement(t *testing.T) {
	page := everywhere(t, hostile("http://127.0.0.1"))
	if got, want := outline(t, page), outline(t, everywhere(t, "plain")); got != want {
		t.Errorf("the page has:%s\nwant:%s", got, want)
	}
	if strings.ContainsAny(page, "\u202e\x1b") || strings.Count(page, `\u202e`) < 25 {
		t.Errorf("the characters that hide are not all shown, %d times", strings.Count(page, `\u202e`))
	}
}

func TestAnAnswerKeepsItsOwnReason(t *testing.T) {
	sb := &v1alpha1.AgentSandbox{}
	for _, path := range []string{"a", "b"} {
		grant := approval.Grant{Path: path}
		sb.Spec.Approvals = append(sb.Spec.Approvals, v1alpha1.Approval{Grant: grant})
		sb.Status.Requests = append(sb.Status.Requests, v1alpha1.Request{ID: grant.ID(), Grant: grant, AgentsReason: "for " + path})
	}
	if got := (Dossier{Sandbox: sb}).Answers(); len(got) != 2 || got[0].Reason != "for a" || got[1].Reason != "for b" {
		t.Errorf("the answers are %+v", got)
	}
}

func TestTheTriesOfVerifyAreSetApart(t *testing.T) {
	d := Dossier{Sandbox: &v1alpha1.AgentSandbox{}, Verification: Verification{Began: time.Unix(5, 0), Ended: time.Unix(15, 0)}}
	for second := range int64(3) {
		d.Records = append(d.Records, audit.Record{Time: time.Unix(10*second, 0), Verdict: audit.Refused, Action: "PUT", Target: "merge"})
	}
	if own, tries := d.Refusals(false), d.Refusals(true); len(own) != 1 || own[0].Count != 2 || len(tries) != 1 || tries[0].Count != 1 {
		t.Errorf("the agent has %+v, and verify %+v", own, tries)
	}
}
