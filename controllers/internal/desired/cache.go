package desired

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

// installs returns the part of the spec that decides what gets installed, and with whose rights. The project's
// own files decide the rest: a workspace that starts from a cache compares those with its own.
func (s Sandbox) installs() v1alpha1.AgentSandboxSpec {
	spec := s.Object.Spec.DeepCopy()
	return v1alpha1.AgentSandboxSpec{
		Repo:  s.Repo.URL(),
		Agent: v1alpha1.Agent{Name: v1alpha1.AgentNone, Image: cmp.Or(spec.Agent.Image, s.Settings.AgentImage)},
		Tools: spec.Tools, Env: spec.Env, Credentials: spec.Credentials, Workspace: spec.Workspace,
		Git: v1alpha1.Git{Push: new(false), ReadRepos: spec.Git.ReadRepos},
	}
}

// CacheKey is the same for the sandboxes that can start from one cache.
func (s Sandbox) CacheKey() string {
	document, _ := json.Marshal(s.installs()) // It was read as JSON.
	return fmt.Sprintf("%.20x", sha256.Sum256(document))
}

// Cache is the sandbox that fills s's cache, under s's network rules. Its branch is a new
// name that is never pushed, so that it gets no workspace which an agent has had.
func (s Sandbox) Cache() *v1alpha1.AgentSandbox {
	spec, own := s.installs(), s.Object.Spec.DeepCopy()
	spec.Branch = v1alpha1.RefName("cage-cache-" + s.Object.UID)
	spec.Agent.Image, spec.Network, spec.Secrets, spec.Pod = own.Agent.Image, own.Network, own.Secrets, own.Pod
	return &v1alpha1.AgentSandbox{
		ObjectMeta: metav1.ObjectMeta{
			Name: repo.ObjectName(s.Repo, string(spec.Branch)), Namespace: s.Object.Namespace,
			Labels: map[string]string{v1alpha1.CacheLabel: s.CacheKey()},
		},
		Spec: spec,
	}
}
