package images

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/hosttool"
)

// downloader runs the host's apt with a state and a configuration of its own. It
// checks signatures and downloads; nothing of a package runs, and none of the host's hooks.
type downloader struct {
	aptSetup
	dir, suite string
	toolDirs   []string
}

// With Pattern-Only, apt never takes "." or "+" in a name for a regular expression.
const aptConfig = `Dir %q;
Dir::State::status "%[1]s/status";
Dir::Etc::Trusted %[2]q;
Dir::Etc::TrustedParts "/etc/apt/trusted.gpg.d";
APT::Architecture %[3]q;
APT::Architectures %[3]q;
APT::Cmd::Pattern-Only "true";
APT::Install-Recommends "false";
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::Retries "3";
`

func (d downloader) archives() string { return filepath.Join(d.dir, "var/cache/apt/archives") }

// download fetches the packages, and what they need beyond installed, into archives.
// It returns the arguments of each run of dpkg that installs them from there.
func (d downloader) download(ctx context.Context, installed []byte, packages []string) (plan [][]string, err error) {
	if err := d.prepare(installed); err != nil {
		return nil, err
	}
	if _, err := d.run(ctx, "apt-get", "update"); err != nil {
		return nil, err
	}
	// apt gives a name that it does not know other meanings, such as "install git" for "git+".
	known, err := d.run(ctx, "apt-cache", "--all-names", "pkgnames")
	if err != nil {
		return nil, err
	}
	if unknown := missing(packages, strings.Fields(known)); len(unknown) > 0 {
		return nil, fmt.Errorf("the main component of Debian %s has no package %s", d.suite, strings.Join(unknown, " or "))
	}
	install := func(mode string) (string, error) {
		return d.run(ctx, "apt-get", append([]string{mode, "--yes", "--no-remove", "--no-upgrade", "install", "--"}, packages...)...)
	}
	steps, err := install("--simulate")
	if err != nil {
		return nil, err
	}
	if _, err := install("--download-only"); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(d.archives())
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, entry := range entries {
		if name, _, found := strings.Cut(entry.Name(), "_"); found {
			files[name] = entry.Name()
		}
	}
	return planOf(steps, files)
}

func (d downloader) prepare(installed []byte) error {
	for _, dir := range []string{"etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial"} {
		if err := os.MkdirAll(filepath.Join(d.dir, dir), 0o755); err != nil {
			return err
		}
		for ; dir != "."; dir = filepath.Dir(dir) { // Whatever the umask is.
			if err := os.Chmod(filepath.Join(d.dir, dir), 0o755); err != nil {
				return err
			}
		}
	}
	keyring, err := copyKeys(d.dir, d.toolDirs)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(d.dir, "apt.conf"), fmt.Appendf(nil, aptConfig, d.dir, keyring, runtime.GOARCH), 0o600),
		os.WriteFile(filepath.Join(d.dir, "status"), installed, 0o600),
		os.WriteFile(filepath.Join(d.dir, "etc/apt/sources.list"), []byte(strings.Join(d.sources, "\n")+"\n"), 0o600), // It may hold a password.
	)
}

func (d downloader) run(ctx context.Context, tool string, args ...string) (string, error) {
	program, err := hosttool.Find(tool, d.toolDirs)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.Concat(d.env, []string{"PATH=" + hosttool.SystemPath, "LC_ALL=C", "APT_CONFIG=" + filepath.Join(d.dir, "apt.conf")})
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return "", ctx.Err()
	} else if err != nil {
		return "", fmt.Errorf("%s: %s%s", tool, firstError(stderr.Bytes()), aptDetails(string(out)))
	}
	return string(out), nil
}

// aptDetails returns the lists of packages by which apt explains a failure.
func aptDetails(output string) string {
	for _, heading := range []string{"is a virtual package provided by:", "have unmet dependencies:", "will be REMOVED:"} {
		if before, after, found := strings.Cut(output, heading); found {
			details := before[strings.LastIndexByte(before, '\n')+1:] + heading
			for line := range strings.Lines(strings.TrimPrefix(after, "\n")) {
				if !strings.HasPrefix(line, " ") {
					break
				}
				details += " " + strings.Join(strings.Fields(line), " ")
			}
			return " (" + plain.Clip(details, 400) + ")"
		}
	}
	return ""
}

// missing quotes the wanted names that are not known.
func missing(wanted, known []string) (quoted []string) {
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			quoted = append(quoted, strconv.Quote(name))
		}
	}
	return quoted
}

// planOf turns the steps that apt would take, in its order, into runs of dpkg. files has each package's archive.
func planOf(steps string, files map[string]string) (plan [][]string, err error) {
	last := ""
	for line := range strings.Lines(steps) {
		step, rest, _ := strings.Cut(line, " ")
		if step != "Inst" && step != "Conf" {
			continue
		}
		name, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		name, _, _ = strings.Cut(name, ":")
		run, argument := []string{"--no-triggers", "--configure"}, name
		if step == "Inst" {
			if files[name] == "" {
				return nil, fmt.Errorf("apt did not download %q", name)
			}
			run, argument = []string{"--no-triggers", "--auto-deconfigure", "--unpack"}, "./"+files[name]
		}
		if step != last {
			plan, last = append(plan, run), step
		}
		plan[len(plan)-1] = append(plan[len(plan)-1], argument)
	}
	if last == "Conf" {
		plan = plan[:len(plan)-1]
	}
	return append(plan, []string{"--configure", "--pending"}), nil
}

// defaultSources asks mmdebstrap which mirror it uses when it is given none. That downloads nothing.
func defaultSources(ctx context.Context, toolDirs []string, suite string) ([]string, error) {
	const list = "/etc/apt/sources.list"
	program, err := hosttool.Find("mmdebstrap", toolDirs)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, "--variant=extract", "--skip=update", "--format=tar", suite, "-")
	cmd.Env = []string{"PATH=" + hosttool.SystemPath, "LC_ALL=C", "TMPDIR=" + os.TempDir()}
	var diagnostics bytes.Buffer
	cmd.Stderr = &diagnostics
	archive, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("ask mmdebstrap for its mirror: %w: %s", err, firstError(diagnostics.Bytes()))
	}
	files, err := readFiles(bytes.NewReader(archive), list)
	if err != nil || len(files[list]) == 0 {
		return nil, errors.Join(errors.New("mmdebstrap names no mirror"), err)
	}
	return strings.Split(strings.TrimSpace(string(files[list])), "\n"), nil
}
