package spec

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/spend"
	"cage.dev/cage/api/v1alpha1"
)

// fromFiles lists, for each kind of rule, the keys of those that a settings file gave.
// It is stored as JSON in v1alpha1.FromFilesAnnotation.
type fromFiles struct {
	Version     int      `json:"version"`
	Allow       []string `json:"allow,omitempty"`
	Deny        []string `json:"deny,omitempty"`
	Patterns    []string `json:"patterns,omitempty"`
	Protected   []string `json:"protectedPaths,omitempty"`
	Unprotected []string `json:"unprotectedPaths,omitempty"`
	ReadRepos   []string `json:"readRepos,omitempty"`
	// These say that a file set the field.
	Budget        bool `json:"budget,omitempty"`
	Push          bool `json:"push,omitempty"`
	ForcePush     bool `json:"forcePush,omitempty"`
	ReadAllowance bool `json:"readAllowance,omitempty"`
}

const fromFilesVersion = 1

func ruleKey(r v1alpha1.Rule) string       { return r.Name }
func patternKey(p v1alpha1.Pattern) string { return p.Name }
func itself(text string) string            { return text }

func keys[T any](items []T, key func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, key(item))
	}
	return all
}

// NoteFromFiles records on sb which of its rules the files gave, so that Resettle can tell them from the user's.
func NoteFromFiles(sb *v1alpha1.AgentSandbox, files v1alpha1.AgentSandboxSpec) {
	fromFiles{
		Allow: keys(files.Network.Allow, ruleKey), Deny: keys(files.Network.Deny, ruleKey), Patterns: keys(files.Secrets.Patterns, patternKey),
		Protected: files.Git.ProtectedPaths, Unprotected: files.Git.UnprotectedPaths, ReadRepos: files.Git.ReadRepos,
		Budget: files.Budget != spend.Budget{}, Push: files.Git.Push != nil, ForcePush: files.Git.ForcePush != "", ReadAllowance: files.Network.ReadAllowance != nil,
	}.store(sb)
}

// Own records that the user has now asked for a rule, wherever it first came from.
func Own(sb *v1alpha1.AgentSandbox, rule v1alpha1.Rule) {
	noted := noted(sb)
	named := func(name string) bool { return name == rule.Name }
	noted.Allow, noted.Deny = slices.DeleteFunc(noted.Allow, named), slices.DeleteFunc(noted.Deny, named)
	noted.store(sb)
}

func (f fromFiles) store(sb *v1alpha1.AgentSandbox) {
	f.Version = fromFilesVersion
	document, _ := json.Marshal(f) // It holds only text.
	metav1.SetMetaDataAnnotation(&sb.ObjectMeta, v1alpha1.FromFilesAnnotation, string(document))
	if nothing, _ := json.Marshal(fromFiles{Version: fromFilesVersion}); string(document) == string(nothing) {
		delete(sb.Annotations, v1alpha1.FromFilesAnnotation)
	}
}

// noted is empty for a sandbox without a record, all of whose rules so count as the user's.
func noted(sb *v1alpha1.AgentSandbox) fromFiles {
	f, _ := policy.Decode[fromFiles]([]byte(sb.Annotations[v1alpha1.FromFilesAnnotation]), fromFilesVersion)
	return f
}

// keep adds to settings the items of has that no file gave.
func keep[T any](settings, has []T, fromFiles []string, key func(T) string) []T {
	given := slices.Concat(fromFiles, keys(settings, key))
	return append(settings, slices.DeleteFunc(slices.Clone(has), func(item T) bool { return slices.Contains(given, key(item)) })...)
}

// Resettle returns the spec of sb under new settings, which are the files with flags laid over them.
// What cannot change stays, as do the rules that no file gave. Only a flag widens the mode.
func Resettle(sb *v1alpha1.AgentSandbox, settings, flags v1alpha1.AgentSandboxSpec) v1alpha1.AgentSandboxSpec {
	has, was, s := sb.Spec.DeepCopy(), noted(sb), *settings.DeepCopy()
	s.Repo, s.Branch, s.Base, s.Workspace = has.Repo, has.Branch, has.Base, has.Workspace
	s.Suspended, s.Leases, s.Agent.StopAfterRun = has.Suspended, has.Leases, has.Agent.StopAfterRun
	s.Wake, s.Approvals, s.Upstream, s.Agent.Task = has.Wake, has.Approvals, has.Upstream, has.Agent.Task
	if flags.Network.Mode == "" {
		s.Network.Mode = v1alpha1.Stricter(has.Network.Mode, cmp.Or(s.Network.Mode, v1alpha1.NetworkRestrictWrites))
	}
	for _, grant := range flags.Network.Allow {
		has.Network.Deny = slices.DeleteFunc(has.Network.Deny, SameMatch(grant))
	}
	s.Network.Allow = keep(s.Network.Allow, has.Network.Allow, was.Allow, ruleKey)
	s.Network.Deny = keep(s.Network.Deny, has.Network.Deny, was.Deny, ruleKey)
	s.Secrets.Patterns = keep(s.Secrets.Patterns, has.Secrets.Patterns, was.Patterns, patternKey)
	s.Secrets.Waivers = keep(s.Secrets.Waivers, has.Secrets.Waivers, nil, func(w v1alpha1.Waiver) string { return w.Fingerprint })
	s.Git.ProtectedPaths = keep(s.Git.ProtectedPaths, has.Git.ProtectedPaths, was.Protected, itself)
	s.Git.UnprotectedPaths = keep(s.Git.UnprotectedPaths, has.Git.UnprotectedPaths, was.Unprotected, itself)
	s.Git.ReadRepos = keep(s.Git.ReadRepos, has.Git.ReadRepos, was.ReadRepos, itself)
	if !was.Budget {
		s.Budget.Total, s.Budget.Daily = cmp.Or(s.Budget.Total, has.Budget.Total), cmp.Or(s.Budget.Daily, has.Budget.Daily)
	}
	if !was.Push {
		s.Git.Push = cmp.Or(s.Git.Push, has.Git.Push)
	}
	if !was.ForcePush {
		s.Git.ForcePush = cmp.Or(s.Git.ForcePush, has.Git.ForcePush)
	}
	if !was.ReadAllowance {
		s.Network.ReadAllowance = cmp.Or(s.Network.ReadAllowance, has.Network.ReadAllowance)
	}
	return s
}
