// Package podinit is the init container's second job: it lays out the volumes, and
// gives the agent's container all that cage needs there, whatever its image.
package podinit

import (
	"crypto/x509"
	_ "embed"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/cmd/cage-agent/internal/gitwrap"
	"cage.dev/cage/cli/cmd/cage-agent/internal/rails"
)

// MakeFolders gives each container its own folder on the pod's two volumes. It
// touches nothing inside them, since the agent's may hold anything.
func MakeFolders() error {
	for _, folder := range []struct {
		volume, name string
		uid          int
	}{
		{layout.WorkVolumeDir, layout.WorkspaceSubPath, layout.AgentUID},
		{layout.WorkVolumeDir, layout.HomeSubPath, layout.AgentUID},
		{layout.WorkVolumeDir, layout.TmpSubPath, layout.AgentUID},
		{layout.StateVolumeDir, layout.EgressSubPath, layout.EgressUID},
		{layout.StateVolumeDir, layout.DispatcherSubPath, layout.DispatcherUID},
	} {
		if err := makeFolder(folder.volume, folder.name, folder.uid); err != nil {
			return err
		}
	}
	return nil
}

func makeFolder(volume, name string, uid int) error {
	path := filepath.Join(volume, name)
	err := os.Mkdir(path, 0o755)
	if err == nil || errors.Is(err, fs.ErrExist) {
		err = os.Lchown(path, uid, uid)
	}
	if err != nil {
		return fmt.Errorf("lay out the volumes: %w", err)
	}
	return nil
}

//go:embed tmux.conf
var tmuxConfig []byte

// Write fills dir with the program, the trust stores, and the configuration of git and tmux.
func Write(dir string, s session.Session, program, publicRoots []byte) error {
	bundle := append([]byte(s.CACert), publicRoots...)
	store, storeErr := trustStore(bundle)
	policy, policyErr := browserPolicy(s.CACert)
	err := errors.Join(storeErr, policyErr)
	if err != nil {
		return err
	}
	bin := filepath.Join(dir, filepath.Base(layout.KitBinDir))
	self := filepath.Base(layout.AgentBinary)
	err = errors.Join(
		os.RemoveAll(bin), // The init container runs again when the node restarts.
		os.Mkdir(bin, 0o755),
		os.WriteFile(filepath.Join(bin, self), program, 0o755),
		os.Symlink(self, filepath.Join(bin, "gh")),
		os.Symlink(self, filepath.Join(bin, approval.Program)),
		os.Symlink(self, filepath.Join(bin, gitwrap.HelperName)),
		os.WriteFile(filepath.Join(bin, "git"), []byte(gitwrap.Wrapper(layout.KitBinDir, layout.WorkspaceDir, s.Repo.Host)), 0o755),
		os.WriteFile(filepath.Join(dir, layout.BundleName), bundle, 0o644),
		os.WriteFile(filepath.Join(dir, layout.TrustStoreName), store, 0o644),
		os.WriteFile(filepath.Join(dir, layout.BrowserPolicyName), policy, 0o644),
		os.WriteFile(filepath.Join(dir, layout.GitConfigName), []byte(gitConfig(s.Repo)), 0o644),
		os.WriteFile(filepath.Join(dir, layout.TmuxConfigName), tmuxConfig, 0o644),
		writeHooks(dir, s.Denied),
		rails.Write(dir, s.Denied),
	)
	if err != nil {
		return fmt.Errorf("write the agent's tools volume: %w", err)
	}
	return nil
}

// LinkGitConfig makes git's defaults part of the agent's own configuration too, unless it
// has one there: Gemini CLI hides the system's from the commands that it runs.
func LinkGitConfig(home string) error {
	path := filepath.Join(home, ".config", "git", "config")
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	include := fmt.Appendf(nil, "[include]\n\tpath = %s/%s\n", layout.KitDir, layout.GitConfigName)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, include, 0o644)
}

func trustStore(bundle []byte) ([]byte, error) {
	var entries []pkcs12.TrustStoreEntry
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil && len(entries) == 0 {
			return nil, fmt.Errorf("read the sandbox's CA: %w", err)
		}
		if err == nil { // Go rejects a few old public roots, which only raw TCP could need.
			entries = append(entries, pkcs12.TrustStoreEntry{Cert: cert, FriendlyName: fmt.Sprintf("ca-%d", len(entries))})
		}
	}
	store, err := pkcs12.Passwordless.EncodeTrustStoreEntries(entries, "")
	if err != nil {
		return nil, fmt.Errorf("encode Java's trust store: %w", err)
	}
	return store, nil
}

// browserPolicy adds the sandbox's CA to the roots that Chromium brings with it.
func browserPolicy(ca string) ([]byte, error) {
	var policy struct{ CACertificates [][]byte } // Each is DER in base64.
	for block, rest := pem.Decode([]byte(ca)); block != nil; block, rest = pem.Decode(rest) {
		policy.CACertificates = append(policy.CACertificates, block.Bytes)
	}
	return json.Marshal(policy)
}

// gitConfig holds defaults only: the image's configuration and the agent's own come after it.
func gitConfig(own repo.Repo) string {
	var b strings.Builder
	// push.negotiate stays off: the git host also admits to commits that no branch has, which the mirror lacks.
	b.WriteString("[user]\n\tname = cage agent\n\temail = agent@cage.invalid\n[push]\n\tautoSetupRemote = true\n")
	// Asking for locks would add a refusal to every push, and an upload is silent while it is scanned.
	b.WriteString("[lfs]\n\tlocksverify = false\n\tactivitytimeout = 1800\n")
	forges := []repo.Repo{own}
	if !own.OnGitHub() {
		forges = append(forges, repo.Repo{Host: repo.GitHub})
	}
	for _, forge := range forges { // ssh has no way out, so submodules in that form go over https.
		fmt.Fprintf(&b, "[url \"https://%s/\"]\n", forge.Host)
		for _, prefix := range sshPrefixes(forge) {
			fmt.Fprintf(&b, "\tinsteadOf = %s\n", prefix)
		}
	}
	b.WriteString("[include]\n\tpath = /etc/gitconfig\n")
	return b.String()
}

// sshPrefixes are the ways that an ssh address on a git host can start.
func sshPrefixes(forge repo.Repo) []string {
	servers := []string{forge.Hostname(), forge.Hostname() + ":22"}
	if forge.OnGitHub() {
		servers = append(servers, "ssh.github.com:443") // For networks that close port 22.
	}
	var prefixes []string
	for _, user := range []string{"git@", ""} {
		prefixes = append(prefixes, user+forge.Hostname()+":", user+forge.Hostname()+":/")
		for _, scheme := range []string{"ssh", "git+ssh", "ssh+git"} {
			for _, server := range servers {
				prefixes = append(prefixes, scheme+"://"+user+server+"/")
			}
		}
	}
	return prefixes
}
