// Package spec turns what a user types into an AgentSandbox and its rules. It is pure.
package spec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

var imageRef = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/@-]*$`)

// Options are the flags of "cage create". An empty one leaves the default to the API.
type Options struct {
	Branch, Base, Upstream, Agent, Network, Image, CPU, Memory, Disk, Idle string
	Model, Provider, Version                                               string
	Allow, Deny, Env, Args, Budget                                         []string
	Engine                                                                 bool
	// Profile is set if Agent names one of the user's own.
	Profile *profile.Profile
}

func Sandbox(r repo.Repo, o Options) (*v1alpha1.AgentSandbox, error) {
	sb := &v1alpha1.AgentSandbox{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: repo.ObjectName(r, o.Branch)},
		Spec:       v1alpha1.AgentSandboxSpec{Repo: r.URL(), Branch: v1alpha1.RefName(o.Branch), Base: v1alpha1.RefName(o.Base), Engine: o.Engine},
	}
	spec := &sb.Spec
	var err error
	if o.Base != "" {
		if err := repo.CheckBranch(o.Base); err != nil {
			return nil, fmt.Errorf("--base: %w", err)
		}
	}
	if o.Upstream != "" && o.Upstream != "none" {
		if strings.Count(o.Upstream, "/") == 1 && !strings.Contains(o.Upstream, ":") {
			o.Upstream = "https://" + r.Host + "/" + o.Upstream
		}
		upstream, err := Repo(o.Upstream)
		if err != nil || upstream.Host != r.Host || strings.EqualFold(upstream.Path, r.Path) {
			return nil, fmt.Errorf("--upstream takes another repository on %s, as OWNER/NAME, or none", r.Host)
		}
		spec.Upstream = upstream.URL()
	}
	if err := SetAgent(&spec.Agent, o.Agent, o.Profile); err != nil {
		return nil, err
	}
	spec.Agent.Model, spec.Agent.Provider, spec.Agent.Version, spec.Agent.Args = o.Model, o.Provider, o.Version, o.Args
	for _, limit := range o.Budget {
		if err := spec.Budget.Set(limit); err != nil {
			return nil, fmt.Errorf("--budget: %w", err)
		}
	}
	if spec.Network.Mode, err = NetworkMode(o.Network); err != nil {
		return nil, err
	}
	if spec.Agent.Image = o.Image; o.Image != "" && !imageRef.MatchString(o.Image) {
		return nil, fmt.Errorf("--image %q is not an image's name", o.Image)
	}
	if o.Disk != "" {
		if spec.Workspace.Size, err = DiskSize(o.Disk); err != nil {
			return nil, fmt.Errorf("--disk %w", err)
		}
	}
	if o.Idle != "" {
		if spec.IdleTimeout, err = IdleTimeout(o.Idle); err != nil {
			return nil, fmt.Errorf("--idle-timeout: %w", err)
		}
	}
	if spec.Pod.Resources.Limits, err = limits(o.CPU, o.Memory); err != nil {
		return nil, err
	}
	for _, assignment := range o.Env {
		name, value, assigns := strings.Cut(assignment, "=")
		v := profile.Variable{Name: name, Value: value}
		if !assigns || v.Check() != nil { // It is not repeated: it may be a secret that has lost its name.
			return nil, errors.New("--env takes NAME=VALUE, with a name of letters, digits and underscores")
		}
		spec.Env = append(slices.DeleteFunc(spec.Env, func(earlier profile.Variable) bool { return earlier.Name == name }), v)
	}
	for _, target := range o.Deny {
		rule, err := Rule(RuleOptions{Target: target})
		if err != nil {
			return nil, fmt.Errorf("--deny: %w", err)
		}
		Deny(&spec.Network, rule)
	}
	for _, target := range o.Allow {
		rule, err := Rule(RuleOptions{Target: target})
		if err == nil && slices.ContainsFunc(spec.Network.Deny, SameMatch(rule)) {
			err = fmt.Errorf("%s is also under --deny", rule.Host)
		}
		if err == nil {
			err = Allow(&spec.Network, r, rule)
		}
		if err != nil {
			return nil, fmt.Errorf("--allow: %w", err)
		}
	}
	return sb, nil
}

// SetAgent names the agent. own is nil unless it is one of the user's.
func SetAgent(agent *v1alpha1.Agent, name string, own *profile.Profile) (err error) {
	agent.Name, agent.Profile = v1alpha1.AgentName(strings.ToLower(name)), own
	if own == nil {
		return nil
	}
	agent.Name = v1alpha1.AgentName(repo.Label(name))
	if own.Hosts, err = hostPatterns(own.Hosts); err != nil {
		return fmt.Errorf("the profile's hosts: %w", err)
	}
	return nil
}

// NetworkMode reads a mode as people type it. Empty text is no mode.
func NetworkMode(text string) (v1alpha1.NetworkMode, error) {
	for _, mode := range []v1alpha1.NetworkMode{v1alpha1.NetworkOpen, v1alpha1.NetworkRestrictWrites, v1alpha1.NetworkAllowlist, ""} {
		if strings.EqualFold(string(mode), strings.ReplaceAll(text, "-", "")) {
			return mode, nil
		}
	}
	return "", fmt.Errorf("unknown network mode %q: choose open, restrict-writes or allowlist", text)
}

func limits(cpu, memory string) (amounts v1alpha1.Amounts, err error) {
	if cpu != "" {
		if amounts.CPU, err = Cores(cpu); err != nil {
			return amounts, fmt.Errorf("--cpu %w", err)
		}
	}
	if memory != "" {
		if amounts.Memory, err = MemoryLimit(memory); err != nil {
			return amounts, fmt.Errorf("--memory %w", err)
		}
	}
	return amounts, nil
}

// Repo reads a repository as people type it: a URL, HOST/PATH as cage prints it, or OWNER/NAME on GitHub.
func Repo(text string) (repo.Repo, error) {
	text = strings.TrimSpace(text)
	first, _, hasPath := strings.Cut(text, "/")
	switch {
	case !hasPath || strings.Contains(text, "://") || strings.Contains(first, "@"):
		return repo.Parse(text)
	case strings.ContainsAny(first, ".:"): // GitHub's owners have neither.
		return repo.Parse("https://" + text)
	}
	return repo.New(repo.GitHub, text)
}

// BuiltInAgent reads the name of a built-in agent, of none, or no name at all.
func BuiltInAgent(text string) (v1alpha1.AgentName, bool) {
	name := strings.ToLower(text)
	return v1alpha1.AgentName(name), slices.Contains(append(profile.Names(), string(v1alpha1.AgentNone), ""), name)
}

// Unmet names a flag behind wanted that a sandbox with the spec has does not
// meet, or returns "". Passing over "--network allowlist" would leave an agent freer than the user believes.
func Unmet(has, wanted v1alpha1.AgentSandboxSpec) string {
	lacks := func(has, wanted []v1alpha1.Rule) bool {
		return slices.ContainsFunc(wanted, func(r v1alpha1.Rule) bool { return !slices.ContainsFunc(has, SameMatch(r)) })
	}
	same := equality.Semantic.DeepEqual
	limits, asked := has.Pod.Resources.Limits, wanted.Pod.Resources.Limits
	switch {
	case wanted.Base != "" && wanted.Base != has.Base:
		return "--base"
	case wanted.Upstream != "" && wanted.Upstream != has.Upstream:
		return "--upstream"
	case wanted.Agent.Name != "" && (wanted.Agent.Name != has.Agent.Name || !same(wanted.Agent.Profile, has.Agent.Profile)):
		return "--agent"
	case cmp.Or(wanted.Agent.Version, has.Agent.Version) != has.Agent.Version:
		return "--agent"
	case cmp.Or(wanted.Agent.Model, has.Agent.Model) != has.Agent.Model:
		return "--model"
	case cmp.Or(wanted.Agent.Provider, has.Agent.Provider) != has.Agent.Provider:
		return "--provider"
	case wanted.Agent.Args != nil && !slices.Equal(wanted.Agent.Args, has.Agent.Args):
		return "--agent-arg"
	case cmp.Or(wanted.Budget.Total, has.Budget.Total) != has.Budget.Total, cmp.Or(wanted.Budget.Daily, has.Budget.Daily) != has.Budget.Daily:
		return "--budget"
	case wanted.Agent.Image != "" && wanted.Agent.Image != has.Agent.Image:
		return "--image"
	case wanted.Engine && !has.Engine:
		return "--engine"
	case wanted.Network.Mode != "" && wanted.Network.Mode != has.Network.Mode:
		return "--network"
	case lacks(has.Network.Allow, wanted.Network.Allow):
		return "--allow"
	case lacks(has.Network.Deny, wanted.Network.Deny):
		return "--deny"
	case slices.ContainsFunc(wanted.Env, func(v profile.Variable) bool { return !slices.Contains(has.Env, v) }):
		return "--env"
	case asked.CPU != nil && !same(asked.CPU, limits.CPU):
		return "--cpu"
	case asked.Memory != nil && !same(asked.Memory, limits.Memory):
		return "--memory"
	case wanted.Workspace.Size != nil && !same(wanted.Workspace.Size, has.Workspace.Size):
		return "--disk"
	case wanted.IdleTimeout != "" && wanted.IdleTimeout != has.IdleTimeout:
		return "--idle-timeout"
	}
	return ""
}
