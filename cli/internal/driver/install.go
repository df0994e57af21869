package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/install"
)

var errNoRegistry = errors.New("--registry is missing")

type InstallOptions struct {
	Context Context
	// Change applies the flags to the cluster's settings, and returns the registry, which may be zero.
	Change      func(*settings.Settings) (install.Registry, error)
	HelperImage string
}

// Install installs or upgrades cage on an existing cluster, and returns the settings that it has then.
func (s Selection) Install(ctx context.Context, o InstallOptions) (settings.Settings, error) {
	var conf settings.Settings
	if err := checkSandboxNamespace(cmp.Or(s.Namespace, settings.SandboxNamespace)); err != nil {
		return conf, err
	}
	t, err := s.target(o.Context)
	if err != nil {
		return conf, err
	}
	if err := t.checkAdministrator(ctx, "create"); err != nil {
		return conf, err
	}
	if conf, err = install.Installed(ctx, t.c); err != nil {
		return conf, err
	}
	registry, err := o.Change(&conf)
	if err != nil {
		return conf, hint.Usage(err)
	}
	conf.Architecture = cmp.Or(conf.Architecture, runtime.GOARCH)
	t.c.Namespace = cmp.Or(s.Namespace, t.Record.Cluster.Namespace, settings.SandboxNamespace)
	t.Record.Cluster.Namespace = cmp.Or(t.Record.Cluster.Namespace, t.c.Namespace)
	found, err := install.Survey(ctx, t.c, &conf, t.c.Namespace)
	if err != nil {
		return conf, err
	}
	if registry.IsZero() && !install.CanLoad(found.Nodes) {
		return conf, hint.Usage(hint.With(errNoRegistry, "only kind and k3s can do without one"))
	}
	for _, warning := range found.Warnings {
		s.User.Warn("%s", warning)
	}
	refs, err := s.deliverImages(ctx, install.Helpers{Cluster: t.c, Image: o.HelperImage}, conf, registry, found.Nodes)
	if err != nil {
		return conf, err
	}
	return conf, t.install(ctx, refs, conf)
}

func (t target) install(ctx context.Context, refs images.Refs, conf settings.Settings) error {
	objects, err := install.Manifests(refs, conf, t.c.Namespace)
	if err != nil {
		return err
	}
	if err := t.save(); err != nil {
		return err
	}
	t.User.Step("Installing the operator")
	if err := install.Apply(ctx, t.c, objects); err != nil {
		return hint.With(err, "running this again resumes; to give up: %s", t.Cage("uninstall"))
	}
	if err := install.WaitForOperator(ctx, t.c); err != nil {
		return hint.With(err, "the nodes must reach and trust the registry, and a private one needs --pull-secret; running this again resumes")
	}
	t.User.Step("Trying a sandbox")
	if err := install.Prove(ctx, t.c); err != nil {
		return explainTrial(err)
	}
	t.User.Step(fmt.Sprintf("Instance %q is ready on context %q", t.Name, t.Record.Cluster.Context))
	return nil
}

// Manifests returns what Install would apply to a new cluster, and contacts none. With push, it pushes the images that they name.
func (s Selection) Manifests(ctx context.Context, o InstallOptions, push, withPasswords bool) ([]*unstructured.Unstructured, error) {
	namespace, conf := cmp.Or(s.Namespace, settings.SandboxNamespace), settings.Settings{Architecture: runtime.GOARCH}
	if err := checkSandboxNamespace(namespace); err != nil {
		return nil, err
	}
	registry, err := o.Change(&conf)
	if err != nil || registry.IsZero() {
		return nil, hint.Usage(cmp.Or(err, errNoRegistry))
	}
	if passwords := passwordsIn(conf); passwords != "" && !withPasswords {
		return nil, hint.With(fmt.Errorf("the manifests would hold %s", passwords), "add --show-secrets, and encrypt their Secrets before you commit them")
	}
	if !buildsImages() {
		return nil, hint.With(errors.New("--dry-run builds the images on this machine, which takes Debian or Ubuntu"), "run it there, or install without --dry-run")
	}
	set, err := s.buildImages(ctx, "images", conf.Engine)
	if err != nil {
		return nil, err
	}
	refs, err := s.publish(ctx, registry, set, push)
	if err != nil {
		return nil, err
	}
	return install.Manifests(refs, conf, namespace)
}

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

// checkAdministrator stops a change of the whole cluster before it is half made.
func (t target) checkAdministrator(ctx context.Context, verb string) error {
	for _, kind := range []struct{ group, resource string }{
		{"apiextensions.k8s.io", "customresourcedefinitions"},
		{"rbac.authorization.k8s.io", "clusterroles"},
		{"admissionregistration.k8s.io", "validatingadmissionpolicies"},
	} {
		may, err := t.c.May(ctx, authorizationv1.ResourceAttributes{Verb: verb, Group: kind.group, Resource: kind.resource})
		if err != nil {
			return hint.With(err, "check it with: kubectl --context %s version", plain.Command(t.Record.Cluster.Context))
		}
		if !may {
			return hint.With(fmt.Errorf("this takes the cluster's administrator, and you may not %s %s", verb, kind.resource),
				"to use an installation you need only: %s", t.Cage("connect", "--context", t.Record.Cluster.Context))
		}
	}
	return nil
}
