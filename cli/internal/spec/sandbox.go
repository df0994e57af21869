// Package spec turns what a person types into an AgentSandbox and its rules. It is pure.
package spec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

var imageRef = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/@-]*$`)

// Options are the flags of "cage create". An empty one leaves the default to the API.
type Options struct {
	Branch, Base, Agent, Network, Image, CPU, Memory, Disk string
	Allow, Deny                                            []string
	// Profile is set if Agent names one of the person's own.
	Profile *profile.Profile
}

// Sandbox returns the object for a branch of r.
func Sandbox(r repo.Repo, o Options) (*v1alpha1.AgentSandbox, error) {
	sb := &v1alpha1.AgentSandbox{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: repo.ObjectName(r, o.Branch)},
		Spec:       v1alpha1.AgentSandboxSpec{Repo: r.URL(), Branch: v1alpha1.RefName(o.Branch), Base: v1alpha1.RefName(o.Base)},
	}
	spec := &sb.Spec
	var err error
	if o.Base != "" {
		if err := repo.CheckBranch(o.Base); err != nil {
			return nil, fmt.Errorf("--base: %w", err)
		}
	}
	if err := SetAgent(&spec.Agent, o.Agent, o.Profile); err != nil {
		return nil, err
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
	if spec.Pod.Resources.Limits, err = limits(o.CPU, o.Memory); err != nil {
		return nil, err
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

// SetAgent names the agent. own is nil unless it is one of the person's.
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
	mode, err := oneOf(text, v1alpha1.NetworkOpen, v1alpha1.NetworkRestrictWrites, v1alpha1.NetworkAllowlist)
	if err != nil {
		return "", fmt.Errorf("unknown network mode %q: choose open, restrict-writes or allowlist", text)
	}
	return mode, nil
}

// oneOf finds text among the choices, whatever its letter case and hyphens.
func oneOf[T ~string](text string, choices ...T) (T, error) {
	for _, choice := range append(choices, "") {
		if strings.EqualFold(string(choice), strings.ReplaceAll(text, "-", "")) {
			return choice, nil
		}
	}
	return "", errors.New("no such choice")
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
