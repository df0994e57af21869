package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubectl has it, so people's kubeconfigs use it.
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/local/hosttool"
)

// clusterDriver is for a cluster that cage did not make, and so neither starts nor stops.
type clusterDriver struct {
	a *app
	h host
}

func newClusterDriver(a *app, h host) (driver, error) { return clusterDriver{a, h}, nil }

func (d clusterDriver) describe() string {
	return fmt.Sprintf("%s (context %s)", instance.Cluster, d.h.record.Cluster.Context)
}

// spell turns "up" into what repairs such an instance.
func (d clusterDriver) spell(words ...string) string {
	if slices.Equal(words, []string{"up"}) {
		return d.a.line("install")
	}
	return d.a.line(words...)
}

func (d clusterDriver) permit(verb string) error {
	return hint.With(fmt.Errorf("instance %q is on a cluster that cage did not make, so %q does not apply", d.h.Name, verb),
		"update cage there with: %s; remove it from there with: %s; only forget the instance with: %s",
		d.a.line("install"), d.a.line("uninstall"), d.a.line("disconnect"))
}

func (d clusterDriver) up(context.Context, func(string)) error { return d.permit("up") }
func (d clusterDriver) down(context.Context) error             { return d.permit("down") }
func (d clusterDriver) destroy(context.Context) error          { return d.permit("destroy") }

func (d clusterDriver) running(context.Context) (bool, error) {
	_, err := readContext(d.h.record.Cluster)
	return err == nil, hint.With(err, "point the instance at your kubeconfig again with: %s", d.a.line("connect", "--context", d.h.record.Cluster.Context))
}

// kubeconfig is a list, as $KUBECONFIG takes one: the credentials stay in the person's own files.
func (d clusterDriver) kubeconfig() string {
	return strings.Join(append([]string{d.h.Kubeconfig()}, d.h.record.Cluster.Kubeconfigs...), string(filepath.ListSeparator))
}

func (d clusterDriver) derive(ctx context.Context, r images.Recipe, step func(string)) (string, error) {
	return install.Derive(ctx, r, authn.DefaultKeychain, images.Options{ToolDirs: hosttool.Dirs(d.a.BinDir), Step: step})
}

func (d clusterDriver) checks() []check {
	return []check{{"context", func(ctx context.Context) (string, error) {
		_, err := d.running(ctx)
		return d.h.record.Cluster.Context, err
	}}}
}

func readContext(r instance.ClusterRecord) (*clientcmdapi.Context, error) {
	config, err := (&clientcmd.ClientConfigLoadingRules{Precedence: r.Kubeconfigs}).Load()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	if found := config.Contexts[r.Context]; found != nil {
		return found, nil
	}
	names := strings.Join(slices.Sorted(maps.Keys(config.Contexts)), ", ")
	return nil, hint.With(fmt.Errorf("there is no context %q in %s", r.Context, strings.Join(r.Kubeconfigs, ", ")),
		"name another file with --kubeconfig, or choose with --context among: %s", cmp.Or(names, "(none)"))
}

// targetFlags name a cluster. Once an instance has one, they can be left out.
type targetFlags struct{ context, kubeconfig string }

func (f *targetFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.context, "context", "", "the cluster's `name` in your kubeconfig (default: the instance's)")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, or ~/.kube/config)")
}

// target is a cluster, and the instance that stands for it or will.
type target struct {
	*cluster.Cluster
	h       host
	record  instance.ClusterRecord
	context *clientcmdapi.Context
}

// target never takes the kubeconfig's current context, which may be any cluster.
func (a *app) target(f targetFlags) (target, error) {
	h, err := a.host()
	if err != nil {
		return target{}, err
	}
	if a.implied && f.context != "" && f.context != h.record.Cluster.Context {
		return a.forDefault().target(f)
	}
	t := target{h: h, record: h.record.Cluster}
	switch known := t.record.Context; {
	case h.driver != nil && h.record.Driver != instance.Cluster:
		return target{}, hint.With(fmt.Errorf("instance %q has the driver %q", h.Name, h.record.Driver), "give the cluster an instance of its own with -I NAME")
	case known == "" && f.context == "":
		return target{}, usageError{hint.With(errors.New("--context is missing"), `"kubectl config get-contexts" lists yours`)}
	case known != "" && f.context != "" && f.context != known:
		return target{}, hint.With(fmt.Errorf("instance %q is on context %q", h.Name, known), "give the other cluster an instance of its own with -I NAME")
	}
	if f.context != "" || f.kubeconfig != "" {
		t.record.Context = cmp.Or(f.context, t.record.Context)
		if t.record.Kubeconfigs, err = a.kubeconfigs(f.kubeconfig, h.Kubeconfig()); err != nil {
			return target{}, err
		}
	}
	if t.context, err = readContext(t.record); err != nil {
		return target{}, err
	}
	t.Cluster, err = cluster.ConnectTo(t.record.Kubeconfigs, t.record.Context, "")
	return t, err
}

// kubeconfigs finds the files as kubectl does. $KUBECONFIG may list the instance's own, from "cage status".
func (a *app) kubeconfigs(flag, own string) ([]string, error) {
	var paths []string
	for _, path := range filepath.SplitList(cmp.Or(flag, a.Getenv("KUBECONFIG"), filepath.Join(a.Getenv("HOME"), ".kube", "config"))) {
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

// save records the instance.
func (t target) save() error {
	if err := t.h.Save(instance.Record{Driver: instance.Cluster, Cluster: t.record}); err != nil {
		return err
	}
	return t.h.SaveContext(t.record, t.context.Cluster, t.context.AuthInfo)
}

func checkSandboxNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 || name == settings.SystemNamespace || strings.HasPrefix(name, "kube-") {
		return usageError{fmt.Errorf("namespace %q cannot hold sandboxes: choose up to 63 lower-case letters, digits and hyphens, and not %s or kube-*", name, settings.SystemNamespace)}
	}
	return nil
}
