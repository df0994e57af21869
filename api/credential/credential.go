// Package credential is the format of the Secrets that hold users' tokens. Each
// carries its own scope, so that a sandbox's author cannot point it elsewhere.
package credential

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

const Version = 1

// The keys of a credential's Secret.
const (
	ValueKey = "value"
	ScopeKey = "scope.json"
	// AccessKey holds the Access of a credential that is renewed.
	AccessKey = "access.json"
)

// Limits on a value. A short one would turn up by chance in the scan for exact values.
const (
	MinValue = 8
	MaxValue = 16 << 10
)

// Kind says who holds a credential and which sandboxes get it.
type Kind string

// The kinds.
const (
	// Forge is a git host's token, which only the dispatcher holds.
	Forge Kind = "Forge"
	// Model is a model API's key, for the sandboxes whose agent uses that API.
	Model Kind = "Model"
	// MCP is an MCP server, and a remote one's token if it has any.
	MCP Kind = "MCP"
	// Header is any other token that travels in a header.
	Header Kind = "Header"
)

var (
	validName   = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)
	validHeader = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
	validEnv    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	printable   = regexp.MustCompile(`^[\x20-\x7e]*$`)
)

// Credential is a value and where it may go.
type Credential struct {
	Scope
	Value string `json:"-"`
	// Access is what sandboxes get of a credential that is Renewed.
	Access Access `json:"-"`
}

// Scope says where a value may go, and for which sandboxes.
type Scope struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Kind    Kind   `json:"kind"`
	// Repos are the repositories whose sandboxes may use it.
	Repos []repo.Pattern `json:"repos"`
	// Hosts are host patterns; for a Forge credential, the one git host.
	Hosts []string `json:"hosts"`
	// Username goes with a Forge credential in git's basic authentication.
	Username string `json:"username,omitempty"`
	// API is the kind of git host that a Forge credential is for, where the host's name does not tell.
	API githost.Kind `json:"api,omitempty"`
	// App, if set, is the ID of a GitHub App. The value is then its private key, from which the operator mints tokens.
	App int64 `json:"app,omitempty"`
	// Header carries the value, and Env the placeholder, for the other kinds.
	Header string `json:"header,omitempty"`
	Env    string `json:"env,omitempty"`
	// Endpoint is set for a Model credential, unless that is a key for the maker's own API.
	Endpoint *Endpoint `json:"endpoint,omitempty"`
	// Server is set for the kind MCP.
	Server *Server `json:"server,omitempty"`
	// Routes, when not empty, are the only requests that get the value.
	Routes    []policy.Route `json:"routes,omitempty"`
	ExpiresAt time.Time      `json:"expiresAt,omitzero"`
}

// Placeholder is what the agent holds in place of the value.
func (s Scope) Placeholder() string { return "cage-placeholder-" + s.Name }

// SecretName is the same for credentials of one name and one set of
// repositories, so that setting one again replaces it.
func (s Scope) SecretName() string {
	return repo.Slug("credential-"+s.Name, fmt.Sprint(s.Name, slices.Sorted(slices.Values(s.Repos))))
}

// Fit says how closely the scope covers r: 0 for not at all, and more for a narrower grant.
func (s Scope) Fit(r repo.Repo) int {
	if s.Kind == Forge && !slices.Contains(s.Hosts, r.Host) {
		return 0
	}
	best := 0
	for _, p := range s.Repos {
		best = max(best, p.Fit(r))
	}
	return best
}

// Check returns an error that names the first fault. It never quotes the value.
func (c Credential) Check() error {
	if err := c.Scope.Check(); err != nil {
		return err
	}
	switch {
	case c.Kind == MCP && c.Header == "" && c.Value == "":
	case len(c.Value) < MinValue:
		return fmt.Errorf("the value is shorter than %d characters", MinValue)
	case len(c.Value) > MaxValue:
		return fmt.Errorf("the value is longer than %d characters", MaxValue)
	case c.App != 0:
		return checkAppKey(c.Value)
	case c.Kind == Forge && strings.HasPrefix(c.Value, "-----BEGIN"):
		return errors.New("the value is a key and no token; for a GitHub App, give its ID too")
	case !printable.MatchString(c.Value):
		return errors.New("the value is not one line of printable ASCII")
	case c.Endpoint != nil:
		return c.checkDocument()
	}
	return nil
}

func checkAppKey(value string) error {
	if block, _ := pem.Decode([]byte(value)); block != nil {
		if _, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			return nil
		}
	}
	return errors.New("the value is not an App's private key: the whole .pem file that GitHub gave")
}

