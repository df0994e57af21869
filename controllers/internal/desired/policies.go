package desired

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/identity"
)

// Stored is what the cluster holds for a sandbox beside its spec.
type Stored struct {
	Identity    identity.Identity
	Credentials []credential.Credential
	// Unreadable are the Secrets that are labelled as credentials, and are none.
	Unreadable []credential.Unreadable
	// Waivers and Approvals apply to every sandbox of the repository.
	Waivers   []string
	Approvals []v1alpha1.Approval
	// Minted is the token that was minted from the AppKey.
	Minted string
	// PodEnding says that the pod has been deleted, and is not gone yet. It may still read a new session.
	PodEnding bool
	// Now decides which approvals have ended.
	Now time.Time
}

// Policies are the documents that a sandbox's three containers read.
type Policies struct {
	Egress     policy.Egress
	Dispatcher policy.Dispatcher
	Session    session.Session
	// Settings are the agent's, and lie beside the session.
	Settings []profile.File
	// Fault says what in the spec cannot be honoured. The documents are safe all the
	// same: a faulty grant is left out, and a faulty restriction closes the sandbox.
	Fault error
	// Credential names the Secret that the git token comes from.
	Credential string
	// LeftOut names the grants that go past the minimum policy. The sandbox runs without them.
	LeftOut error
}

// Policies compiles the spec and the approvals, and holds them to the minimum policy.
func (s Sandbox) Policies(stored Stored) Policies {
	with := s.withApprovals(stored)
	p := with.compile(stored)
	p.Egress.ValidUntil, p.Dispatcher.ValidUntil, p.Dispatcher.ForcePushOver = with.validUntil, with.validUntil, with.forcePushOver
	p.Session.Requests = s.requests(stored)
	p.Session.Held = stored.PodEnding || s.Object.Spec.Suspended || s.Object.Asleep() || (s.Object.Stopped() && len(s.Object.Spec.Leases) > 0)
	closeIfOversized(&p)
	with.holdToFloor(&p, with.leftOut)
	p.Session.Rules = append(with.inWords(p), s.servicesInWords()...)
	return p
}

func (s Sandbox) compile(stored Stored) Policies {
	spec := s.Object.Spec
	header := policy.Header{Version: policy.Version, Sandbox: s.Object.Name}
	token := s.forgeToken(stored)
	p := Policies{
		Egress: policy.Egress{
			Header: header, Mode: policy.Mode(spec.Network.Mode),
			Blocklist: policy.DefaultBlocklist(), ForgeHosts: policy.ForgeHosts(s.Repo),
			Engine: spec.Engine, Budget: spec.Budget, Uplink: s.Settings.Uplink, CA: stored.Identity.CA, StatusToken: stored.Identity.StatusToken,
		},
		Dispatcher: policy.Dispatcher{
			Header: header, Repo: s.Repo, Branch: string(spec.Branch), Base: string(spec.Base),
			Token: token.Value, Username: token.Username, App: token.App, API: token.API,
			Push: spec.Git.Push != nil && *spec.Git.Push, ForcePush: policy.ForcePush(spec.Git.ForcePush),
			WriteIssues: spec.Forge.WriteIssues, BotCommands: spec.Forge.BotCommands, IgnoredRules: spec.Forge.IgnoredRules, Uplink: s.Settings.Uplink,
		},
		Session: session.Session{
			Version: session.Version, Repo: s.Repo, Branch: string(spec.Branch), Base: string(spec.Base),
			API: token.API, CACert: stored.Identity.CA.Cert,
		},
		Credential: token.SecretName(),
	}
	p.Egress.Prices = spec.Prices
	if allowance := spec.Network.ReadAllowance; allowance != nil {
		p.Egress.ReadAllowance = allowance.Value()
	}
	if faults := s.restrict(&p, stored.Waivers); len(faults) > 0 {
		p.Egress.Mode, p.Dispatcher.Push, p.Dispatcher.WriteIssues = policy.Allowlist, false, false
		p.Fault = fmt.Errorf("%w; until that is fixed the sandbox can only read its repository", joinFaults(faults))
		return p
	}
	held, missing := s.swappable(stored)
	p.Fault = joinFaults(slices.Concat(s.checkEngine(), s.grantAgent(&p, held), s.setUp(&p), s.grantHosts(&p), missing, s.grantReads(&p, token), s.grantUpstream(&p, token)))
	s.grantCredentials(&p, held)
	p.Session.Env = append(p.Session.Env, hostEnv(p.Dispatcher.Host())...)
	s.giveTask(&p)
	return p
}

