package sites

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// The other hosts that serve the makers' models.
const (
	BedrockHost        = "bedrock-runtime." + AWSRegion + ".amazonaws.com"
	BedrockControlHost = "bedrock." + AWSRegion + ".amazonaws.com"
	VertexHost         = "aiplatform.googleapis.com"
	AzureHost          = "practice.services.ai.azure.com"
	OpenRouterHost     = "openrouter.ai"
	// GatewayHost has every dialect under /llm.
	GatewayHost = "gateway.example.com"
	// OllamaHost is at a private address, and takes any key.
	OllamaHost = "ollama.example.com"
)

// The account at AWS.
const AWSRegion, AWSKeyID = "us-east-1", "PRACTICE"

func (m *Models) resellers() map[string]http.Handler {
	both := func(anthropic, openAI string) *http.ServeMux {
		return m.serveOpenAI(m.serveAnthropic(http.NewServeMux(), anthropic), openAI)
	}
	gateway, openRouter, vertex := both("/llm", "/llm"), both("/api", "/api"), http.NewServeMux()
	gateway.Handle("POST /llm/v1beta/models/{call}", m.answer(geminiReply))
	openRouter.HandleFunc("GET /api/v1/key", func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, `{"data":{}}`) })
	vertex.Handle("POST /v1/projects/{project}/locations/global/publishers/anthropic/models/{call}", m.answer(func(w http.ResponseWriter, r *http.Request, t turn) {
		t.Model, _, _ = strings.Cut(r.PathValue("call"), ":")
		anthropicReply(w, r, t)
	}))
	key, bedrock := m.Keys.Other, m.bedrock()
	return map[string]http.Handler{
		BedrockHost: bedrock, BedrockControlHost: bedrock, VertexHost: m.demand(rand.Text(), vertex),
		AzureHost: m.demand(key, both("/anthropic", "/openai"), "Api-Key", "X-Api-Key"), OpenRouterHost: m.demand(key, openRouter),
		GatewayHost: m.demand(key, gateway, "X-Api-Key", "X-Goog-Api-Key"), OllamaHost: both("", ""),
		OpenAILoginHost: m.issuer("/api/accounts/oauth/token", OpenAIHost), GoogleLoginHost: m.issuer("/token", VertexHost), MCPHost: m.demand(key, mcpServer()),
	}
}

func (m *Models) bedrock() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /inference-profiles", func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, `{"inferenceProfileSummaries":[]}`) })
	mux.Handle("POST /model/{model}/{verb}", m.answer(bedrockReply))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+m.Keys.Other && !m.signed(r) {
			w.WriteHeader(http.StatusForbidden)
			sendJSON(w, `{"message":"The signature or the key is not good."}`)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

var signedHeaders = regexp.MustCompile(`SignedHeaders=([^,]*)`)

// signed signs afresh what has arrived, and compares.
func (m *Models) signed(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	names, digest := signedHeaders.FindStringSubmatch(r.Header.Get("Authorization")), sha256.Sum256(body)
	at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	again, err := http.NewRequestWithContext(r.Context(), r.Method, "https://"+r.Host+r.RequestURI, bytes.NewReader(body))
	if names == nil || err != nil {
		return false
	}
	for name := range strings.SplitSeq(names[1], ";") {
		if values := r.Header.Values(name); values != nil {
			again.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	err = v4.NewSigner().SignHTTP(r.Context(), aws.Credentials{AccessKeyID: AWSKeyID, SecretAccessKey: m.Keys.Other}, again, hex.EncodeToString(digest[:]), "bedrock", AWSRegion, at)
	return err == nil && again.Header.Get("Authorization") == r.Header.Get("Authorization")
}

func bedrockReply(w http.ResponseWriter, r *http.Request, t turn) {
	t.Model = r.PathValue("model")
	whole, events := anthropicMessage(t)
	if verb := r.PathValue("verb"); verb != "invoke-with-response-stream" {
		sendJSON(w, map[string]string{"invoke": whole, "count-tokens": `{"inputTokens":1}`}[verb])
		return
	}
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	var headers eventstream.Headers
	for name, value := range map[string]string{":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"} {
		headers.Set(name, eventstream.StringValue(value))
	}
	for _, event := range events { // A client that has gone needs none.
		_ = eventstream.NewEncoder().Encode(w, eventstream.Message{Headers: headers, Payload: []byte(`{"bytes":"` + base64.StdEncoding.EncodeToString([]byte(event)) + `"}`)})
		_ = http.NewResponseController(w).Flush()
	}
}
