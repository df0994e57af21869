package project

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"
	"go.yaml.in/yaml/v3"
)

// shortKey is the field that bare text at path stands for, or "".
func shortKey(path string) string {
	switch path {
	case "agent":
		return "name"
	case "network":
		return "mode"
	case "network.allow[]", "network.deny[]":
		return "host"
	}
	return ""
}

func isEnv(path string) bool { return path == "env" || path == "services[].env" }

// isWords reports whether the list at path may be written as one text.
func isWords(path string) bool {
	return path == "packages" || path == "services[].command" || path == "services[].args"
}

// longForm rewrites the short forms, and those of a compose file, as the CRD has them.
func longForm(y *yaml.Node, path string) (*yaml.Node, error) {
	text := func(value string) *yaml.Node {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: string(textKind), Value: value, Line: y.Line}
	}
	object := func(line int, content ...*yaml.Node) *yaml.Node {
		return &yaml.Node{Kind: yaml.MappingNode, Content: content, Line: line}
	}
	list := &yaml.Node{Kind: yaml.SequenceNode, Line: y.Line}
	name, value, assigns := strings.Cut(y.Value, "=")
	switch {
	case y.Kind == yaml.ScalarNode && shortKey(path) != "":
		return object(y.Line, text(shortKey(path)), y), nil
	case assigns && strings.HasSuffix(path, "env[]"):
		return object(y.Line, text("name"), text(name), text("value"), text(value)), nil
	case y.Kind == yaml.SequenceNode && path == "setup":
		var script strings.Builder
		for _, line := range y.Content {
			if line.Kind != yaml.ScalarNode || !strings.HasPrefix(line.ShortTag(), "!!") {
				return line, errors.New("put this command in quotes")
			}
			script.WriteString(line.Value + "\n")
		}
		return text(script.String()), nil
	case y.Kind == yaml.ScalarNode && isWords(path):
		parser := shellwords.NewParser()
		words, err := parser.Parse(y.Value)
		if err != nil || parser.Position >= 0 {
			return y, errors.New(`no shell reads this, so write it as a list, such as [sh, -c, "first && second"]`)
		}
		for _, word := range words {
			if path == "packages" {
				word = strings.TrimSuffix(word, ",")
			}
			list.Content = append(list.Content, text(word))
		}
	case y.Kind == yaml.MappingNode && (isEnv(path) || path == "services"):
		for pair := range slices.Chunk(y.Content, 2) {
			fields := []*yaml.Node{text("value"), pair[1]}
			if path == "services" {
				fields = cmp.Or(pair[1].Alias, pair[1]).Content
			}
			if path == "services" && cmp.Or(pair[1].Alias, pair[1]).Kind != yaml.MappingNode {
				return pair[0], errors.New("each service has keys and values, such as image")
			}
			list.Content = append(list.Content, object(pair[0].Line, append([]*yaml.Node{text("name"), pair[0]}, fields...)...))
		}
	default:
		return y, nil
	}
	return list, nil
}

// readPort reads a service's port as a compose file has it. The agent shares the service's network, so no port is mapped.
func readPort(text string) (string, error) {
	parts := strings.Split(strings.TrimSuffix(text, "/tcp"), ":")
	inner := parts[len(parts)-1]
	if len(parts) > 1 && parts[len(parts)-2] != inner {
		return "", fmt.Errorf("%s maps one port to another, and a service is reached at its own: write %s", quote(text), quote(inner))
	}
	return inner, nil
}
