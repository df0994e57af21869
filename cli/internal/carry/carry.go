// Package carry picks the user's instructions, skills and commands for an agent, and leaves their credentials behind.
package carry

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"cage.dev/cage/egress/scan"
)

const (
	maxFile  = 4 << 20
	maxFiles = 5000
	// maxDepth also ends a loop of links.
	maxDepth = 12
)

// Logins are opaque, so the scan cannot be relied on to know them.
var loginFile = regexp.MustCompile(`(?i)credential|^auth\.json$|^oauth_creds|^\.env|^\.netrc$|^\.npmrc$|^\.claude\.json$|^\.git$|^\.ssh$|^id_|\.(pem|key|p12)$`)

// Stage copies those of the paths under home that exist into staging, and returns how
// many files that made. It follows links, as dotfile managers make them, and tells
// skipped of each file that it leaves out.
func Stage(home string, paths []string, staging string, skipped func(name, why string)) (int, error) {
	scanner, err := scan.New(scan.Options{})
	if err != nil {
		return 0, err
	}
	s := &stager{home: home, staging: staging, scanner: scanner, skipped: skipped}
	for _, name := range paths {
		if err := s.copy(name, 0); err != nil {
			return 0, err
		}
	}
	return s.files, nil
}

type stager struct {
	home, staging string
	scanner       *scan.Scanner
	skipped       func(name, why string)
	files, seen   int
}

func (s *stager) copy(name string, depth int) error {
	if s.seen++; s.seen > maxFiles {
		return errors.New("there are more than 5,000 files and folders")
	}
	source, err := filepath.EvalSymlinks(filepath.Join(s.home, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	info, statErr := os.Stat(source)
	switch {
	case err != nil || statErr != nil:
		return errors.Join(err, statErr)
	case loginFile.MatchString(path.Base(name)) || loginFile.MatchString(filepath.Base(source)):
		s.skipped(name, "its name is that of a credential")
	case info.IsDir() && depth < maxDepth:
		entries, err := os.ReadDir(source)
		for i := 0; err == nil && i < len(entries); i++ {
			err = s.copy(path.Join(name, entries[i].Name()), depth+1)
		}
		return err
	case !info.Mode().IsRegular() || info.Size() > maxFile:
		s.skipped(name, "it is too deep, or not a file of up to 4 MiB")
	default:
		return s.copyFile(name, source, info.Mode().Perm())
	}
	return nil
}

func (s *stager) copyFile(name, source string, mode fs.FileMode) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if findings := s.scanner.Bytes(content); len(findings) > 0 {
		s.skipped(name, "it holds a secret ("+findings[0].Rule+")")
		return nil
	}
	s.files++
	target := filepath.Join(s.staging, name)
	return errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, content, mode|0o600))
}
