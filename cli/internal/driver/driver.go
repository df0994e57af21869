// Package driver has the use cases of instances. All that differs between a VM,
// the local driver and someone else's cluster stands behind Driver.
package driver

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/instance"
)

type Driver interface {
	// Describe names the kind, and the boundary around it.
	Describe() string
	// Command formats a cage command that changes the instance, ready to paste.
	Command(words ...string) string
	// Permit returns why "cage WORDS..." cannot change the instance, before anything is asked or changed.
	Permit(words ...string) error
	// Running is quick: every command that connects calls it.
	Running(ctx context.Context) (bool, error)
	// Kubeconfigs are the files that, merged, have the instance as their current context.
	Kubeconfigs() []string

	// up saves the record, and makes, starts or updates the cluster and its operator.
	up(ctx context.Context) error
	down(ctx context.Context) error
	// destroy removes all but the instance's folder.
	destroy(ctx context.Context) error
	// checks are what Doctor examines before it connects.
	checks() []check

	// storedImages returns errors.ErrUnsupported if this caller cannot look.
	storedImages(ctx context.Context) ([]string, error)
	changeImages(ctx context.Context, r imagestore.Request) error
	// derive returns the name of the recipe's image, which it builds if the instance lacks it.
	derive(ctx context.Context, r images.Recipe) (string, error)
}

// Instance is a chosen instance with its driver. One that does not exist yet has no driver.
type Instance struct {
	Driver
	site
}

// site is what a driver knows of its instance.
type site struct {
	Selection
	Record instance.Record

	store  instance.Store
	folder instance.Instance
}

// drive returns the instance under the driver that its record names.
func (s site) drive() (Instance, error) {
	switch s.Record.Driver {
	case instance.Vagrant:
		return Instance{newVMDriver(s), s}, nil
	case instance.Local:
		return Instance{newLocalDriver(s), s}, nil
	case instance.Cluster:
		return Instance{clusterDriver{s}, s}, nil
	}
	return Instance{}, fmt.Errorf("instance %q has the driver %q, which this cage does not know", s.Name, s.Record.Driver)
}

// Home is the folder that holds all instances.
func (in Instance) Home() string { return in.store.Home }

// Kubeconfig is Kubeconfigs as $KUBECONFIG takes them.
func (in Instance) Kubeconfig() string {
	return strings.Join(in.Kubeconfigs(), string(filepath.ListSeparator))
}

func (in Instance) connect(ctx context.Context) (*cluster.Cluster, error) {
	running, err := in.Running(ctx)
	if err != nil {
		return nil, err
	}
	if !running {
		return nil, hint.With(fmt.Errorf("instance %q is stopped", in.Name), "start it with: %s", in.Command("up"))
	}
	c, err := cluster.Connect(in.Kubeconfigs(), "", in.Namespace, in.Record.Driver != instance.Cluster)
	return c, hint.With(err, "finish starting the instance with: %s", in.Command("up"))
}

func (in Instance) repair(err error) error {
	return hint.With(err, "repair the instance with: %s", in.Command("up"))
}
