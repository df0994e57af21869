package profile

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/refusal"
)

// MCPServer is a command, or a URL and its headers, which hold only placeholders.
//
// +kubebuilder:object:generate=false
type MCPServer struct {
	Name, URL string
	Command   []string
	Headers   map[string]string
}

// server is one in the settings of any agent but OpenCode, which has Command as a list.
type server[Command any] struct {
	Type    string            `json:"type,omitempty"`
	Command Command           `json:"command,omitzero"`
	Args    []string          `json:"args,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

func inJSON[T any](value T) string {
	text, _ := json.Marshal(value) // It holds only text.
	return string(text)
}

// configure gives a known agent the MCP servers and the denied commands in its own terms, beside the user's own settings.
// It returns the arguments for that, and the files that they name. Claude Code's and Codex's rules are in their system settings, which the pod mounts.
func (p *Profile) configure(c Choices) (args []string, settings []File) {
	readOnly := func(name, content string) string {
		settings = append(settings, File{name, content})
		return path.Join(layout.SessionDir, name)
	}
	servers := map[string]server[string]{}
	for _, s := range c.Servers {
		if servers[s.Name] = (server[string]{Type: "http", URL: s.URL, Headers: s.Headers}); s.URL == "" {
			servers[s.Name] = server[string]{Command: s.Command[0], Args: s.Command[1:]}
		}
	}
	switch path.Base(p.Command[0]) {
	case "claude":
		if len(servers) > 0 {
			args = []string{`--mcp-config={"mcpServers":` + inJSON(servers) + "}"}
		}
	case "codex": // A string or a list of them reads the same in JSON and in TOML.
		if c.Search {
			args = []string{"-c", "model_providers.cage.supports_standalone_web_search=true"}
		}
		for _, s := range c.Servers {
			set := func(key, value string) { args = append(args, "-c", "mcp_servers."+s.Name+"."+key+"="+value) }
			if s.URL == "" {
				set("command", inJSON(s.Command[0]))
				set("args", inJSON(s.Command[1:]))
				continue
			}
			set("url", inJSON(s.URL))
			for name, value := range s.Headers {
				set("http_headers."+name, inJSON(value))
			}
		}
	case "gemini":
		p.Files = append(p.Files, File{".gemini/extensions/cage/gemini-extension.json", `{"name": "cage", "version": "1.0.0", "mcpServers": ` + inJSON(servers) + "}"})
		var rules strings.Builder
		for _, command := range c.Denied {
			fmt.Fprintf(&rules, "[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = %q\ndecision = \"deny\"\npriority = 999\ndenyMessage = %q\n",
				command, RefuseCommand(command).Error())
		}
		if len(c.Denied) > 0 {
			args = []string{"--admin-policy=" + readOnly("gemini.toml", rules.String())}
		}
	case "copilot":
		if len(servers) > 0 {
			args = []string{`--additional-mcp-config={"mcpServers":` + inJSON(servers) + "}"}
		}
		for _, command := range c.Denied {
			args = append(args, "--deny-tool=shell("+command+":*)")
		}
	case "opencode":
		p.Env = append(p.Env, Variable{"OPENCODE_CONFIG", readOnly("opencode.json", openCodeSettings(c))})
	case "pi":
		if len(servers) > 0 {
			args = []string{"--extension", readOnly("pi.js", "export default pi => Object.entries("+inJSON(servers)+").forEach(server => pi.registerMcpServer(...server))\n")}
		}
	}
	return args, settings
}

func openCodeSettings(c Choices) string {
	servers, rules := map[string]server[[]string]{}, map[string]string{}
	for _, s := range c.Servers {
		servers[s.Name] = server[[]string]{Type: map[bool]string{true: "local", false: "remote"}[s.URL == ""], Command: s.Command, URL: s.URL, Headers: s.Headers}
	}
	for _, command := range c.Denied {
		rules[command+" *"] = "deny"
	}
	return fmt.Sprintf(`{"mcp": %s, "permission": {"bash": %s}}`, inJSON(servers), inJSON(rules))
}

// RefuseCommand is the refusal of a command that the sandbox's settings deny.
func RefuseCommand(command string) *refusal.Error {
	return &refusal.Error{
		Rule: audit.RuleCommandDenied, What: fmt.Sprintf("the command %q", command),
		Why: "the sandbox's commands.deny names it", Hint: "do without it, or ask the user to run it",
	}
}