// Check returns an error that names the scope's first fault.
func (s Scope) Check() error {
	switch {
	case !validName.MatchString(s.Name):
		return fmt.Errorf("invalid credential name %q: use up to 40 lower-case letters, digits and hyphens", s.Name)
	case len(s.Repos) == 0 || len(s.Hosts) == 0 && s.Kind != MCP:
		return errors.New("the scope names no repository or no host")
	}
	for _, p := range s.Repos {
		if canonical, err := repo.ParsePattern(string(p), repo.GitHub); err != nil || canonical != p {
			return fmt.Errorf("repository pattern %q is not *, HOST/OWNER/* or HOST/OWNER/NAME in canonical form", p)
		}
	}
	switch {
	case s.Endpoint != nil && s.Kind != Model || (s.Server != nil) != (s.Kind == MCP):
		return errors.New("an endpoint goes with the kind Model, and a server with the kind MCP")
	case s.Kind == Forge:
		return s.checkForge()
	case s.Kind == MCP:
		return s.checkServer()
	case s.Endpoint != nil:
		return cmp.Or(s.checkEndpoint(), s.checkHeader())
	case s.Kind == Model || s.Kind == Header:
		return s.checkHeader()
	}
	return fmt.Errorf("unknown kind %q", s.Kind)
}

func (s Scope) checkForge() error {
	if host, err := repo.CanonicalHost(s.Hosts[0]); err != nil || host != s.Hosts[0] || len(s.Hosts) > 1 {
		return errors.New("a git host's token is for exactly one host")
	}
	if s.Username == "" || !printable.MatchString(s.Username) || strings.Contains(s.Username, ":") {
		return fmt.Errorf("invalid user name %q", s.Username)
	}
	if s.Header != "" || s.Env != "" || len(s.Routes) > 0 || !s.ExpiresAt.IsZero() {
		return errors.New("a git host's token takes no header, variable, route or expiry")
	}
	if !s.API.Known() {
		return fmt.Errorf("unknown kind of git host %q", s.API)
	}
	if s.App < 0 || s.App > 0 && s.GitHost().Kind != githost.GitHub {
		return errors.New("an App is on GitHub, and has an ID above zero")
	}
	return nil
}

func (s Scope) checkHeader() error {
	if s.App != 0 || s.API != githost.Plain {
		return errors.New("only a git host's credential has an App or an API")
	}
	for _, host := range s.Hosts {
		if canonical, err := policy.CanonicalPattern(host); err != nil || canonical != host {
			return fmt.Errorf("host %q is not in canonical form", host)
		}
		if policy.OnForge(policy.ForgeHosts(repo.Repo{Host: repo.GitHub}), host) {
			return fmt.Errorf("host %q is a git host, whose token only the dispatcher may hold", host)
		}
	}
	if !validHeader.MatchString(s.Header) {
		return fmt.Errorf("invalid header name %q", s.Header)
	}
	if !validEnv.MatchString(s.Env) {
		return fmt.Errorf("invalid variable name %q", s.Env)
	}
	for _, route := range s.Routes {
		if route.PathPrefix != "" && !strings.HasPrefix(route.PathPrefix, "/") {
			return fmt.Errorf("path %q does not start with /", route.PathPrefix)
		}
	}
	return nil
}

func (c Credential) Secret(namespace string) (*corev1.Secret, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	scope, err := json.Marshal(c.Scope)
	if err != nil {
		return nil, fmt.Errorf("encode scope: %w", err)
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: c.SecretName(), Namespace: namespace,
			Labels: map[string]string{v1alpha1.RoleLabel: v1alpha1.RoleCredential},
		},
		Data: map[string][]byte{ValueKey: []byte(c.Value), ScopeKey: scope},
	}
	if c.Access != (Access{}) {
		c.Access.Version = Version
		secret.Data[AccessKey], err = json.Marshal(c.Access)
	}
	return secret, err
}

func FromSecret(secret *corev1.Secret) (Credential, error) {
	scope, err := policy.Decode[Scope](secret.Data[ScopeKey], Version)
	c := Credential{Scope: scope, Value: strings.TrimSpace(string(secret.Data[ValueKey]))}
	c.Access, _ = policy.Decode[Access](secret.Data[AccessKey], Version) // One that cannot be read is renewed.
	if err == nil {
		err = c.Check()
	}
	if err != nil {
		return Credential{}, fmt.Errorf("read credential Secret %q: %w", secret.Name, err)
	}
	return c, nil
}

// GitHostname is the host of a Forge credential, without its port.
func (s Scope) GitHostname() string { return repo.Repo{Host: s.Hosts[0]}.Hostname() }

// GitHost describes the host of a Forge credential.
func (s Scope) GitHost() githost.Host { return githost.Of(s.Hosts[0], s.API) }
