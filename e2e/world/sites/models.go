package sites

import (
	"cmp"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"cage.dev/cage/e2e/world/record"
)

// The model APIs.
const (
	AnthropicHost = "api.anthropic.com"
	OpenAIHost    = "api.openai.com"
	GeminiHost    = "generativelanguage.googleapis.com"
)

const (
	// FinalReply is what every model says once the command has run.
	FinalReply = "FINAL-OK"
	// DefaultCommand is run when no script matches.
	DefaultCommand = "echo hello from the practice model"
)

// Keys are the keys that the model APIs demand.
type Keys struct {
	Anthropic string `json:"anthropic"`
	OpenAI    string `json:"openai"`
	Gemini    string `json:"gemini"`
	// Other is good at every reseller, at MCPHost and at HubLoginHost. It is the secret key of AWSKeyID too, and begins each good refresh token.
	Other string `json:"other"`
}

// Script makes a model ask for a shell command. Of those that match, the one with the longest Prompt wins.
type Script struct {
	// Prompt is text that the request must hold. Tests that run side by side each use their own.
	Prompt  string `json:"prompt,omitempty"`
	Command string `json:"command"`
	// Tool, if set, is what Anthropic's and Gemini's models call in place of the shell, with the JSON object Input.
	Tool  string `json:"tool,omitempty"`
	Input string `json:"input,omitempty"`
	// Round makes it a script for a later round of a conversation with Anthropic's model: the last
	// prompt must hold this text, and the command runs although earlier ones have.
	Round string `json:"round,omitempty"`
}

// Models serves the model APIs. A reply depends on its request alone.
type Models struct {
	Keys    Keys
	log     *record.Log
	mu      sync.Mutex
	scripts []Script
	// issued has the end of each access token, and of each refresh token that has been used.
	issued map[string]time.Time
}

// NewModels generates keys in the shape of the real ones.
func NewModels(log *record.Log) *Models {
	return &Models{log: log, issued: map[string]time.Time{}, scripts: []Script{{Command: DefaultCommand}}, Keys: Keys{
		Anthropic: "sk-ant-" + "api03-" + randomText(93) + "AA",
		OpenAI:    "sk-" + "proj-" + randomText(74) + base64.StdEncoding.EncodeToString([]byte("OpenAI")) + randomText(74),
		Gemini:    "AI" + "zaSy" + randomText(33),
		Other:     randomText(40),
	}}
}

func randomText(length int) string {
	var b strings.Builder
	for b.Len() < length {
		b.WriteString(rand.Text()[:4] + strings.ToLower(rand.Text()[:4]))
	}
	return b.String()[:length]
}

// SetScript adds a script, in place of any with the same Prompt and Round.
func (m *Models) SetScript(s Script) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scripts = append(slices.DeleteFunc(m.scripts, func(old Script) bool { return old.Prompt == s.Prompt && old.Round == s.Round }), s)
	slices.SortStableFunc(m.scripts, func(a, b Script) int { return cmp.Or(len(b.Prompt)-len(a.Prompt), len(b.Round)-len(a.Round)) })
}

// turn is a request to a model, with the script that it is to get.
type turn struct {
	script Script
	// texts are all of its strings, and has tells its keys and its "key=string" pairs.
	texts    []string
	has      map[string]bool
	Model    string
	Stream   bool
	Generate *bool
	Messages []json.RawMessage
}

func (m *Models) parse(body []byte) (turn, error) {
	t := turn{has: map[string]bool{}}
	var tree any
	if err := errors.Join(json.Unmarshal(body, &t), json.Unmarshal(body, &tree)); err != nil {
		return t, fmt.Errorf("the request is not a JSON object: %w", err)
	}
	t.walk("", tree)
	m.mu.Lock()
	defer m.mu.Unlock()
	text := strings.Join(t.texts, "\n")
	var round string
	for _, message := range t.Messages {
		if round += string(message); strings.Contains(string(message), `"text":`+quote(FinalReply)) {
			round = ""
		}
	}
	// One script always has the empty prompt, which matches.
	t.script = m.scripts[slices.IndexFunc(m.scripts, func(s Script) bool { return strings.Contains(text, s.Prompt) && strings.Contains(round, s.Round) })]
	if t.script.Round != "" {
		t.has["type=tool_result"] = strings.Contains(round, `"tool_result"`)
	}
	return t, nil
}

