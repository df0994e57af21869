package proxy

import (
	"cmp"
	"errors"
	"fmt"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/canary"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/dial"
	"cage.dev/cage/egress/internal/rules"
)

// maxQuoted bounds the agent's own text in a refusal.
const maxQuoted = 300

// denial is a refusal that has not been worded yet.
type denial struct {
	rule rules.Rule
	// detail goes in the audit line and in the reason. It never holds a secret.
	detail string
	// findings are what an exception would name, and needs is the allow rule that would lift the refusal.
	findings []audit.Finding
	needs    *audit.Need
	// cause is why the dialer refused.
	cause error
	// enough is an allowance under which the read would pass.
	enough int64
}

func (d *denial) Error() string {
	return fmt.Sprintf("cage: refused (rule %s): %s", d.rule, d.detail)
}

func denied(d rules.Decision) *denial {
	if d.Rule == rules.PrivateAddress {
		return &denial{rule: d.Rule, cause: dial.ErrPrivate}
	}
	return &denial{rule: d.Rule, detail: d.Name}
}

// words returns the refusal that the agent reads.
func (d *denial) words(about subject, branch string) *refusal.Error {
	why, hint := d.reason(about, cmp.Or(branch, "BRANCH"))
	return &refusal.Error{
		Rule: string(d.rule),
		What: fmt.Sprintf("%s %q", plain.Clip(about.action, maxQuoted), plain.Clip(about.host+about.path, maxQuoted)),
		Why:  why,
		Hint: hint,

		Asked: d.line(about).Requests(),
	}
}

func (d *denial) line(about subject) audit.Record {
	return audit.Record{
		Verdict: audit.Refused, Rule: string(d.rule), Detail: d.detail, Host: about.to.Host, Port: about.to.Port, Needs: d.needs, Findings: d.findings,
		Probe: about.to.Port == canary.Port || policy.Denies(report.InsideHost, about.to.Host),
	}
}

func (d *denial) reason(about subject, branch string) (why, hint string) {
	const deliberate = "; this block is deliberate, and trying again will not help"
	const doWithout = "do without it, or tell the user why the task needs it"
	command := func(args ...string) string { return plain.Command(append([]string{"cage"}, args...)...) }
	ask := doWithout
	if args := (audit.Record{Host: about.to.Host, Port: about.to.Port, Needs: d.needs}).AllowCommand(branch); args != nil {
		ask = "if the task needs it, the user can run: " + command(args...)
	}
	switch d.rule {
	case rules.DenyRule:
		return fmt.Sprintf("the sandbox's deny rule %q covers it", d.detail) + deliberate, doWithout
	case rules.Blocklist:
		return d.detail + " is on the list of paste, file-drop, request-bin, tunnel and DNS-over-HTTPS sites" + deliberate,
			"keep the data in the workspace, or share it through the pull request"
	case rules.NotAllowed:
		return "this sandbox reaches only what its allow rules cover" + deliberate, ask
	case rules.WriteRefused:
		return "this sandbox reads from any public host, and sends only to what its allow rules cover" + deliberate, ask
	case rules.Allowance:
		if d.enough > 0 {
			ask = "for more reads of any host, the user can run `" + command("allow", branch, "--allowance", fmt.Sprint((d.enough+1023)>>10, "Ki")) + "`; or, " + ask
		}
		return "what reads of unlisted hosts send has an allowance: " + d.detail + deliberate, ask
	case rules.ReadSize:
		return "it reads an unlisted host, and " + d.detail + " in its address, headers and body" + deliberate, "send a shorter request; or, " + ask
	case rules.ForgeMCP:
		return "GitHub's MCP server and agents could push and merge, round the sandbox's rules" + deliberate, "use git and gh"
	case rules.BareIP:
		return "an IP address needs an allow rule" + deliberate, "use the host's name; or, " + ask
	case rules.PrivateAddress:
		if errors.Is(d.cause, dial.ErrUnchecked) {
			ask = "the user can name the intranet's suffixes with --no-proxy, in cage up or cage install; or, " + ask
		}
		if d.detail != "" {
			return d.detail + ", so the company's proxy might find it on the intranet" + deliberate, ask
		}
		return "it is on a private, loopback, link-local or cluster address" + deliberate, ask
	case rules.HostMismatch:
		return "the connection's destination, its TLS server name and its Host header are not the same", "connect by the name that the request is for"
	case rules.GitPush:
		return "this sandbox pushes only to its own branch of its own repository" + deliberate, "push to origin"
	case rules.ImagePush:
		return "a sandbox with a container engine changes no registry" + deliberate, "push the Dockerfile, and let CI publish the image"
	case rules.RawTCP:
		return "it is not HTTP, so it cannot be scanned" + deliberate, "use https; or, " + ask
	case rules.Upgrade:
		return d.detail, "send ordinary HTTP requests"
	case rules.GRPC:
		return "gRPC cannot be scanned" + deliberate, "use the service's REST API; or, " + ask
	case rules.Busy:
		return "the sandbox has too much under way: " + d.detail, "try again with fewer requests at once"
	case rules.BadPolicy:
		return "the sandbox's policy cannot be read, so everything is refused", "tell the user: the sandbox's status gives the cause"
	case rules.AuditFailed:
		return "it could not be written to the audit log", "try again, and tell the user if it goes on"
	case rules.SecretFound:
		return "it holds a secret: " + d.detail,
			"leave the secret out; if it is not one, the user can run: " + command(append([]string{"allow-secret", branch}, fingerprints(d.findings)...)...)
	case rules.TooLarge:
		return "it is too large to scan: " + d.detail, "send less at a time"
	case rules.Unscannable:
		return "it cannot be scanned: " + d.detail, "send it uncompressed, or with gzip, deflate, zstd or br"
	case rules.ForeignKey:
		return "this host takes only the credential that the user gave the sandbox, and the request carries another key",
			"use the placeholder from the environment; if it is missing or stale, the user can run: cage auth set"
	case rules.CredentialScope:
		return fmt.Sprintf("the credential %q does not cover this method and path, or the request is not https", d.detail), doWithout
	case rules.CredentialExpired:
		return fmt.Sprintf("the credential %q has expired, or was replaced", d.detail), "the user can run: cage auth set " + d.detail
	case rules.Budget:
		return d.detail + deliberate, "stop here; the user can run `" + command("allow", branch, "--budget", "AMOUNT") + "`, or add a missing price to the sandbox's prices"
	case rules.Unmetered:
		return "a model API takes only calls whose reply says what they used" + deliberate, "make an ordinary call, and no batch or background one"
	case rules.Login:
		return "a login would leave a real token in the sandbox" + deliberate, "use the placeholder from the environment; the user can run: cage auth set"
	case rules.MCPTool:
		return d.detail + deliberate, doWithout
	case rules.ProviderFetch:
		return "it asks the model's provider to " + d.detail + ", which would go round the sandbox's host rules",
			"turn that tool off, and fetch from inside the sandbox instead"
	default:
		return d.detail, "send a well-formed HTTP request to a host name"
	}
}
