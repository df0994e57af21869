package policy

import (
	"net/url"
	"regexp"
	"strings"
)

// Provider names a model API's dialect.
type Provider string

// The providers.
const (
	Anthropic Provider = "anthropic"
	OpenAI    Provider = "openai"
	Gemini    Provider = "gemini"
)

// Host is that of its maker's own API.
func (p Provider) Host() string {
	return map[Provider]string{Anthropic: "api.anthropic.com", OpenAI: "api.openai.com", Gemini: "generativelanguage.googleapis.com"}[p]
}

// Known reports whether p is one of the providers.
func (p Provider) Known() bool { return p == Anthropic || p == OpenAI || p == Gemini }

// ModelAPI is one that the sandbox may call. It counts as allowed in every mode.
type ModelAPI struct {
	// Provider is its dialect where a request's path does not tell.
	Provider Provider `json:"provider"`
	Host     string   `json:"host"`
	// Port is zero for the usual one, and PathPrefix comes before the API's own paths.
	Port       uint16 `json:"port,omitempty"`
	PathPrefix string `json:"pathPrefix,omitempty"`
	PlainHTTP  bool   `json:"plainHTTP,omitempty"`
	// Private lets it be at a private address, and Local says that its calls cost nothing.
	Private bool `json:"private,omitempty"`
	Local   bool `json:"local,omitempty"`
}

// OpenAISearch is the path of Codex's web search, which can open any page.
const OpenAISearch = "/v1/alpha/search"

// ModelCall is what a POST to a model API does.
type ModelCall struct {
	Dialect Provider
	// Free says that it only counts tokens.
	Free bool
	// Model and Streams are set where the path tells them.
	Model   string
	Streams bool
}

var (
	byBody = regexp.MustCompile(`^(?:/anthropic|/openai)?(?:/v1)?/(messages(?:/count_tokens)?|responses(?:/compact|/input_tokens)?|chat/completions)$`)
	onAWS  = regexp.MustCompile(`^/model/([\w.:%-]+)/(invoke|invoke-with-response-stream|count-tokens)$`)
	// These are Gemini's and Vertex's.
	onGoogle = regexp.MustCompile(`^/v1(?:beta1?)?(?:/projects/[\w.:-]+/locations/[\w-]+)?(?:/publishers/\w+)?/models/([\w.@-]+):` +
		`(generateContent|streamGenerateContent|countTokens|rawPredict|streamRawPredict)$`)
)

// Call reads an escaped path. It reports false for what is no call whose reply says what it used, such as a batch.
func (api ModelAPI) Call(path string) (call ModelCall, known bool) {
	path, below := strings.CutPrefix(path, api.PathPrefix)
	if m := byBody.FindStringSubmatch(path); m != nil && below {
		call = ModelCall{Dialect: OpenAI, Free: strings.HasSuffix(path, "_tokens")}
		if strings.HasPrefix(m[1], "messages") {
			call.Dialect = Anthropic
		}
		return call, true
	}
	m := onAWS.FindStringSubmatch(path)
	if m == nil {
		m = onGoogle.FindStringSubmatch(path)
	}
	if m == nil || !below {
		return ModelCall{Dialect: api.Provider}, false
	}
	model, err := url.PathUnescape(m[1])
	call = ModelCall{Anthropic, strings.HasPrefix(m[2], "count") || model == "count-tokens", model, strings.Contains(m[2], "stream")}
	if strings.HasSuffix(m[2], "Content") || m[2] == "countTokens" {
		call.Dialect = Gemini
	}
	return call, err == nil && !strings.Contains(model, "..")
}
