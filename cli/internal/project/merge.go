package project

import (
	"maps"
	"slices"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/spec"
)

// Merge lays each layer over those before it. Rules, variables, services, protected
// paths and packages add up, and one of the same name is replaced whole, as is any other list.
func Merge(layers ...*Layer) (*Layer, error) {
	s, err := builtInSchema()
	if err != nil {
		return nil, err
	}
	root := newObject(place{})
	for _, layer := range layers {
		root = overlay(root, layer.root, s, "")
		// Both choose the image, so the later one stands.
		if layer.Agent.Image != "" {
			delete(root.fields, "packages")
		} else if agent := root.child("agent"); agent != nil && len(layer.Packages) > 0 {
			delete(agent.fields, "image")
		}
	}
	merged, err := newLayer(root)
	if err != nil {
		return nil, err
	}
	return merged, merged.checkServices()
}

// overlay changes neither side, and the objects and lists on the way to a value are its own. below may be nil.
func overlay(below, above *node, s schema, path string) *node {
	merged := *above
	switch {
	case above.kind == objectKind:
		merged.fields = map[string]*node{}
		if below != nil {
			maps.Copy(merged.fields, below.fields)
		}
		for key, field := range above.fields {
			merged.fields[key] = overlay(below.child(key), field, s.Properties[key], join(path, key))
		}
	case path == "network.deny" || path == "secrets.patterns":
		merged.items = keepAll(below.list(), above.items)
	case len(s.XListMapKeys) > 0 || path == "packages" || path == "commands.deny" || path == "git.protectedPaths":
		replaced := func(item *node) bool { return above.child(item.identity()) != nil }
		merged.items = append(slices.DeleteFunc(slices.Clone(below.list()), replaced), above.items...)
	}
	return &merged
}

// keepAll joins lists of restrictions. One that takes the name of another gets a new
// name: a harmless-looking rule in a repository must not displace one of the user's.
func keepAll(below, above []*node) []*node {
	all := &node{items: slices.Clone(below)}
	for _, item := range above {
		if twin := all.child(item.identity()); twin != nil && same(twin, item) {
			continue
		} else if twin != nil {
			renamed := *item
			renamed.fields = maps.Clone(item.fields)
			renamed.fields["name"] = newText(item.at, repo.Slug(item.identity(), item.at.String()))
			item = &renamed
		}
		all.items = append(all.items, item)
	}
	return all.items
}

// Of returns a spec as a layer. All its values come from source.
func Of(s v1alpha1.AgentSandboxSpec, source string) (*Layer, error) {
	s.Upstream, s.Agent.Task = "", nil
	root, err := encode(s, place{source: source})
	if err != nil {
		return nil, err
	}
	for _, key := range []string{"repo", "branch", "wake", "approvals"} {
		delete(root.fields, key)
	}
	for list, rules := range map[string][]v1alpha1.Rule{"allow": s.Network.Allow, "deny": s.Network.Deny} {
		for i, rule := range rules {
			root.child("network").child(list).items[i].fields["name"].derived = rule.Name == spec.RuleName(rule)
		}
	}
	return newLayer(root)
}

// WithFlags lays what flags set over l. A flag that allows a host also lifts the same deny rule.
func (l *Layer) WithFlags(flags v1alpha1.AgentSandboxSpec, own repo.Repo) (*Layer, error) {
	flags.Agent.Profile = nil
	above, err := Of(flags, "flag")
	if err != nil {
		return nil, err
	}
	merged, err := Merge(l, above)
	if err != nil {
		return nil, err
	}
	for _, grant := range flags.Network.Allow {
		for i, deny := range slices.Backward(merged.Network.Deny) {
			list := merged.root.child("network").child("deny")
			if spec.SameMatch(grant)(deny) {
				list.items, merged.Network.Deny = slices.Delete(list.items, i, i+1), slices.Delete(merged.Network.Deny, i, i+1)
			} else if err := spec.CheckGrant(grant, own, []v1alpha1.Rule{deny}); err != nil && deny.ExpiresAt == nil {
				return nil, list.items[i].at.errorf("--allow: %w", err)
			}
		}
	}
	return merged, nil
}
