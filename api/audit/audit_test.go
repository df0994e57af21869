package audit_test

import (
	"bytes"
	"strings"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/audit/audittest"
)

func TestARecordIsOneInertLine(t *testing.T) {
	var out bytes.Buffer
	log := audit.NewLog(audittest.To(&out), "fix", audit.Egress)
	for _, verdict := range []audit.Verdict{audit.Allowed, audit.Refused} {
		if err := log.Write(audit.Record{Action: "GET", Target: "a\n\x1b[2J" + strings.Repeat("x", 9999), Verdict: verdict, Rule: "r"}); err != nil {
			t.Fatal(err)
		}
	}
	lines := bytes.Split(bytes.TrimSpace(out.Bytes()), []byte("\n"))
	r, ok := audit.Parse(lines[len(lines)-1])
	if len(lines) != 2 || !ok || r.Sandbox != "fix" || r.Component != audit.Egress || r.Verdict != audit.Refused || log.Refusals() != 1 {
		t.Errorf("got %d lines, %d refusals, and last %+v", len(lines), log.Refusals(), r)
	}
	if !strings.HasPrefix(r.Target, `a\n\x1b[2Jxx`) || len(r.Target) != 512 {
		t.Errorf("target is %q", r.Target)
	}
	if _, ok := audit.Parse([]byte(`{"level":"INFO","msg":"started"}`)); ok {
		t.Error("a diagnostic was taken for a record")
	}
}
