package carry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/egress/scan"
)

// Scanner looks for what a sandbox's own scan would. allowed are further fingerprints that pass.
func Scanner(secrets v1alpha1.Secrets, allowed []string) (*scan.Scanner, error) {
	rules := policy.Secrets{Waivers: allowed}
	for _, w := range secrets.Waivers {
		rules.Waivers = append(rules.Waivers, w.Fingerprint)
	}
	for _, pattern := range secrets.Patterns {
		rules.Patterns = append(rules.Patterns, policy.Pattern(pattern))
	}
	return scan.New(scan.Options{Secrets: rules})
}

// Secret is one in a file. It never holds the value.
type Secret struct {
	scan.Finding
	File string
	// Line is 0 if it is not known. Variable is the name that the line assigns to, if any.
	Line     int
	Variable string
}

func (s Secret) String() string {
	if s.Line == 0 {
		return s.Rule
	}
	return fmt.Sprintf("%s on line %d", s.Rule, s.Line)
}

var assignment = regexp.MustCompile(`^\s*(?:export\s+)?([A-Za-z_]\w{0,63})\s*=`)

// describe places a finding in the start of its file.
func describe(f scan.Finding, start []byte) Secret {
	secret := Secret{Finding: f}
	if f.Start <= len(start) {
		before := start[:f.Start]
		secret.Line = bytes.Count(before, []byte("\n")) + 1
		if match := assignment.FindSubmatch(before[bytes.LastIndexByte(before, '\n')+1:]); match != nil {
			secret.Variable = string(match[1])
		}
	}
	return secret
}

// AsCredential says how a sandbox gets the use of a secret without holding it.
func AsCredential(variable string) string {
	return "give it as a credential, which stays outside: cage auth set NAME --host HOST --env " + cmp.Or(variable, "VARIABLE")
}

// Secrets returns those in a file, or in a folder's files. unread is told of each that the scanner could not read to its end.
func Secrets(ctx context.Context, scanner *scan.Scanner, source string, unread func(file string, why error)) (found []Secret, err error) {
	root, err := filepath.EvalSymlinks(source)
	if err != nil {
		return nil, err
	}
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git": // It is never copied.
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		name := filepath.Join(source, path[len(root):])
		secrets, err := secretsIn(ctx, scanner, path)
		for _, secret := range secrets {
			secret.File = name
			found = append(found, secret)
		}
		if _, ofFile := errors.AsType[*fs.PathError](err); err != nil && !ofFile && ctx.Err() == nil {
			unread(name, err)
			return nil
		}
		return err
	})
	return found, err
}

func secretsIn(ctx context.Context, scanner *scan.Scanner, path string) (found []Secret, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	findings, err := scanner.Stream(ctx, file, scan.Body{MaxBytes: math.MaxInt64})
	for _, finding := range findings {
		start, _ := io.ReadAll(io.NewSectionReader(file, 0, maxFile)) // It only gives the line.
		found = append(found, describe(finding, start))
	}
	return found, err
}

// CheckServer refuses an MCP server whose command or URL holds a secret, since the agent can read both.
func CheckServer(server credential.Server) error {
	scanner, err := scan.New(scan.Options{})
	if err == nil && len(scanner.Bytes([]byte(server.URL+" "+strings.Join(server.Command, " ")))) > 0 {
		err = errors.New(`the agent could read the secret in that: use --token, or store it with "cage auth set" for the server's command to use`)
	}
	return err
}
