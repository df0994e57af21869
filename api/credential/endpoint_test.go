package credential

import (
	"fmt"
	"strings"
	"testing"
)

func TestEndpointsAsPeopleGiveThem(t *testing.T) {
	for e, want := range map[Endpoint]string{
		{Provider: Gateway, URL: "https://LLM.example.com/proxy/v1/"}:  "https://LLM.example.com/proxy/v1/models",
		{Provider: Azure, URL: "https://a.openai.azure.com/openai/v1"}: "https://a.openai.azure.com/openai/v1/models",
		{Provider: Ollama, URL: "http://192.168.1.5:11434"}:            "http://192.168.1.5:11434/v1/models",
		{Provider: Ollama, URL: "http://localhost:11434"}:              "localhost is the sandbox",
		{Provider: Gateway, URL: "http://llm.example.com"}:             "only over https",
		{Provider: Gateway, URL: "https://me:pw@llm.example.com"}:      "password",
		{Provider: Gateway, URL: `https://llm.example.com/"a`}:         "is not https://",
		{Provider: Gateway, URL: "https://llm.example.com/../admin"}:   "is not https://",
		{Provider: Gateway}:                                               "needs a URL",
		{Provider: Bedrock, Region: "evil.example/"}:                      "need a region",
		{Provider: Vertex, Region: "global"}:                              "project",
		{Provider: OpenRouter, Model: "--dangerously-skip-permissions x"}: "not a model's name",
	} {
		s, err := e.Scope("mine")
		if err == nil {
			if err = s.Check(); err == nil {
				err = fmt.Errorf("good, and tried at %s", s.Probe())
			}
		}
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", e, err, want)
		}
	}
}

func TestGitHubsMCPServerIsRefused(t *testing.T) {
	for url, refused := range map[string]bool{"https://api.githubcopilot.com/mcp/": true, "https://api.github.com/mcp": true, "https://mcp.example.com/mcp": false} {
		if _, err := (Server{URL: url}).Scope("mine", "Authorization"); (err != nil) != refused {
			t.Errorf("%s: %v", url, err)
		}
	}
}
