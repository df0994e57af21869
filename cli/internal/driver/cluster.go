package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/hosttool"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/instance"
)

// clusterDriver is for a cluster that cage did not make, and so neither starts nor stops.
type clusterDriver struct{ site }

func (d clusterDriver) Describe() string {
	return fmt.Sprintf("%s (context %s)", instance.Cluster, d.Record.Cluster.Context)
}

// Command turns "up" into what repairs such an instance.
func (d clusterDriver) Command(words ...string) string {
	if slices.Equal(words, []string{"up"}) {
		return d.Cage("install")
	}
	return d.Cage(words...)
}

func (d clusterDriver) Permit(words ...string) error {
	if words[0] == "image" {
		return hint.With(fmt.Errorf("instance %q is on a cluster that cage did not make, whose nodes pull their images", d.Name),
			"keep the image in a registry that they can reach")
	}
	return hint.With(fmt.Errorf("instance %q is on a cluster that cage did not make, so %q does not apply", d.Name, words[0]),
		"update cage there with: %s; remove it from there with: %s; only forget the instance with: %s",
		d.Cage("install"), d.Cage("uninstall"), d.Cage("disconnect"))
}

func (d clusterDriver) up(context.Context) error      { return d.Permit("up") }
func (d clusterDriver) down(context.Context) error    { return d.Permit("down") }
func (d clusterDriver) destroy(context.Context) error { return d.Permit("destroy") }

func (clusterDriver) storedImages(context.Context) ([]string, error) {
	return nil, errors.ErrUnsupported
}

func (d clusterDriver) changeImages(context.Context, imagestore.Request) error {
	return d.Permit("image")
}

func (d clusterDriver) Running(context.Context) (bool, error) {
	_, err := readContext(d.Record.Cluster)
	return err == nil, hint.With(err, "point the instance at your kubeconfig again with: %s", d.Cage("connect", "--context", d.Record.Cluster.Context))
}

// Kubeconfigs end with the user's own files, in which the credentials stay.
func (d clusterDriver) Kubeconfigs() []string {
	return append([]string{d.folder.Kubeconfig()}, d.Record.Cluster.Kubeconfigs...)
}

func (d clusterDriver) derive(ctx context.Context, r images.Recipe) (string, error) {
	return install.Derive(ctx, r, authn.DefaultKeychain, images.Options{ToolDirs: hosttool.Dirs(d.BinDir), Step: d.User.Step})
}

func (d clusterDriver) checks() []check {
	return []check{{"context", func(ctx context.Context) (string, error) {
		_, err := d.Running(ctx)
		return d.Record.Cluster.Context, err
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
