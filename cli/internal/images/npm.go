package images

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/cli/internal/hosttool"
)

// npmPrefix is where the agents' packages go in the image.
const npmPrefix = "/usr/local"

// mise comes from its makers' own package. The checksum is that of the program for amd64.
const (
	miseVersion = "2026.9.15"
	miseSHA256  = "09ea631d6f3e7031d63606a0892dc4c796f9fb57f493bc45937f9f7113c88216"
)

// npmArch is this machine's architecture, as npm's packages name it.
func npmArch() string { return strings.Replace(runtime.GOARCH, "amd64", "x64", 1) }

// agentPackages are the npm packages of mise and of the agents that cage knows.
type agentPackages []string

const agentPackagesName = "npm"

func builtInAgents() agentPackages {
	packages := agentPackages{"@jdxcode/mise-linux-" + npmArch() + "@" + miseVersion}
	for _, name := range profile.InImage() {
		packages = append(packages, profile.BuiltIn(name).Package)
	}
	return packages
}

func (p agentPackages) key() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, runtime.GOARCH, p)))
}

func (p agentPackages) layer(ctx context.Context, cache layerCache, toolDirs []string) (v1.Layer, error) {
	l, err := cache.get(ctx, agentPackagesName, p.key(), func(w io.Writer) error { return p.install(ctx, w, cache.dir, toolDirs) })
	if err != nil {
		return nil, fmt.Errorf("fetch the coding agents: %w", err)
	}
	return l, nil
}

// install writes an archive of the packages, from the registry that this machine's npm
// uses. No script of theirs runs here: this may be root on the user's own machine.
func (p agentPackages) install(ctx context.Context, w io.Writer, scratch string, toolDirs []string) error {
	npm, err := hosttool.Find("npm", toolDirs)
	if err != nil {
		return err
	}
	root := filepath.Join(scratch, agentPackagesName+".root") // The cache's lock makes a fixed name safe.
	if err := os.RemoveAll(root); err != nil {
		return err
	}
	defer os.RemoveAll(root)
	prefix := filepath.Join(root, npmPrefix)
	args := append([]string{"install", "--global", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"}, p...)
	cmd := exec.CommandContext(ctx, npm, args...)
	path := append(slices.Clone(toolDirs), os.Getenv("PATH")) // For its node, which knows no CA of the system's.
	cmd.Env = slices.Concat([]string{"NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt"}, os.Environ(), []string{"PATH=" + strings.Join(path, ":")})
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("npm install: %w: %s", err, strings.Join(strings.Fields(string(out)), " "))
	}
	if err := errors.Join(checkMise(prefix), linkClaude(prefix), pinNode(prefix)); err != nil {
		return err
	}
	return archiveTree(w, root)
}

func checkMise(prefix string) error {
	program, err := os.Open(filepath.Join(prefix, "bin", "mise"))
	if err != nil {
		return err
	}
	defer program.Close()
	sum, _, err := v1.SHA256(program)
	if err == nil && runtime.GOARCH == "amd64" && sum.Hex != miseSHA256 {
		return errors.New("mise does not match its pinned checksum")
	}
	return err
}

// pinNode makes the agents that are scripts run on the image's Node.js, whichever version the project has.
func pinNode(prefix string) error {
	for _, name := range []string{"codex", "gemini"} {
		path := filepath.Join(prefix, "bin", name)
		script, err := os.ReadFile(path)
		first, rest, _ := strings.Cut(string(script), "\n")
		if err == nil {
			err = os.WriteFile(path, []byte(strings.Replace(first, " node", " /usr/bin/node", 1)+"\n"+rest), 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// linkClaude does what Claude Code's install script would: it points the command at the native program.
func linkClaude(prefix string) error {
	const packages = "/node_modules/@anthropic-ai/claude-code"
	link, native := filepath.Join(prefix, "bin", "claude"), "../lib"+packages+packages+"-linux-"+npmArch()+"/claude"
	if _, err := os.Stat(filepath.Join(prefix, "bin", native)); err != nil {
		return fmt.Errorf("npm left out Claude Code's native program: %w", err)
	}
	return errors.Join(os.Remove(link), os.Symlink(native, link))
}

// archiveTree writes root's content, owned by root and readable by all, whatever the umask was.
func archiveTree(w io.Writer, root string) error {
	archive := tar.NewWriter(w)
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		path, e := filepath.Join(root, name), ownedDir(name, 0)
		info, err := d.Info()
		switch {
		case err != nil || d.IsDir():
		case d.Type() == fs.ModeSymlink:
			e.header = tar.Header{Typeflag: tar.TypeSymlink, Name: name, Mode: 0o777}
			e.header.Linkname, err = os.Readlink(path)
		default:
			e = entry{header: tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: info.Size()}, source: path}
			if info.Mode()&0o100 != 0 {
				e.header.Mode = 0o755
			}
		}
		if err != nil {
			return err
		}
		return e.write(archive)
	})
	return errors.Join(err, archive.Close())
}
