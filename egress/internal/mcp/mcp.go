// Package mcp judges the messages that an agent sends to an MCP server.
package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// message is all that one can carry. It is encoded afresh, so a repeated key hides nothing.
type message struct {
	Version string                     `json:"jsonrpc"`
	ID      json.RawMessage            `json:"id,omitempty"`
	Method  string                     `json:"method,omitempty"`
	Params  map[string]json.RawMessage `json:"params,omitzero"`
	Result  json.RawMessage            `json:"result,omitempty"`
	Error   json.RawMessage            `json:"error,omitempty"`
}

// Limit returns the message to send in place of body, unless that calls another tool than these, or reads a resource or a prompt.
func Limit(body io.Reader, tools []string) ([]byte, error) {
	var m message
	if json.NewDecoder(body).Decode(&m) != nil {
		return nil, errors.New("its body is not one JSON-RPC message")
	}
	var tool string
	_ = json.Unmarshal(m.Params["name"], &tool) // What is no text names none.
	harmless := strings.HasPrefix(m.Method, "notifications/") || strings.HasSuffix(m.Method, "/list") ||
		slices.Contains([]string{"", "initialize", "server/discover", "ping", "logging/setLevel"}, m.Method)
	if !harmless && (m.Method != "tools/call" || !slices.Contains(tools, tool)) {
		return nil, fmt.Errorf("the sandbox may use only these of the server's tools: %s", strings.Join(tools, ", "))
	}
	if m.Method == "tools/call" { // Some servers take a key in any case.
		maps.DeleteFunc(m.Params, func(key string, _ json.RawMessage) bool { return key != "name" && strings.EqualFold(key, "name") })
	}
	return json.Marshal(m)
}
