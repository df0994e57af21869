package credential

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
)

// The providers beside the makers' own APIs.
const (
	ChatGPT    = "chatgpt"
	Bedrock    = "bedrock"
	Vertex     = "vertex"
	Azure      = "azure"
	OpenRouter = "openrouter"
	Ollama     = "ollama"
	// Gateway is any other server that speaks the makers' dialects.
	Gateway = "gateway"
)

// Providers lists them.
func Providers() []string {
	return []string{ChatGPT, Bedrock, Vertex, Azure, OpenRouter, Ollama, Gateway}
}

// Endpoint says where a model is called.
type Endpoint struct {
	Provider string `json:"provider"`
	// URL comes before the API's own paths, such as /v1/messages.
	URL     string `json:"url"`
	Region  string `json:"region,omitempty"`
	Project string `json:"project,omitempty"`
	// Model is for the sandboxes that name none.
	Model   string `json:"model,omitempty"`
	Private bool   `json:"private,omitempty"`
}

var (
	// These go into URLs, and into agents' settings in several languages.
	plainURL   = regexp.MustCompile(`^(https?)://([\w.-]+)(?::([0-9]{1,5}))?((?:/[\w~@-][\w.~@-]*)*)(/?)$`)
	plainWord  = regexp.MustCompile(`^[a-z][a-z0-9-]{1,62}$`)
	plainModel = regexp.MustCompile(`^(\w[][\w./:@-]{0,255})?$`)
)

// Address reads a URL as a model API's or an MCP server's.
func Address(text string, private bool) (api policy.ModelAPI, err error) {
	m := plainURL.FindStringSubmatch(text)
	if m == nil {
		return api, errors.New("the URL is not https://HOST[:PORT][/PATH], without a query or a password")
	}
	port, portErr := strconv.ParseUint(cmp.Or(m[3], "0"), 10, 16)
	host, err := policy.CanonicalHost(m[2])
	if ip, _ := netip.ParseAddr(host); err == nil && (ip.IsLoopback() || ip.IsUnspecified() || policy.Denies("localhost", host)) {
		err = errors.New("in a sandbox, localhost is the sandbox: have the server listen on your machine's network address, and give that")
	}
	return policy.ModelAPI{Provider: policy.OpenAI, Host: host, Port: uint16(port), PathPrefix: m[4], PlainHTTP: m[1] == "http", Private: private}, cmp.Or(portErr, err)
}

// Scope completes an endpoint, and returns the scope of its credential. That reaches inference and the list of models.
func (e Endpoint) Scope(name string) (Scope, error) {
	s := Scope{
		Version: Version, Name: name, Kind: Model, Repos: []repo.Pattern{repo.Everything}, Endpoint: &e,
		Header: "Authorization", Env: strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_API_KEY",
	}
	e.URL = strings.TrimSuffix(strings.TrimSuffix(e.URL, "/"), "/v1")
	needsRegion := e.Provider == Bedrock || e.Provider == Vertex
	switch {
	case !slices.Contains(Providers(), e.Provider):
		return s, fmt.Errorf("unknown provider %q", e.Provider)
	case needsRegion != (e.Region != "") || needsRegion && !plainWord.MatchString(e.Region):
		return s, errors.New("bedrock and vertex need a region, such as us-east-1 or global, and no other provider takes one")
	case (e.Provider == Vertex) != (e.Project != "") || e.Project != "" && !plainWord.MatchString(e.Project):
		return s, errors.New("vertex needs a project's ID, and no other provider takes one")
	case !plainModel.MatchString(e.Model):
		return s, fmt.Errorf("%q is not a model's name", e.Model)
	}
	routes := []policy.Route{post(""), get("/v1/models")}
	var others []string
	switch e.Provider {
	case ChatGPT:
		e.URL, s.Env, routes = "https://api.openai.com", "OPENAI_API_KEY", []policy.Route{post("/v1/responses"), get("/v1/models")}
	case Bedrock:
		e.URL, others = "https://bedrock-runtime."+e.Region+".amazonaws.com", []string{"bedrock." + e.Region + ".amazonaws.com"}
		s.Env, routes = "AWS_BEARER_TOKEN_BEDROCK", []policy.Route{post("/model"), get("/inference-profiles")}
	case Vertex:
		e.URL = "https://" + strings.TrimPrefix(e.Region+"-aiplatform.googleapis.com", "global-")
		routes = []policy.Route{post(fmt.Sprintf("/v1/projects/%s/locations/%s/publishers", e.Project, e.Region))}
	case Azure:
		e.URL = strings.TrimSuffix(strings.TrimSuffix(e.URL, "/openai"), "/anthropic")
		routes = []policy.Route{post("/anthropic/v1"), post("/openai/v1"), get("/openai/v1/models")}
	case OpenRouter:
		e.URL = "https://openrouter.ai/api"
	case Ollama:
		e.Private = true
	}
	if e.URL == "" {
		return s, fmt.Errorf("%s needs a URL", e.Provider)
	}
	api, err := Address(e.URL, e.Private)
	if api.PlainHTTP && e.Provider != Ollama {
		err = errors.New("a key goes only over https")
	}
	for _, route := range routes {
		route.PathPrefix = api.PathPrefix + route.PathPrefix
		s.Routes = append(s.Routes, route)
	}
	s.Hosts = append([]string{api.Host}, others...)
	return s, err
}

func (s Scope) checkEndpoint() error {
	want, err := s.Endpoint.Scope(s.Name)
	if err == nil && (*want.Endpoint != *s.Endpoint || !slices.Equal(want.Hosts, s.Hosts)) {
		err = errors.New("the hosts or the URL are not those of the endpoint")
	}
	return err
}

// Provider is that of a Model credential, and "" for any other.
func (s Scope) Provider() string {
	switch {
	case s.Endpoint != nil:
		return s.Endpoint.Provider
	case s.Kind == Model:
		return s.Name
	}
	return ""
}

// Serves reports whether an agent can call its model with this credential.
func (s Scope) Serves(agent *profile.Profile) bool {
	if agent == nil {
		return false
	}
	if agent.Provider(s.Provider()) != nil { // Claude Code does not list its own maker.
		return !s.IsSetupToken()
	}
	return s.Kind == Model && s.Endpoint == nil && s.Name == agent.Model
}

// ModelAPIs returns where a Model credential is good.
func (s Scope) ModelAPIs() (apis []policy.ModelAPI) {
	if s.Endpoint == nil {
		if own, known := BuiltIn(s.Name, ""); known && own.Kind == Model && s.Kind == Model {
			apis = []policy.ModelAPI{{Provider: policy.Provider(s.Name), Host: own.Hosts[0]}}
		}
		return apis
	}
	api, _ := Address(s.Endpoint.URL, s.Endpoint.Private) // Check has read it.
	api.Local = s.Endpoint.Provider == Ollama
	for _, api.Host = range s.Hosts {
		apis = append(apis, api)
	}
	return apis
}

// Probe returns an address that only a good Model credential can read, or "" where renewing it is the test.
func (s Scope) Probe() string {
	switch e := s.Endpoint; {
	case s.Renewed() || s.ModelAPIs() == nil:
		return ""
	case e == nil:
		return "https://" + s.Hosts[0] + "/v1/models"
	case e.Provider == Bedrock:
		return "https://" + s.Hosts[1] + "/inference-profiles"
	case e.Provider == Azure:
		return e.URL + "/openai/v1/models"
	case e.Provider == OpenRouter: // Its list of models is public.
		return e.URL + "/v1/key"
	}
	return s.Endpoint.URL + "/v1/models"
}
