package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/duplex"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/sshconfig"
	"cage.dev/cage/cli/internal/sshguard"
)

// hostLabel is a branch that ssh, scp and editors all leave as it is.
var hostLabel = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

func (a *app) newSSHConfig() *cobra.Command {
	var install, hosts, vscode bool
	cmd := &cobra.Command{
		Use:   "ssh-config",
		Short: "Let ssh and editors reach sandboxes as BRANCH.cage",
		Long: `Print the section of ssh's configuration that makes BRANCH.cage a sandbox of this
instance, and BRANCH.INSTANCE.cage one of any instance. Connections go through the
Kubernetes API. Your ssh agent, X11 and remote ports are never forwarded.

An editor's remote mode trusts the sandbox with more than ssh does: read docs/editors.md.`,
		Example: "  cage ssh-config --install && ssh fix-login.cage\n  cage ssh-config --hosts\n  cage ssh-config --vscode",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case hosts:
				return a.listHosts(cmd.Context())
			case vscode:
				fmt.Fprint(a.Out, sshconfig.VSCodeSettings)
				a.say("Put these in VS Code's user settings. They stop it from offering your credentials, not a hostile sandbox from using VS Code against you: see docs/editors.md.")
				return nil
			}
			return a.configureSSH(install)
		},
	}
	cmd.Flags().BoolVar(&install, "install", false, "write it to ~/.ssh/cage_config, and include that from ~/.ssh/config")
	cmd.Flags().BoolVar(&hosts, "hosts", false, "list a host name for each sandbox that every tool accepts")
	cmd.Flags().BoolVar(&vscode, "vscode", false, "print the VS Code settings that switch off its credential bridge")
	cmd.MarkFlagsMutuallyExclusive("install", "hosts", "vscode")
	return cmd
}

func (a *app) configureSSH(install bool) error {
	h, err := a.existingHost()
	if err != nil {
		return err
	}
	key, err := sshconfig.LoadKey(h.store.Home)
	if err != nil {
		return err
	}
	// An editor starts ssh without the variables and the PATH of the person's shell.
	words := []string{"env", "CAGE_HOME=" + h.store.Home, filepath.Join(a.BinDir, "cage"), "-I", h.Name}
	if a.namespace != "" {
		words = append(words, "-n", a.namespace)
	}
	block, err := sshconfig.Block(plain.Command(words...)+" ssh-proxy --", key)
	if err != nil {
		return err
	}
	if !install {
		fmt.Fprint(a.Out, block)
		if isTerminal(a.Out) {
			a.say("Add it to ssh's configuration with: %s", a.line("ssh-config", "--install"))
		}
		return nil
	}
	if !filepath.IsAbs(a.Getenv("HOME")) {
		return errors.New("cannot find ~/.ssh: HOME is not set")
	}
	path, err := sshconfig.Install(filepath.Join(a.Getenv("HOME"), ".ssh"), block)
	if err != nil {
		return hint.With(fmt.Errorf("change ssh's configuration: %w", err), "add to it yourself what this prints: %s", a.line("ssh-config"))
	}
	a.say("Wrote %s, which ~/.ssh/config includes. \"ssh BRANCH.cage\" now reaches the sandboxes of instance %q.", path, h.Name)
	a.say("Before you connect an editor, read docs/editors.md and run: cage ssh-config --vscode")
	return nil
}

func (a *app) listHosts(ctx context.Context) error {
	only, err := a.chosenRepo(ctx)
	if err != nil {
		return err
	}
	a.repoURL = "" // Another repository's sandbox can make a branch ambiguous.
	_, all, err := a.sandboxes(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"HOST", "BRANCH", "REPOSITORY"}}
	for _, s := range within(slices.Clone(all), only) {
		rows = append(rows, []string{sshHost(all, s, a.instanceName), s.Branch(), s.Repo.String()})
	}
	return printTable(a.Out, rows)
}

// sshHost is a name that means s alone, from any folder and whichever instance ssh was set up with.
func sshHost(all []cluster.Sandbox, s cluster.Sandbox, instanceName string) string {
	name := s.Name
	if hostLabel.MatchString(s.Branch()) && len(pick(all, s.Branch(), func() checkout.Checkout { return checkout.Checkout{} })) == 1 {
		name = s.Branch()
	}
	return name + "." + instanceName + sshconfig.Suffix
}

// splitHost reads NAME.cage or NAME.INSTANCE.cage. The instance is "" unless it is one of those that exist.
func splitHost(host string, instances []string) (name, instanceName string, err error) {
	name, ok := strings.CutSuffix(host, sshconfig.Suffix)
	if !ok || name == "" {
		return "", "", fmt.Errorf("invalid host %q: expected BRANCH.cage or BRANCH.INSTANCE.cage", host)
	}
	if dot := strings.LastIndex(name, "."); dot > 0 && slices.Contains(instances, name[dot+1:]) {
		return name[:dot], name[dot+1:], nil
	}
	return name, "", nil
}

func (a *app) newSSHProxy() *cobra.Command {
	return &cobra.Command{
		Use:    "ssh-proxy HOST",
		Short:  "Serve one ssh connection on stdin and stdout, as ssh's ProxyCommand",
		Hidden: true,
		Args:   needs("HOST"),
		RunE:   func(cmd *cobra.Command, args []string) error { return a.proxySSH(cmd.Context(), args[0]) },
	}
}

func (a *app) proxySSH(ctx context.Context, host string) error {
	store, err := instance.Open(a.Getenv)
	if err != nil {
		return err
	}
	name, named, err := splitHost(host, store.Names())
	if err != nil {
		return usageError{err}
	}
	if named != "" && named != a.instanceName {
		a.instanceName, a.namespace, a.implied = named, "", false // The namespace was the other instance's.
	}
	c, s, err := a.findHost(ctx, name)
	if err == nil {
		err = a.usable(ctx, c, s) // An editor reconnects by itself, and must not undo "cage stop".
	}
	if err != nil {
		return err
	}
	key, err := sshconfig.LoadKey(store.Home)
	if err != nil {
		return err
	}
	guard := sshguard.Guard{HostKey: key, Refused: func(refused *refusal.Error) {
		fmt.Fprint(a.Err, strings.ReplaceAll(refused.Text(), "\n", "\r\n")) // ssh may have made the terminal raw.
	}}
	err = guard.Serve(duplex.Join(a.In, leftOpen{a.Out}), c.Dial(ctx, s, "ssh"))
	if ctx.Err() != nil {
		return nil //nolint:nilerr // ssh ends its ProxyCommand with SIGHUP.
	}
	return err
}

// findHost is find with advice that works in a host name, where there is no --repo.
func (a *app) findHost(ctx context.Context, name string) (*cluster.Cluster, cluster.Sandbox, error) {
	c, all, err := a.sandboxes(ctx)
	if err != nil {
		return nil, cluster.Sandbox{}, err
	}
	matches := pick(all, name, func() checkout.Checkout {
		here, _ := a.checkout(ctx) // An editor may start ssh anywhere.
		return here
	})
	if len(matches) == 1 {
		return c, matches[0], nil
	}
	err = fmt.Errorf("instance %q has no sandbox named %q", a.instanceName, name)
	if len(matches) > 1 {
		err = fmt.Errorf("%d sandboxes are on branch %q", len(matches), name)
	}
	return nil, cluster.Sandbox{}, hint.With(err, "choose a host from: %s", a.line("ssh-config", "--hosts"))
}

// leftOpen keeps ssh waiting until this process has said why it ends.
type leftOpen struct{ io.Writer }

func (leftOpen) Close() error { return nil }
