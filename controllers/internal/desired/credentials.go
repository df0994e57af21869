package desired

import (
	"cmp"
	"fmt"
	"slices"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/policy"
)

// granted returns the credentials whose scope covers the sandbox's repository,
// the narrowest grant first. None stands in for a narrower one that cannot be read.
func (s Sandbox) granted(stored Stored) []credential.Credential {
	granted := slices.DeleteFunc(slices.Clone(stored.Credentials), func(c credential.Credential) bool {
		return c.Fit(s.Repo) == 0 || slices.ContainsFunc(stored.Unreadable, func(u credential.Unreadable) bool { return u.Displaces(c.Scope, s.Repo) })
	})
	slices.SortFunc(granted, func(a, b credential.Credential) int {
		return cmp.Or(cmp.Compare(b.Fit(s.Repo), a.Fit(s.Repo)), cmp.Compare(a.SecretName(), b.SecretName()))
	})
	return granted
}

// forgeCredential returns the sandbox's one credential for its git host, or the zero Credential.
func (s Sandbox) forgeCredential(stored Stored) credential.Credential {
	for _, c := range s.granted(stored) {
		if c.Kind == credential.Forge {
			return c
		}
	}
	return credential.Credential{}
}

// forgeToken is forgeCredential, with the minted token in place of an App's key.
func (s Sandbox) forgeToken(stored Stored) credential.Credential {
	c := s.forgeCredential(stored)
	if c.App != 0 {
		c.Value = stored.Minted
	}
	return c
}

// AppKey returns the key to mint the sandbox's token from, or "".
func (s Sandbox) AppKey(stored Stored) string {
	if c := s.forgeCredential(stored); c.App != 0 {
		return c.Value
	}
	return ""
}

// swappable returns the credentials that the egress holds, one for each name,
// and a fault for each that the spec names and cannot have.
func (s Sandbox) swappable(stored Stored) (held []credential.Credential, faults []error) {
	named := s.Object.Spec.Credentials
	granted := s.granted(stored)
	accounts := s.accounts(granted)
	forges := forgeHosts(stored.Credentials, policy.ForgeHosts(s.Repo))
	usable := map[string]bool{}
	for _, c := range slices.Concat(accounts, granted) {
		if c.Kind == credential.Forge {
			usable[c.Name] = true
			continue
		}
		chosen := slices.ContainsFunc(accounts, func(a credential.Credential) bool { return a.Name == c.Name })
		wanted := chosen || slices.Contains(named, c.Name) || named == nil && c.Kind != credential.Model
		onForge := slices.ContainsFunc(c.Hosts, func(h string) bool { return policy.OnForge(forges, h) })
		if wanted && !onForge && !usable[c.Name] {
			usable[c.Name] = true
			held = append(held, c)
		}
	}
	for _, name := range named {
		if !usable[name] {
			faults = append(faults, fmt.Errorf("credentials: no credential %q is granted to %s", name, s.Repo))
		}
	}
	return held, faults
}

// forgeHosts adds to known every host that the user has stored a git token for.
func forgeHosts(stored []credential.Credential, known []string) []string {
	for _, c := range stored {
		if c.Kind == credential.Forge {
			known = append(known, c.GitHostname())
		}
	}
	return known
}
