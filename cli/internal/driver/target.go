package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/instance"
)

// Context names a cluster in the user's kubeconfig. Once an instance has one, both fields can be empty.
type Context struct{ Name, Kubeconfig string }

// target is a cluster, and the instance that stands for it or will.
type target struct {
	Instance
	c       *cluster.Cluster
	context *clientcmdapi.Context
}

// target never takes the kubeconfig's current context, which may be any cluster.
func (s Selection) target(wanted Context) (t target, err error) {
	if t.Instance, err = s.load(); err != nil {
		return t, err
	}
	record := &t.Record.Cluster
	switch other := wanted.Name != "" && wanted.Name != record.Context; {
	case s.implied && other:
		return s.Named(instance.Default).target(wanted)
	case t.Driver != nil && t.Record.Driver != instance.Cluster:
		return t, hint.With(fmt.Errorf("instance %q has the driver %q", t.Name, t.Record.Driver), "give the cluster an instance of its own with -I NAME")
	case record.Context == "" && wanted.Name == "":
		return t, hint.Usage(hint.With(errors.New("--context is missing"), `"kubectl config get-contexts" lists yours`))
	case record.Context != "" && other:
		return t, hint.With(fmt.Errorf("instance %q is on context %q", t.Name, record.Context), "give the other cluster an instance of its own with -I NAME")
	}
	if wanted != (Context{}) {
		record.Context = cmp.Or(wanted.Name, record.Context)
		if record.Kubeconfigs, err = s.findKubeconfigs(wanted.Kubeconfig, t.folder.Kubeconfig()); err != nil {
			return t, err
		}
	}
	if t.context, err = readContext(*record); err != nil {
		return t, err
	}
	t.c, err = cluster.Connect(record.Kubeconfigs, record.Context, "", false)
	return t, err
}

// findKubeconfigs finds the files as kubectl does. $KUBECONFIG may list the instance's own, from "cage status".
func (s Selection) findKubeconfigs(flag, own string) ([]string, error) {
	var paths []string
	for _, path := range filepath.SplitList(cmp.Or(flag, s.Getenv("KUBECONFIG"), filepath.Join(s.Getenv("HOME"), ".kube", "config"))) {
		absolute, err := filepath.Abs(path)
		if err != nil {
			return nil, fmt.Errorf("find kubeconfig %q: %w", path, err)
		}
		if path != "" && absolute != own {
			paths = append(paths, absolute)
		}
	}
	return paths, nil
}

func (t target) save() error {
	if err := t.folder.Save(instance.Record{Driver: instance.Cluster, Cluster: t.Record.Cluster}); err != nil {
		return err
	}
	return t.folder.SaveContext(t.Record.Cluster, t.context.Cluster, t.context.AuthInfo)
}

func checkSandboxNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 || name == settings.SystemNamespace || strings.HasPrefix(name, "kube-") {
		return hint.Usage(fmt.Errorf("namespace %q cannot hold sandboxes: choose up to 63 lower-case letters, digits and hyphens, and not %s or kube-*", name, settings.SystemNamespace))
	}
	return nil
}

// Join records an instance for a cluster on which someone has installed cage.
func (s Selection) Join(ctx context.Context, wanted Context) (Instance, error) {
	t, err := s.target(wanted)
	if err != nil {
		return t.Instance, err
	}
	namespace := cmp.Or(s.Namespace, t.Record.Cluster.Namespace, t.context.Namespace, settings.SandboxNamespace)
	t.c.Namespace, t.Record.Cluster.Namespace = namespace, namespace
	if err := t.checkUsable(ctx); err != nil {
		return t.Instance, err
	}
	if may, err := t.c.May(ctx, authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "create", Resource: "secrets"}); err == nil && !may {
		s.User.Say(`Your role does not reach credentials: an administrator stores them for you with "cage auth set".`)
	}
	return t.Instance, t.save()
}

func (t target) checkUsable(ctx context.Context) error {
	if err := checkSandboxNamespace(t.c.Namespace); err != nil {
		return err
	}
	switch _, err := t.c.Sandboxes(ctx); {
	case meta.IsNoMatchError(err):
		return hint.With(fmt.Errorf("cage is not installed on context %q", t.Record.Cluster.Context), `an administrator installs it with "cage install"`)
	case apierrors.IsForbidden(err):
		return hint.With(err, "name your own namespace with -n, or ask an administrator to bind the ClusterRole cage-user to you in %q", t.c.Namespace)
	case err != nil:
		return err
	}
	// Whoever may not read namespaces got here by a binding, which lives in one that exists.
	if err := t.c.Get(ctx, client.ObjectKey{Name: t.c.Namespace}, &corev1.Namespace{}); apierrors.IsNotFound(err) {
		return hint.With(err, "choose another with -n, or have an administrator make it with: cage install -n %s", t.c.Namespace)
	}
	return nil
}

// Forget is the reverse of Join.
func (in Instance) Forget() error {
	if in.Record.Driver != instance.Cluster {
		return hint.With(fmt.Errorf("instance %q is a cluster that cage made", in.Name), "remove it with: %s", in.Command("destroy"))
	}
	return in.folder.Remove()
}
