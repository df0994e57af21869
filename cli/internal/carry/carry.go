// Package carry picks the user's files for a sandbox, and leaves their credentials behind.
package carry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/egress/scan"
)

const (
	maxFile  = 4 << 20
	maxFiles = 5000
	// maxDepth also ends a loop of links.
	maxDepth = 12
)

// Logins are opaque, so the scan cannot be relied on to know them.
var loginFile = regexp.MustCompile(`(?i)credential|^auth\.json$|^oauth_creds|^hosts\.yml$|^id_|_history$|\.(pem|key|p12)$|` +
	`^\.(netrc|npmrc|pypirc|pgpass|claude\.json|git|ssh|gnupg|aws|kube|docker)$`)

// Stage gathers copies of the user's files in a folder.
type Stage struct {
	Dir     string
	Scanner *scan.Scanner
	// Skipped is told of each file, or part of one, that is left out.
	Skipped func(name, why string)
	// Files counts those that Dir has.
	Files int

	seen int
}

// edit changes a file on its way. It returns nil to leave it out.
type edit func(name string, content []byte) []byte

// AddHome copies those of the paths under home that exist, and makes settings fit a sandbox of the agent, which may be nil.
func (s *Stage) AddHome(ctx context.Context, home string, paths []string, agent *profile.Profile) error {
	return s.add(home, paths, func(name string, content []byte) []byte {
		switch {
		case name == ".gitconfig" || name == ".config/git/config":
			s.addGitSettings(ctx, filepath.Join(home, name))
			return nil
		case strings.HasPrefix(path.Base(name), ".env"): // The agents keep their keys there.
			s.Skipped(name, "its name is that of a credential")
			return nil
		}
		return s.fitSettings(name, content, home, agent)
	})
}

// AddCheckout copies files of a checkout as they are.
func (s *Stage) AddCheckout(dir string, paths []string) error {
	return s.add(dir, paths, func(_ string, content []byte) []byte { return content })
}

func (s *Stage) add(root string, paths []string, fit edit) error {
	for _, name := range paths {
		if err := s.copy(root, name, 0, fit); err != nil {
			return err
		}
	}
	return nil
}

// copy follows links, as dotfile managers make them.
func (s *Stage) copy(root, name string, depth int, fit edit) error {
	if s.seen++; s.seen > maxFiles {
		return errors.New("there are more than 5,000 files and folders")
	}
	source, err := filepath.EvalSymlinks(filepath.Join(root, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	info, statErr := os.Stat(source)
	switch {
	case err != nil || statErr != nil:
		return errors.Join(err, statErr)
	case isLogin(name) || loginFile.MatchString(filepath.Base(source)):
		s.Skipped(name, "its name is that of a credential")
	case info.IsDir() && depth < maxDepth:
		entries, err := os.ReadDir(source)
		for i := 0; err == nil && i < len(entries); i++ {
			err = s.copy(root, path.Join(name, entries[i].Name()), depth+1, fit)
		}
		return err
	case !info.Mode().IsRegular() || info.Size() > maxFile:
		s.Skipped(name, "it is too deep, or not a file of up to 4 MiB")
	default:
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if content = fit(name, content); content != nil {
			return s.write(name, content, info.Mode().Perm())
		}
	}
	return nil
}

func isLogin(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), loginFile.MatchString)
}

func (s *Stage) write(name string, content []byte, mode fs.FileMode) error {
	if findings := s.Scanner.Bytes(content); len(findings) > 0 {
		secret := describe(findings[0], content)
		s.Skipped(name, fmt.Sprintf("it holds a secret (%s); %s", secret, AsCredential(secret.Variable)))
		return nil
	}
	s.Files++
	target := filepath.Join(s.Dir, name)
	return errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, content, mode|0o600))
}
