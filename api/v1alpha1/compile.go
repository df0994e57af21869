package v1alpha1

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
)

// Compile returns the rule in the form that the egress reads.
func (r Rule) Compile() (policy.Rule, error) {
	host, err := policy.CanonicalPattern(r.Host)
	if err != nil {
		return policy.Rule{}, err
	}
	compiled := policy.Rule{Name: r.Name, Host: host, Ports: r.Ports, PathPrefix: r.PathPrefix, Private: r.Private, RawTCP: r.RawTCP}
	for _, method := range r.Methods {
		compiled.Methods = append(compiled.Methods, strings.ToUpper(method))
	}
	if r.StartsAt != nil {
		compiled.StartsAt = r.StartsAt.UTC()
	}
	if r.ExpiresAt != nil {
		compiled.ExpiresAt = r.ExpiresAt.UTC()
	}
	return compiled, nil
}

// CompileGrant is Compile for an allow rule of a sandbox on own. It refuses a
// grant that would bypass the dispatcher.
func (r Rule) CompileGrant(own repo.Repo) (policy.Rule, error) {
	compiled, err := r.Compile()
	switch {
	case err != nil:
		return policy.Rule{}, err
	case r.StartsAt != nil:
		return policy.Rule{}, errors.New("startsAt belongs in deny rules")
	case r.RawTCP && policy.OnForge(policy.ForgeHosts(own), compiled.Host):
		return policy.Rule{}, fmt.Errorf("a raw TCP rule cannot name the git host %q", compiled.Host)
	}
	return compiled, nil
}

// Check returns an error if the pattern cannot be used. It does not quote the
// pattern, as the parser's would: that may be the secret itself.
func (p Pattern) Check() error {
	if re, err := regexp.Compile(p.Regex); err != nil || re.MatchString("") {
		return errors.New("it is not RE2 syntax, or it matches empty text")
	}
	return nil
}
