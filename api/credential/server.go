package credential

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
)

// Server is an MCP server that every agent is given: a command to run in the sandbox, or a URL.
type Server struct {
	Command []string `json:"command,omitempty"`
	URL     string   `json:"url,omitempty"`
	Private bool     `json:"private,omitempty"`
	// Tools, when not empty, are the only ones that may be called at the URL.
	Tools []string `json:"tools,omitempty"`
}

// Scope returns that of the server. header carries its token, and is empty if there is none.
func (m Server) Scope(name, header string) (Scope, error) {
	s := Scope{Version: Version, Name: name, Kind: MCP, Repos: []repo.Pattern{repo.Everything}, Server: &m}
	switch {
	case (m.URL == "") == (len(m.Command) == 0):
		return s, errors.New("an MCP server has either a URL or a command")
	case m.URL == "" && (header != "" || m.Private || len(m.Tools) > 0):
		return s, errors.New("only a server with a URL has a token, an address or a list of tools: cage cannot come between the agent and a command")
	case m.URL == "":
		return s, nil
	}
	at, err := Address(m.URL, m.Private)
	switch {
	case err != nil:
	case at.PlainHTTP:
		err = errors.New("an MCP server's URL starts with https")
	case policy.CopilotHost(at.Host) || policy.OnForge(policy.ForgeHosts(repo.Repo{Host: repo.GitHub}), at.Host):
		err = errors.New("GitHub's MCP server could push and merge, round the sandbox's rules: use gh")
	}
	if s.Hosts, s.Routes = []string{at.Host}, []policy.Route{{PathPrefix: at.PathPrefix}}; header != "" {
		s.Header, s.Env = header, "MCP_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"_TOKEN"
	}
	return s, err
}

func (s Scope) checkServer() error {
	want, err := s.Server.Scope(s.Name, s.Header)
	if err == nil && (!slices.Equal(want.Hosts, s.Hosts) || !reflect.DeepEqual(want.Routes, s.Routes)) {
		err = errors.New("the hosts or the routes are not those of the server")
	}
	if err == nil && s.Header != "" {
		err = s.checkHeader()
	}
	return err
}

// ForAgent is the server as an agent's settings have it.
func (s Scope) ForAgent() profile.MCPServer {
	server := profile.MCPServer{Name: s.Name, Command: s.Server.Command, URL: s.Server.URL}
	if strings.EqualFold(s.Header, "Authorization") {
		server.Headers = map[string]string{s.Header: "Bearer " + s.Placeholder()}
	} else if s.Header != "" {
		server.Headers = map[string]string{s.Header: s.Placeholder()}
	}
	return server
}
