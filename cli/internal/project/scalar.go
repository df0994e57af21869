package project

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/spec"
)

// readScalar reads text as the type that the schema wants, and never as the one that YAML guesses.
func readScalar(text string, s schema, path string) (*node, error) {
	n := &node{kind: textKind}
	var err error
	if path == "services[].ports[]" {
		if text, err = readPort(text); err != nil {
			return nil, err
		}
	}
	switch truth, _ := readTruth(text); {
	case path == "git.forcePush" && truth == "false":
		n.text = string(v1alpha1.ForcePushNever)
	case s.XIntOrString:
		n.text, err = readQuantity(text, path)
	case s.Type == "boolean":
		n.kind = truthKind
		n.text, err = readTruth(text)
	case s.Type == "integer":
		n.kind = numberKind
		n.text, err = readNumber(text, s, path)
	case len(s.Enum) > 0:
		n.text, err = readChoice(text, s)
	default:
		n.text, err = readText(text, s, path)
	}
	return n, err
}

func readQuantity(text, path string) (string, error) {
	read := spec.Size
	switch {
	case strings.HasSuffix(path, ".cpu"):
		read = spec.Cores
	case path == "network.readAllowance":
		read = spec.Allowance
	case strings.HasSuffix(path, "limits.memory"):
		read = spec.MemoryLimit
	}
	quantity, err := read(text)
	if err != nil {
		return "", err
	}
	return quantity.String(), nil
}

func readTruth(text string) (string, error) {
	switch word, distance := nearest(text, []string{"true", "false", "yes", "no", "on", "off"}); {
	case distance > 0:
		return "", fmt.Errorf("%s is not true or false", quote(text))
	case word == "true" || word == "yes" || word == "on":
		return "true", nil
	}
	return "false", nil
}

func readNumber(text string, s schema, path string) (string, error) {
	number, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	switch {
	case err != nil:
		return "", fmt.Errorf("%s is not a whole number", quote(text))
	case path == "version" && number > Version:
		return "", fmt.Errorf("this cage reads format %d, and not %d: upgrade it", Version, number)
	case s.Minimum != nil && float64(number) < *s.Minimum:
		return "", fmt.Errorf("%d is less than %.0f", number, *s.Minimum)
	case s.Maximum != nil && float64(number) > *s.Maximum:
		return "", fmt.Errorf("%d is more than %.0f", number, *s.Maximum)
	}
	return strconv.FormatInt(number, 10), nil
}

func readChoice(text string, s schema) (string, error) {
	var choices []string
	for _, choice := range s.Enum {
		choices = append(choices, strings.Trim(string(choice.Raw), `"`))
	}
	choice, distance := nearest(text, choices)
	if distance == 0 {
		return choice, nil
	}
	err := fmt.Errorf("%s is not one of %s", quote(text), strings.Join(choices, ", "))
	if distance <= len(choice)/2 { // A wild guess could be the loosest choice.
		err = fmt.Errorf("%w: did you mean %q?", err, choice)
	}
	return "", err
}

func readText(text string, s schema, path string) (string, error) {
	if strings.ContainsAny(text, "\x00"+string(utf8.RuneError)) {
		return "", errors.New("it is not text: save the file as UTF-8")
	}
	if s.MaxLength != nil && int64(len(text)) > *s.MaxLength {
		return "", fmt.Errorf("it is longer than %d bytes", *s.MaxLength)
	}
	if s.MinLength != nil && text == "" {
		return "", errors.New("it is empty")
	}
	text, err := canonicalText(text, path)
	if err != nil {
		return "", err
	}
	switch matches, _ := regexp.MatchString(s.Pattern, text); { // The API server has compiled it too.
	case matches:
		return text, nil
	case strings.HasSuffix(path, "name"):
		return "", fmt.Errorf("%s is not a name of lower-case letters, digits and hyphens, such as %q", quote(text), strings.TrimLeft(repo.Label(text), "0123456789-"))
	}
	return "", fmt.Errorf("%s does not have the form %s", quote(text), s.Pattern)
}

// canonicalText gives the canonical form of a text that has one, or says why it could never work.
func canonicalText(text, path string) (string, error) {
	switch strings.NewReplacer("network.allow[]", "rule", "network.deny[]", "rule").Replace(path) {
	case "agent.name", "services[].name":
		return strings.ToLower(text), nil
	case "dotfiles[]", "copy[]":
		name := filepath.Clean(strings.TrimPrefix(strings.TrimPrefix(text, "~/"), "$HOME/"))
		if !filepath.IsLocal(name) || name == "." || name == "~" {
			return "", fmt.Errorf("%s is not a path inside the folder that it is copied from", quote(text))
		}
		return name, nil
	case "idleTimeout":
		return spec.IdleTimeout(text)
	case "base":
		return text, repo.CheckBranch(text)
	case "packages[]":
		text = strings.ToLower(text)
		return text, images.CheckPackage(text)
	case "env[].name", "services[].env[].name":
		return text, profile.Variable{Name: text}.Check()
	case "services[].data[]":
		return strings.TrimSuffix(text, "/"), nil
	case "rule.methods[]":
		return readMethod(text)
	case "rule.pathPrefix":
		return readPathPrefix(text)
	case "rule.startsAt", "rule.expiresAt":
		if _, err := time.Parse(time.RFC3339, text); err != nil {
			return "", fmt.Errorf("%s is not a time such as 2030-01-31T12:00:00Z", quote(text))
		}
	case "git.protectedPaths[]", "git.unprotectedPaths[]":
		if err := policy.CheckPathPattern(text); err != nil {
			return "", fmt.Errorf("%s: %w", quote(text), err)
		}
	case "git.readRepos[]":
		r, err := spec.Repo(text)
		return r.URL(), err
	case "secrets.patterns[].regex":
		return text, v1alpha1.Pattern{Regex: text}.Check()
	}
	return text, nil
}
