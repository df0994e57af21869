package scaffold

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/v1alpha1"
)

var (
	bareWord     = regexp.MustCompile(`^[A-Za-z/][\w./+-]*$`)
	placeInError = regexp.MustCompile(`^\.cage\.yaml(:\d+)?: `)
)

// Rule is a rule and where it came from.
type Rule struct {
	v1alpha1.Rule
	// Source is the comment above it.
	Source string
}

// page is YAML, a line at a time: no encoder writes comments, and keeps a rule on one line.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(plain.Line(fmt.Sprintf(format, args...)) + "\n")
}

// scalar formats text so that YAML reads it as that text. Go's escapes are all YAML's too.
func scalar(text string) string {
	keywords := []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
	if bareWord.MatchString(text) && !slices.Contains(keywords, strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(text)
}

func flow[T any](items []T, spell func(T) string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = spell(item)
	}
	return "[" + strings.Join(words, ", ") + "]"
}

func number(n int32) string { return strconv.Itoa(int(n)) }

// Grants returns allow rules as YAML, indented as in the file that Draft writes.
func Grants(rules []Rule) string {
	var p page
	p.line("network:")
	p.rules("allow", rules)
	return p.String()
}

func (p *page) rules(key string, rules []Rule) {
	p.line("  %s:", key)
	for i, rule := range rules {
		if i == 0 || rule.Source != rules[i-1].Source {
			p.line("    # %s", rule.Source)
		}
		fields := "host: " + scalar(rule.Host)
		if len(rule.Ports) > 0 {
			fields += ", ports: " + flow(rule.Ports, number)
		}
		if len(rule.Methods) > 0 {
			fields += ", methods: " + flow(rule.Methods, scalar)
		}
		if rule.PathPrefix != "" {
			fields += ", pathPrefix: " + scalar(rule.PathPrefix)
		}
		if rule.Private {
			fields += ", private: true"
		}
		if rule.RawTCP {
			fields += ", rawTCP: true"
		}
		p.line("    - {%s}", fields)
	}
}

func (p *page) env(indent string, variables []profile.Variable) {
	p.line("%senv:", indent)
	for _, v := range variables {
		p.line("%s  - {name: %s, value: %s}", indent, scalar(v.Name), scalar(v.Value))
	}
}

func (p *page) service(s v1alpha1.Service) {
	p.line("  - name: %s", scalar(s.Name))
	p.line("    image: %s", scalar(s.Image))
	if s.User != nil {
		p.line("    user: %d", *s.User)
	}
	for _, list := range [][2]string{
		{"command", flow(s.Command, scalar)}, {"args", flow(s.Args, scalar)}, {"ports", flow(s.Ports, number)}, {"data", flow(s.Data, scalar)},
	} {
		if list[1] != "[]" {
			p.line("    %s: %s", list[0], list[1])
		}
	}
	if len(s.Env) > 0 {
		p.env("    ", s.Env)
	}
	if limits := s.Resources.Limits; limits != (v1alpha1.Amounts{}) {
		p.WriteString("    resources:\n      limits:\n")
		if limits.CPU != nil {
			p.line("        cpu: %s", limits.CPU)
		}
		if limits.Memory != nil {
			p.line("        memory: %s", limits.Memory)
		}
	}
}

func (d draft) render(left []string) []byte {
	var p page
	p.WriteString(`# How cage sets up this repository's sandboxes. An agent can edit this file, so a
# version counts only once you have read it and run "cage config accept".
version: 1

# ` + profile.Listed() + ` or none. Its model's API and this repository need no rule.
`)
	p.line("agent:")
	p.line("  name: %s", scalar(string(d.agent)))

	if len(d.tools) > 0 {
		p.WriteString("\n# These win over the project's files. Remove a line to follow its file instead.\ntools:\n")
	}
	for _, tool := range d.tools {
		p.line("  %s: %s # from %s", scalar(tool.Name), scalar(tool.Version), cmp.Or(tool.File, "no file: it is cage's choice"))
	}
	p.WriteString("\n# Debian packages to add to the image. The agent is not root, and cannot install them.\n")
	if len(d.packages) > 0 {
		p.line("packages: %s", flow(d.packages, scalar))
	} else {
		p.line("# packages: [postgresql-client]")
	}
	p.WriteString("\n# A script that runs once in /workspace, after the clone.\n")
	if len(d.setup) > 0 {
		p.line("setup: |")
	} else {
		p.WriteString("# setup: |\n#   make dependencies\n")
	}
	for line := range strings.Lines(strings.Join(d.setup, "\n")) {
		p.line("  %s", strings.TrimSpace(line))
	}
	if len(d.env) > 0 {
		p.WriteString("\n# The agent can read these, so they are no place for a credential.\n")
		p.env("", d.env)
	}
	if len(d.services) > 0 {
		p.WriteString("\n# Each runs beside the agent, behind the same firewall, and is reached by its name.\nservices:\n")
		for _, s := range d.services {
			p.service(s)
		}
	}
	if d.engine != "" {
		p.WriteString("\n# Docker and compose. Whoever runs the instance must permit them, as with \"cage up --engine\".\n")
		p.line("engine: true # %s", d.engine)
	}
	if len(d.denied) > 0 {
		p.WriteString("\n# The agent is stopped from running these. That guards against accidents, and is no boundary.\ncommands:\n")
		p.line("  deny: %s", flow(d.denied, scalar))
	}
	p.WriteString(`
network:
  # Only the hosts below can be reached. After a run, "cage logs BRANCH --denied --rules"
  # prints what was missing. A host on a company's own network needs "private: true".
  mode: Allowlist
`)
	p.rules("allow", d.allow)
	if len(d.allow) == 0 {
		p.line("    # - {host: docs.example.com, methods: [GET, HEAD]}")
	}
	if len(d.deny) > 0 {
		p.rules("deny", d.deny)
	}
	if len(left) > 0 {
		p.WriteString("\n# Left out:\n")
	}
	for _, line := range left {
		p.line("# - %s", line)
	}
	return []byte(p.String())
}