// restrict adds the parts of the spec that take something away.
func (s Sandbox) restrict(p *Policies, repoWaivers []string) (faults []error) {
	spec := s.Object.Spec
	for _, rule := range spec.Network.Deny {
		compiled, err := rule.Compile()
		if err != nil {
			faults = append(faults, fmt.Errorf("network.deny[%s]: %w", rule.Name, err))
			continue
		}
		p.Egress.Deny = append(p.Egress.Deny, compiled)
	}

	secrets := policy.Secrets{Waivers: slices.Clone(repoWaivers)}
	for _, w := range spec.Secrets.Waivers {
		secrets.Waivers = append(secrets.Waivers, w.Fingerprint)
	}
	for _, pattern := range spec.Secrets.Patterns {
		if err := pattern.Check(); err != nil {
			faults = append(faults, fmt.Errorf("secrets.patterns[%s]: %w", pattern.Name, err))
			continue
		}
		secrets.Patterns = append(secrets.Patterns, policy.Pattern(pattern))
	}
	p.Egress.Secrets, p.Dispatcher.Secrets = secrets, secrets

	return append(faults, s.protect(&p.Dispatcher)...)
}

// grantAgent tells cage-agent how to run the agent, and allows the hosts that it needs.
func (s Sandbox) grantAgent(p *Policies, held []credential.Credential) (faults []error) {
	if s.Profile == nil {
		return nil
	}
	if err := s.Profile.Check(); err != nil {
		return []error{fmt.Errorf("agent.profile: %w", err)}
	}
	made, settings := s.Profile.With(s.choices(held, p.Egress))
	p.Settings = settings
	p.Session.Agent, p.Session.Profile, p.Session.Env = string(s.Object.Spec.Agent.Name), made, slices.Clone(made.Env)
	if !slices.ContainsFunc(held, func(c credential.Credential) bool { return c.Serves(s.Profile) && c.Swaps() != nil }) {
		p.Session.MissingKey = cmp.Or(s.Object.Spec.Agent.Provider, s.Profile.Key())
	}
	for _, pattern := range s.Profile.Hosts {
		host, err := policy.CanonicalPattern(pattern)
		if err != nil {
			faults = append(faults, fmt.Errorf("agent.profile.hosts: %w", err))
			continue
		}
		p.Egress.Allow = append(p.Egress.Allow, policy.Rule{Name: "agent", Host: host})
	}
	return faults
}

// setUp tells cage-agent the project's variables, tools and script. The placeholders come later, so none of these hides one.
func (s Sandbox) setUp(p *Policies) []error {
	_, faults := s.services()
	for _, v := range s.Object.Spec.Env {
		if err := v.Check(); err != nil {
			faults = append(faults, fmt.Errorf("env: %w", err))
			continue
		}
		p.Session.Env = append(p.Session.Env, v)
	}
	p.Session.Tools, p.Session.Denied = maps.Clone(s.Object.Spec.Tools), s.Object.Spec.Commands.Deny
	if s.Profile != nil && len(s.Profile.Tools) > 0 {
		p.Session.Tools = maps.Clone(s.Profile.Tools)
		maps.Copy(p.Session.Tools, s.Object.Spec.Tools)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Session.Tools)) {
		if err := v1alpha1.CheckTool(name, p.Session.Tools[name]); err != nil {
			faults = append(faults, fmt.Errorf("tools: %w", err))
			delete(p.Session.Tools, name)
		}
	}
	p.Session.Setup, p.Session.FillsCache = s.Object.Spec.Setup, s.Object.IsCache()
	p.Session.AwaitsFiles = metav1.HasAnnotation(s.Object.ObjectMeta, v1alpha1.AwaitsFilesAnnotation)
	return faults
}

func (s Sandbox) grantHosts(p *Policies) (faults []error) {
	for _, rule := range s.Object.Spec.Network.Allow {
		compiled, err := rule.CompileGrant(s.Repo)
		if err != nil {
			faults = append(faults, fmt.Errorf("network.allow[%s]: %w", rule.Name, err))
			continue
		}
		p.Egress.Allow = append(p.Egress.Allow, compiled)
	}
	return faults
}

// readable lends the sandbox's token only to repositories that the token is granted to.
func (s Sandbox) readable(address string, token credential.Credential) (repo.Repo, error) {
	r, err := repo.Parse(address)
	if err == nil && (r.Host != s.Repo.Host || token.Fit(r) == 0) {
		err = fmt.Errorf("the sandbox's token is not granted to %s", r)
	}
	return r, err
}

func (s Sandbox) grantReads(p *Policies, token credential.Credential) (faults []error) {
	for i, address := range s.Object.Spec.Git.ReadRepos {
		r, err := s.readable(address, token)
		if err != nil {
			faults = append(faults, fmt.Errorf("git.readRepos[%d]: %w", i, err))
			continue
		}
		p.Dispatcher.ReadRepos = append(p.Dispatcher.ReadRepos, r)
	}
	return faults
}

// joinFaults is errors.Join on one line, as a condition's message should be.
func joinFaults(faults []error) error {
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.ReplaceAll(errors.Join(faults...).Error(), "\n", "; "))
}
