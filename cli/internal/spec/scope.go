package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
)

// ScopeOptions are the flags of "cage auth set".
type ScopeOptions struct {
	Name                        string
	Repos, Hosts                []string
	Header, Env, Path, Username string
	Write, Git                  bool
	// API is a kind of git host, and App the ID of a GitHub App.
	API string
	App int64
	// Endpoint has all but the Provider of one that the name, or a URL, asks for.
	Endpoint credential.Endpoint
	// Until is zero for a credential that lasts.
	Until time.Time
}

// Scope returns where a credential may go. The value may be empty, to check the flags before asking for it.
func Scope(o ScopeOptions, value string) (credential.Scope, error) {
	s, builtIn := credential.BuiltIn(o.Name, value)
	headerFlags := o.Header != "" || o.Env != "" || o.Path != "" || o.Write
	var err error
	endpoint := o.Endpoint != credential.Endpoint{}
	switch {
	case endpoint && (builtIn || headerFlags || len(o.Hosts) > 0 || o.Git || o.Username != ""):
		err = errors.New("--url, --region, --project, --model and --private go with a model's provider or a gateway, and with no other flags but --repo and --for")
	case endpoint || len(o.Hosts) == 0 && slices.Contains(credential.Providers(), o.Name):
		if o.Endpoint.Provider = credential.Gateway; slices.Contains(credential.Providers(), o.Name) {
			o.Endpoint.Provider = o.Name
		}
		s, err = o.Endpoint.Scope(o.Name)
	case builtIn && (headerFlags || len(o.Hosts) > 0 || o.Git || o.Username != ""):
		err = fmt.Errorf("cage knows where the %s credential goes, so it takes no host, header or path", o.Name)
	case builtIn:
	case len(o.Hosts) == 0:
		err = fmt.Errorf("%q is neither github nor a provider of models that cage knows, so it needs --host, or --url for a gateway", o.Name)
	case o.Git && headerFlags:
		err = errors.New("--git takes no --header, --env, --path or --write")
	case o.Git:
		s, err = gitScope(o)
	case o.Username != "":
		err = errors.New("--username goes with --git")
	default:
		if s, err = headerScope(o); err == nil && len(o.Repos) == 0 {
			err = errors.New("say whose sandboxes get this token: run this in a checkout, or add --repo OWNER/NAME, 'OWNER/*', or '*' for every repository")
		}
	}
	if err != nil {
		return s, err
	}
	if s.App = o.App; o.API != "" || o.App != 0 {
		if s.API, err = gitAPI(o); err != nil {
			return s, err
		}
	}
	if s.Repos, err = Patterns(o.Repos, s); err != nil {
		return s, err
	}
	s.Version, s.Name, s.ExpiresAt = credential.Version, o.Name, o.Until.UTC()
	return s, s.Check()
}

// Patterns reads the values of --repo for a scope. None means every repository,
// and one with no host is on the scope's git host, or on GitHub.
func Patterns(texts []string, s credential.Scope) ([]repo.Pattern, error) {
	defaultHost := repo.GitHub
	if s.Kind == credential.Forge {
		defaultHost = s.Hosts[0]
	}
	if len(texts) == 0 {
		return []repo.Pattern{repo.Everything}, nil
	}
	patterns := make([]repo.Pattern, len(texts))
	for i, text := range texts {
		var err error
		if patterns[i], err = repo.ParsePattern(text, defaultHost); err != nil {
			return nil, fmt.Errorf("--repo: %w", err)
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns), nil
}

func gitAPI(o ScopeOptions) (githost.Kind, error) {
	switch api := strings.ToLower(o.API); {
	case o.Name == credential.GitHub && api == "":
		return githost.Plain, nil // Its name tells.
	case !o.Git:
		return githost.Plain, errors.New("--api goes with --git, and --app with that or the name github")
	case api == "github" || api == "":
		return githost.GitHub, nil
	case api == "gitea" || api == "forgejo":
		return githost.Gitea, nil
	}
	return githost.Plain, fmt.Errorf("unknown API %q: choose github, gitea or forgejo", o.API)
}

func gitScope(o ScopeOptions) (credential.Scope, error) {
	s := credential.Scope{Kind: credential.Forge, Username: cmp.Or(o.Username, policy.DefaultUsername)}
	for _, text := range o.Hosts {
		host, err := repo.CanonicalHost(text)
		if err != nil {
			return s, fmt.Errorf("--host %q is not HOST or HOST:PORT", text)
		}
		s.Hosts = append(s.Hosts, host)
	}
	return s, nil
}

func headerScope(o ScopeOptions) (credential.Scope, error) {
	s := credential.Scope{Kind: credential.Header, Header: cmp.Or(o.Header, "Authorization"), Env: o.Env}
	if o.Env == "" {
		return s, errors.New("--env must name the variable that holds the placeholder")
	}
	var err error
	if s.Hosts, err = hostPatterns(o.Hosts); err != nil {
		return s, fmt.Errorf("--host: %w", err)
	}
	route := policy.Route{PathPrefix: o.Path}
	if !o.Write {
		route.Methods = []string{"GET", "HEAD"}
	}
	s.Routes = []policy.Route{route}
	return s, nil
}
