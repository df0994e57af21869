package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/install"
)

// clusterCommands are those for a cluster that cage did not make.
func (a *app) clusterCommands() []*cobra.Command {
	return []*cobra.Command{a.newInstall(), a.newUninstall(), a.newConnect(), a.newDisconnect()}
}

type installFlags struct {
	target                    targetFlags
	settings                  settingFlags
	dryRun, push, showSecrets bool
	output                    string
}

func (a *app) newInstall() *cobra.Command {
	f := &installFlags{}
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade cage on an existing cluster",
		Long: `Build the images, push them with your Docker credentials, install the operator on an
existing cluster, and record an instance for it. It is safe to repeat, and restarts no
running sandbox. The cluster remembers each setting; give an empty value, or =false,
to clear one. --dry-run contacts no cluster, so it knows only the flags it is given.`,
		Example: `  cage install --context team --registry registry.example.com/cage
  cage install --floor-mode restrict-writes --floor-no-raw-tcp
  cage install --registry registry.example.com/cage --dry-run --push -o yaml > cage.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !f.dryRun && (f.output != "" || f.push || f.showSecrets) {
				return usageError{errors.New("-o, --push and --show-secrets go with --dry-run")}
			}
			if !slices.Contains([]string{"", "yaml"}, f.output) {
				return usageError{errors.New("-o takes only yaml")}
			}
			// Bad input is named before any cluster is asked.
			s := settings.Settings{}
			if err := f.settings.applyTo(&s); err != nil {
				return usageError{err}
			}
			if err := checkSandboxNamespace(cmp.Or(a.namespace, settings.SandboxNamespace)); err != nil {
				return err
			}
			if err := canBuildImages(runtime.GOOS); err != nil {
				return err
			}
			if f.dryRun {
				return a.printInstallation(cmd.Context(), f, s)
			}
			return a.install(cmd.Context(), f)
		},
	}
	flags := cmd.Flags()
	f.target.addTo(flags)
	f.settings.addTo(flags)
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the manifests, and contact no cluster")
	flags.StringVarP(&f.output, "output", "o", "", "`format` for --dry-run: yaml")
	flags.BoolVar(&f.push, "push", false, "with --dry-run, push the images that the manifests name")
	flags.BoolVar(&f.showSecrets, "show-secrets", false, "with --dry-run, print manifests that hold a proxy's or a registry's password")
	return cmd
}

func (a *app) install(ctx context.Context, f *installFlags) error {
	t, err := a.target(f.target)
	if err != nil {
		return err
	}
	if err := a.needAdministrator(ctx, t, "create"); err != nil {
		return err
	}
	s, err := install.Installed(ctx, t)
	if err != nil {
		return err
	}
	registry, err := f.settings.applyRegistry(&s)
	if err = cmp.Or(err, f.settings.applyTo(&s)); err != nil {
		return usageError{err}
	}
	s.Architecture = runtime.GOARCH
	namespace := cmp.Or(a.namespace, t.record.Namespace, settings.SandboxNamespace)
	warnings, err := install.Survey(ctx, t, &s, namespace)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		a.say("cage: warning: %s", warning)
	}

	step := a.steps()
	objects, err := a.installation(ctx, registry, s, namespace, true, step)
	if err != nil {
		return err
	}
	t.record.Namespace = cmp.Or(t.record.Namespace, namespace)
	if err := t.save(); err != nil {
		return err
	}
	step("Installing the operator")
	if err := install.Apply(ctx, t, objects); err != nil {
		return hint.With(err, "running this again resumes; to give up: %s", a.line("uninstall"))
	}
	if err := install.WaitForOperator(ctx, t); err != nil {
		return hint.With(err, "the nodes must reach and trust %s, and a private registry needs --pull-secret; running this again resumes", registry.Host())
	}
	step(fmt.Sprintf("Instance %q is ready on context %q", t.h.Name, t.record.Context))
	a.say("The floor: %s.", s.Floor)
	a.askForIntranet(s.Uplink)
	return nil
}

func (a *app) printInstallation(ctx context.Context, f *installFlags, s settings.Settings) error {
	registry, err := f.settings.applyRegistry(&s)
	if err != nil {
		return usageError{err}
	}
	if passwords := passwordsIn(s); passwords != "" && !f.showSecrets {
		return hint.With(fmt.Errorf("the manifests would hold %s", passwords), "add --show-secrets, and encrypt their Secrets before you commit them")
	}
	s.Architecture = runtime.GOARCH
	objects, err := a.installation(ctx, registry, s, cmp.Or(a.namespace, settings.SandboxNamespace), f.push, a.steps())
	if err != nil {
		return err
	}
	if !f.push {
		a.say("cage: warning: the images that these manifests name were not pushed; add --push")
	}
	return install.Print(a.Out, objects)
}

// installation builds the images, and returns the manifests that name them.
func (a *app) installation(ctx context.Context, registry install.Registry, s settings.Settings, namespace string, push bool, step func(string)) ([]*unstructured.Unstructured, error) {
	set, err := images.Build(ctx, images.Options{BinDir: a.BinDir, ToolDirs: []string{filepath.Join(a.BinDir, "tools")}, Step: step})
	if err != nil {
		return nil, hint.With(err, "the images need Linux, the programs that come with cage, and the tools from: %s images", plain.Command(filepath.Join(a.BinDir, "cage-setup")))
	}
	refs, err := registry.Refs(set)
	if err != nil {
		return nil, err
	}
	if push {
		if err := registry.Push(ctx, set, authn.DefaultKeychain, step); err != nil {
			return nil, hint.With(err, "check the registry's name, and log in with: docker login %s", registry.Host())
		}
	}
	s.Version, s.SidecarImage, s.AgentImage = settings.Version, refs.Sidecar, refs.Agent
	objects, err := install.Manifests(refs.Operator, s)
	install.UseNamespace(objects, namespace)
	return objects, err
}

// passwordsIn names the passwords in s. A proxy's lone user name is often a token.
func passwordsIn(s settings.Settings) string {
	var found []string
	if proxy, err := url.Parse(s.Uplink.Proxy); err != nil || proxy.User != nil {
		found = append(found, "the proxy's password")
	}
	if s.PullSecret != "" {
		found = append(found, "the registry's password")
	}
	return strings.Join(found, " and ")
}

func canBuildImages(system string) error {
	if system == "linux" {
		return nil
	}
	return hint.With(fmt.Errorf("the images can be built only on Linux, and this is %s", system),
		`run "cage install" on a Linux machine of the nodes' architecture, then "cage connect" here`)
}

// needAdministrator stops a change of the whole cluster before it is half made.
func (a *app) needAdministrator(ctx context.Context, t target, verb string) error {
	for _, kind := range []struct{ group, resource string }{
		{"apiextensions.k8s.io", "customresourcedefinitions"},
		{"rbac.authorization.k8s.io", "clusterroles"},
		{"admissionregistration.k8s.io", "validatingadmissionpolicies"},
	} {
		may, err := t.May(ctx, authorizationv1.ResourceAttributes{Verb: verb, Group: kind.group, Resource: kind.resource})
		if err != nil {
			return hint.With(err, "check it with: kubectl --context %s version", plain.Command(t.record.Context))
		}
		if !may {
			return hint.With(fmt.Errorf("this takes the cluster's administrator, and you may not %s %s", verb, kind.resource),
				"to use an installation you need only: %s", a.line("connect", "--context", t.record.Context))
		}
	}
	return nil
}
