package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"cage.dev/cage/cli/internal/hosttool"
)

// aptSetup is how this machine reaches Debian.
type aptSetup struct {
	sources []string // One-line entries. With none, mmdebstrap uses its default.
	env     []string // Proxy variables.
}

func askApt(ctx context.Context, toolDirs []string, suite string) (aptSetup, error) {
	var setup aptSetup
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		if value := os.Getenv(name); value != "" {
			setup.env = append(setup.env, name+"="+value)
		}
	}
	release, _ := os.ReadFile("/etc/os-release") // A host without one is not Debian.
	codename := debianCodename(string(release))
	if codename == "" {
		return setup, nil
	}
	ask := func(tool string, args ...string) (string, error) {
		program, err := hosttool.Find(tool, toolDirs)
		if err != nil {
			return "", err
		}
		out, err := exec.CommandContext(ctx, program, args...).Output()
		if err != nil {
			return "", fmt.Errorf("ask %s for its settings: %w", tool, err)
		}
		return string(out), nil
	}
	// apt knows a source's origin only once it has fetched its lists.
	for _, filter := range []string{"Origin: Debian", "--no-release-info"} {
		targets, err := ask("apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages", filter)
		if err != nil {
			return aptSetup{}, err
		}
		if setup.sources = debianSources(targets, codename, suite); len(setup.sources) > 0 {
			break
		}
	}
	for _, scheme := range []string{"http", "https"} {
		key := "Acquire::" + scheme + "::Proxy"
		settings, err := ask("apt-config", "dump", "--no-empty", "--format", "%f %v%n", key)
		if err != nil {
			return aptSetup{}, err
		}
		for line := range strings.Lines(settings) {
			if name, proxy, _ := strings.Cut(strings.TrimSpace(line), " "); strings.EqualFold(name, key) && strings.Contains(proxy, "://") {
				setup.env = append(setup.env, scheme+"_proxy="+proxy)
			}
		}
	}
	return setup, nil
}

// debianCodename returns the release named in os-release, if that is Debian's.
func debianCodename(osRelease string) string {
	fields, _ := godotenv.Unmarshal(osRelease) // What it cannot read is not Debian's.
	if fields["ID"] != "debian" {
		return ""
	}
	return fields["VERSION_CODENAME"]
}

// debianSources keeps, of "URI RELEASE COMPONENT" lines, the main component
// of the host's release and of its updates, and asks the same places for suite.
func debianSources(targets, codename, suite string) []string {
	var sources []string
	for line := range strings.Lines(targets) {
		fields := strings.Fields(line)
		if len(fields) != 3 || fields[2] != "main" {
			continue
		}
		release := strings.TrimSuffix(strings.TrimSuffix(fields[1], "-updates"), "-security")
		source := fmt.Sprintf("deb %s %s%s main", fields[0], suite, strings.TrimPrefix(fields[1], release))
		if (release == codename || release == "stable" || release == "oldstable") && !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	return sources
}

// scratchDir is where root filesystems are built. /tmp may be small, in memory, and mounted nodev.
func scratchDir() string { return cmp.Or(os.Getenv("TMPDIR"), "/var/tmp") }

// copyKeys puts Debian's archive keys in dir, where apt's own user can read them, and returns their path.
func copyKeys(dir string, toolDirs []string) (string, error) {
	const name = "debian-archive-keyring.gpg"
	for _, tools := range toolDirs {
		if keys, err := os.ReadFile(filepath.Join(tools, name)); err == nil {
			path := filepath.Join(dir, name)
			return path, errors.Join(os.WriteFile(path, keys, 0o644), os.Chmod(path, 0o644), os.Chmod(dir, 0o755))
		}
	}
	return "", &hosttool.MissingError{Tool: name}
}