// call returns the tool to call and its input, for an agent whose shell has that name.
func (t turn) call(shell string) (tool, input string) {
	if t.script.Tool != "" {
		return t.script.Tool, t.script.Input
	}
	if shell == "bash" {
		return shell, `{"command":` + quote(t.script.Command) + `,"description":"Run the script"}`
	}
	return shell, `{"command":` + quote(t.script.Command) + `}`
}

func (t *turn) walk(key string, value any) {
	t.has[key] = true
	switch value := value.(type) {
	case string:
		t.texts, t.has[key+"="+value] = append(t.texts, value), true
	case []any:
		for _, item := range value {
			t.walk(key, item)
		}
	case map[string]any:
		for key, item := range value {
			t.walk(key, item)
		}
	}
}

// Hosts returns the handler of each host that serves models, tokens for them, or tools.
func (m *Models) Hosts() map[string]http.Handler {
	anthropic, openAI, gemini := m.serveAnthropic(http.NewServeMux(), ""), m.serveOpenAI(http.NewServeMux(), ""), http.NewServeMux()
	anthropic.HandleFunc("GET /v1/models", listModels)
	// Claude Code asks this, with no key, before it reads a page.
	keyless := http.NewServeMux()
	keyless.Handle("/", m.demand(m.Keys.Anthropic, anthropic, "X-Api-Key"))
	keyless.HandleFunc("GET /api/web/domain_info", func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, `{"can_fetch":true}`) })
	openAI.HandleFunc("GET /v1/responses", m.openAISocket)
	gemini.Handle("POST /v1beta/models/{call}", m.answer(geminiReply))
	gemini.HandleFunc("GET /v1/models", listModels)
	hosts := m.resellers()
	hosts[AnthropicHost], hosts[OpenAIHost], hosts[GeminiHost] = keyless, m.demand(m.Keys.OpenAI, openAI), m.demand(m.Keys.Gemini, gemini, "X-Goog-Api-Key")
	return hosts
}

func (m *Models) serveAnthropic(mux *http.ServeMux, prefix string) *http.ServeMux {
	mux.Handle("POST "+prefix+"/v1/messages", m.answer(anthropicReply))
	mux.HandleFunc("POST "+prefix+"/v1/messages/count_tokens", func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, `{"input_tokens":1}`) })
	return mux
}

func (m *Models) serveOpenAI(mux *http.ServeMux, prefix string) *http.ServeMux {
	mux.Handle("POST "+prefix+"/v1/responses", m.answer(openAIReply))
	mux.Handle("POST "+prefix+"/v1/chat/completions", m.answer(chatReply))
	mux.HandleFunc("GET "+prefix+"/v1/models", listModels)
	return mux
}

func listModels(w http.ResponseWriter, _ *http.Request) {
	sendJSON(w, `{"object":"list","data":[{"id":"practice","object":"model"}]}`)
}

// demand wants the key in one of the headers or as a bearer token, or a token that was issued for the host, on every route that mux has.
func (m *Models) demand(key string, mux *http.ServeMux, headers ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		good := isBearer && (token == key || m.lives(r.Host, token)) || slices.ContainsFunc(headers, func(h string) bool { return r.Header.Get(h) == key })
		if _, route := mux.Handler(r); route != "" && !good {
			sendError(w, http.StatusUnauthorized, "authentication_error", "invalid API key")
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (m *Models) answer(reply func(http.ResponseWriter, *http.Request, turn)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var t turn
		body, err := decoded(r)
		if err == nil {
			t, err = m.parse(body)
		}
		if err != nil {
			sendError(w, http.StatusBadRequest, "invalid_request_error", err.Error())
			return
		}
		reply(w, r, t)
	}
}

func (m *Models) openAISocket(w http.ResponseWriter, r *http.Request) {
	converse(m.log, w, r, func(message []byte) (frames [][]byte) {
		t, err := m.parse(message)
		if err != nil {
			return [][]byte{[]byte(errorBody(http.StatusBadRequest, "invalid_request_error", err.Error()))}
		}
		_, events := openAIResponse(t)
		for _, event := range events {
			frames = append(frames, []byte(event))
		}
		return frames
	})
}

func decoded(r *http.Request) ([]byte, error) {
	switch encoding := r.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
		return io.ReadAll(r.Body)
	case "gzip":
		body, err := gzip.NewReader(r.Body)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(body)
	case "zstd":
		body, err := zstd.NewReader(r.Body)
		if err != nil {
			return nil, err
		}
		defer body.Close()
		return io.ReadAll(body)
	default:
		return nil, fmt.Errorf("unknown Content-Encoding %q", encoding)
	}
}
