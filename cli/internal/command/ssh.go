package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/cli/internal/driver"
	"cage.dev/cage/cli/internal/duplex"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/sshconfig"
	"cage.dev/cage/cli/internal/sshguard"
)

const editorWarning = "An editor's remote mode lets the sandbox run commands on this machine. Use it only for work that you have read."

func newSSHConfig(e *env) *cobra.Command {
	var install, hosts, vscode bool
	cmd := &cobra.Command{
		Use:   "ssh-config",
		Short: "Let ssh and editors reach sandboxes as BRANCH.cage",
		Long: `Print the section of ssh's configuration that makes BRANCH.cage a sandbox of this
instance, and BRANCH.INSTANCE.cage one of any instance. Connections go through the
Kubernetes API. Your ssh agent, X11 and remote ports are never forwarded.

` + editorWarning,
		Example: "  cage ssh-config --install && ssh fix-login.cage\n  cage ssh-config --hosts\n  cage ssh-config --vscode",
		Args:    cobra.MatchAll(cobra.NoArgs, apart("install", "hosts", "vscode"), apart("hosts", "vscode")),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case hosts:
				return e.onService(func(ctx context.Context, svc *sandbox.Service, _ []string) error { return printHosts(ctx, e, svc) })(cmd, args)
			case vscode:
				fmt.Fprint(e.Out, sshconfig.VSCodeSettings)
				e.Say("Put these in VS Code's user settings. They stop it from offering your credentials, and no more. %s", editorWarning)
				return nil
			}
			return e.onInstance(func(_ context.Context, in driver.Instance) error { return configureSSH(e, in, install) })(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&install, "install", false, "write it to ~/.ssh/cage_config, and include that from ~/.ssh/config")
	cmd.Flags().BoolVar(&hosts, "hosts", false, "list a host name for each sandbox that every tool accepts")
	cmd.Flags().BoolVar(&vscode, "vscode", false, "print the VS Code settings that switch off its credential bridge")
	return cmd
}

func configureSSH(e *env, in driver.Instance, install bool) error {
	key, err := sshconfig.LoadKey(in.Home())
	if err != nil {
		return err
	}
	// An editor starts ssh without the variables and the PATH of the user's shell.
	words := []string{"env", "CAGE_HOME=" + in.Home(), filepath.Join(in.BinDir, "cage"), "-I", in.Name}
	if in.Namespace != "" {
		words = append(words, "-n", in.Namespace)
	}
	block, err := sshconfig.Block(plain.Command(words...)+" ssh-proxy --", key)
	if err != nil {
		return err
	}
	if !install {
		fmt.Fprint(e.Out, block)
		if e.Out.IsTerminal() {
			e.Say("Add it to ssh's configuration with: %s", e.cage("ssh-config", "--install"))
		}
		return nil
	}
	home := e.deps.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return errors.New("cannot find ~/.ssh: HOME is not set")
	}
	path, err := sshconfig.Install(filepath.Join(home, ".ssh"), block)
	if err != nil {
		return hint.With(fmt.Errorf("change ssh's configuration: %w", err), "add to it yourself what this prints: %s", e.cage("ssh-config"))
	}
	e.Say(`Wrote %s, which ~/.ssh/config includes. "ssh BRANCH.cage" now reaches the sandboxes of instance %q.`, path, in.Name)
	e.Say("%s Before you connect VS Code, run: cage ssh-config --vscode", editorWarning)
	return nil
}

func printHosts(ctx context.Context, e *env, svc *sandbox.Service) error {
	hosts, err := svc.Hosts(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"HOST", "BRANCH", "REPOSITORY"}}
	for _, h := range hosts {
		rows = append(rows, []string{h.Name + "." + e.selection().Name + sshconfig.Suffix, h.Sandbox.Branch(), h.Sandbox.Repo.String()})
	}
	return e.Out.Table(rows)
}

func newSSHProxy(e *env) *cobra.Command {
	return &cobra.Command{
		Use:    "ssh-proxy HOST",
		Short:  "Serve one ssh connection on stdin and stdout, as ssh's ProxyCommand",
		Hidden: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			return untilCtrlC(cmd.Context(), proxySSH(cmd.Context(), e, args[0])) // ssh ends its ProxyCommand with SIGHUP.
		},
	}
}

func proxySSH(ctx context.Context, e *env, host string) error {
	planner, err := e.planner(ctx)
	if err != nil {
		return err
	}
	name, named, err := sshconfig.SplitHost(host, planner.Store.Names())
	if err != nil {
		return hint.Usage(err)
	}
	chosen := e.selection()
	if named != "" && named != chosen.Name {
		chosen = chosen.Named(named)
		chosen.Namespace = "" // It was the other instance's.
	}
	svc, err := e.connectTo(ctx, chosen, planner)
	if err != nil {
		return err
	}
	key, err := sshconfig.LoadKey(planner.Store.Home)
	if err != nil {
		return err
	}
	server, err := svc.DialSSH(ctx, name)
	if err != nil {
		return err
	}
	guard := sshguard.Guard{HostKey: key, Refused: func(refused *refusal.Error) {
		fmt.Fprint(e.Err, strings.ReplaceAll(refused.Text(), "\n", "\r\n")) // ssh may have made the terminal raw.
	}}
	return guard.Serve(duplex.Join(e.In, leftOpen{e.Out}), server)
}

// leftOpen keeps ssh waiting until this process has said why it ends.
type leftOpen struct{ io.Writer }

func (leftOpen) Close() error { return nil }
