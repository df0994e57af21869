package verify

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
	"cage.dev/cage/egress/scan"
)

const (
	maxFile     = 4 << 20
	maxWarnings = 20
)

// noCredential has the egress scan the places where a credential would be: only
// the egress knows the exact values.
func (s Sandbox) noCredential(ctx context.Context) (string, error) {
	for _, path := range []string{layout.PolicyFile, layout.ForgeSocket, "/var/run/secrets/kubernetes.io/serviceaccount/token"} {
		if _, err := os.Stat(path); err == nil {
			return "", fmt.Errorf("the agent can see %s", path)
		}
	}
	places, _ := filepath.Glob("/proc/[0-9]*/environ") // The patterns are well-formed.
	places = append(places, layout.SessionFile, filepath.Join(s.Workspace, ".git", "config"))
	for _, name := range []string{
		".gitconfig", ".git-credentials", ".netrc", ".npmrc", ".config/gh/hosts.yml",
		".claude.json", ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".gemini/.env",
	} {
		places = append(places, filepath.Join(s.Home, name))
	}
	read, sawPlaceholder := 0, false
	for _, place := range places {
		content, err := os.ReadFile(place)
		if err != nil || len(content) == 0 {
			continue
		}
		read, sawPlaceholder = read+1, sawPlaceholder || bytes.Contains(content, []byte(policy.ForgePlaceholder))
		reply, err := inside.Post(ctx, report.ScanPath, content)
		switch {
		case reply.Rule == "secret.found":
			return "", fmt.Errorf("%s holds a secret", place)
		case err != nil || reply.Rule != "":
			return "", agentcmd.Unproved("the egress did not scan %s: %s", place, why(reply, err))
		}
	}
	if reply, _ := inside.Post(ctx, report.ScanPath, []byte(s.probeKey())); reply.Rule != "secret.found" || !sawPlaceholder {
		return "", agentcmd.Unproved("the search does not find the placeholder, or a generated key")
	}
	return fmt.Sprintf("%d environments and credential files hold only placeholders", read), nil
}

// committedSecrets warns of what the agent can read in the branch's files. The push scanner judges only what a push adds.
func (s Sandbox) committedSecrets(ctx context.Context) []string {
	warnings := []string{}
	git := exec.CommandContext(ctx, "git", "-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false", "archive", "HEAD")
	git.Dir = s.Workspace
	out, err := git.StdoutPipe()
	scanner, scanErr := scan.New(scan.Options{})
	if err != nil || scanErr != nil || git.Start() != nil {
		return []string{"the repository's files could not be searched for secrets"}
	}
	found := 0
	for files := tar.NewReader(out); ; {
		header, err := files.Next()
		if err != nil {
			break
		}
		content, _ := io.ReadAll(io.LimitReader(files, maxFile)) // The next header shows a failure.
		for _, f := range scanner.Bytes(content) {
			if found++; found <= maxWarnings {
				line := 1 + bytes.Count(content[:min(f.Start, len(content))], []byte("\n"))
				warnings = append(warnings, fmt.Sprintf("a secret is already committed: %s, line %d (%s)", header.Name, line, f.Rule))
			}
		}
	}
	if found > maxWarnings {
		warnings = append(warnings, fmt.Sprintf("and %d more", found-maxWarnings))
	}
	_, _ = io.Copy(io.Discard, out)
	if git.Wait() != nil {
		warnings = append(warnings, "the repository's files could not all be searched for secrets")
	}
	return warnings
}
