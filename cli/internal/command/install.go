package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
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
	output, helperImage       string
}

func (a *app) newInstall() *cobra.Command {
	f := &installFlags{}
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade cage on an existing cluster",
		Long: `Build the images, push them with your Docker credentials, install the operator on an
existing cluster, try a sandbox, and record an instance. On kind and k3s the images can
go straight into the nodes, with no registry. It is safe to repeat, and restarts no
running sandbox. The cluster remembers each setting; give an empty value, or =false,
to clear one. --dry-run contacts no cluster, so it knows only the flags it is given.`,
		Example: `  cage install --context team --registry registry.example.com/cage
  cage install --context kind-kind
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
			if f.dryRun {
				return a.printInstallation(cmd.Context(), f, s)
			}
			return a.install(cmd.Context(), f)
		},
	}
	flags := cmd.Flags()
	f.target.addTo(flags)
	f.settings.addTo(flags)
	flags.StringVar(&f.helperImage, "helper-image", install.HelperImage, "Debian `image` for the pods that build the images (from a Mac) or load them (with no registry)")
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
	s.Architecture = cmp.Or(s.Architecture, runtime.GOARCH)
	t.Namespace = cmp.Or(a.namespace, t.record.Namespace, settings.SandboxNamespace)
	namespace := t.Namespace
	found, err := install.Survey(ctx, t, &s, namespace)
	if err != nil {
		return err
	}
	if registry.IsZero() && !install.CanLoad(found.Nodes) {
		return usageError{hint.With(errNoRegistry, "only kind and k3s can do without one")}
	}
	for _, warning := range found.Warnings {
		a.say("cage: warning: %s", warning)
	}

	step, helpers := a.steps(), install.Helpers{Cluster: t.Cluster, Image: f.helperImage}
	scratch, err := os.MkdirTemp("", "cage-images-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	set, err := a.imagesFor(ctx, helpers, s, scratch, step)
	if err != nil {
		return err
	}
	refs := set.Refs()
	if registry.IsZero() {
		err = loadImages(ctx, helpers, found.Nodes, set, step)
	} else {
		refs, err = publish(ctx, registry, set, true, step)
	}
	if err != nil {
		return err
	}
	objects, err := manifests(refs, s, namespace)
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
		return hint.With(err, "the nodes must reach and trust the registry, and a private one needs --pull-secret; running this again resumes")
	}
	step("Trying a sandbox")
	if err := install.Prove(ctx, t.Cluster); err != nil {
		return explainTrial(err)
	}
	step(fmt.Sprintf("Instance %q is ready on context %q", t.h.Name, t.record.Context))
	a.say("The floor: %s.", s.Floor)
	a.askForIntranet(s.Uplink)
	return nil
}

func (a *app) printInstallation(ctx context.Context, f *installFlags, s settings.Settings) error {
	registry, err := f.settings.applyRegistry(&s)
	if err != nil || registry.IsZero() {
		return usageError{cmp.Or(err, errNoRegistry)}
	}
	if passwords := passwordsIn(s); passwords != "" && !f.showSecrets {
		return hint.With(fmt.Errorf("the manifests would hold %s", passwords), "add --show-secrets, and encrypt their Secrets before you commit them")
	}
	s.Architecture = runtime.GOARCH
	if !buildsImages() {
		return hint.With(errors.New("--dry-run builds the images on this machine, which takes Debian or Ubuntu"), "run it there, or install without --dry-run")
	}
	step := a.steps()
	set, err := a.buildImages(ctx, "images", step)
	if err != nil {
		return err
	}
	refs, err := publish(ctx, registry, set, f.push, step)
	if err != nil {
		return err
	}
	objects, err := manifests(refs, s, cmp.Or(a.namespace, settings.SandboxNamespace))
	if err != nil {
		return err
	}
	if !f.push {
		a.say("cage: warning: the images that these manifests name were not pushed; add --push")
	}
	return install.Print(a.Out, objects)
}

var errNoRegistry = errors.New("--registry is missing")

// explainTrial adds to a failed install.Prove what the cluster lacks.
func explainTrial(err error) error {
	trial, failed := errors.AsType[*install.TrialError](err)
	if !failed {
		return err
	}
	switch trial.Reason {
	case v1alpha1.ReasonAdmissionRefused, v1alpha1.ReasonPodAltered:
		return hint.With(err, "the namespace must admit the pod unchanged, with NET_ADMIN for its init container; GKE Autopilot needs --workload-policies=allow-net-admin")
	case v1alpha1.ReasonUnschedulable:
		return hint.With(err, "a sandbox needs a node with 40m of CPU and 320Mi of memory to spare")
	case v1alpha1.ReasonImageUnavailable:
		return hint.With(err, "every node must reach and trust the registry")
	}
	return hint.With(err, "fix that, and run this again")
}

func manifests(refs images.Refs, s settings.Settings, namespace string) ([]*unstructured.Unstructured, error) {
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
