package v1alpha1_test

import (
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/api/waiver"
	"cage.dev/cage/internal/goldentest"
)

func TestReleasedDocumentsOpenWhole(t *testing.T) {
	goldentest.OpensWhole[v1alpha1.AgentSandboxSpec](t, "sandbox-spec")
	goldentest.OpensWhole[v1alpha1.AgentSandboxStatus](t, "sandbox-status")
	goldentest.OpensWhole[audit.Record](t, "audit-record")
	goldentest.OpensWhole[credential.Scope](t, "credential-scope")
	goldentest.OpensWhole[policy.Egress](t, "egress-policy")
	goldentest.OpensWhole[policy.Dispatcher](t, "dispatcher-policy")
	goldentest.OpensWhole[report.Report](t, "report")
	goldentest.OpensWhole[session.Run](t, "run")
	goldentest.OpensWhole[session.Session](t, "session")
	goldentest.OpensWhole[settings.Settings](t, "settings")
	goldentest.OpensWhole[waiver.List](t, "waivers")
}
