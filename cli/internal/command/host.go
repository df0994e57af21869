package command

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/instance"
)

func (a *app) instanceCommands() []*cobra.Command {
	own := []*cobra.Command{a.newUp(), a.newStatus(), a.newDown(), a.newDestroy(), a.newInstances(), a.newDoctor(), a.newImage(), newLocalNode()}
	return append(own, a.clusterCommands()...)
}

// driver is all that differs between the kinds of instance.
type driver interface {
	// describe names the kind, and the boundary around it.
	describe() string
	// spell returns a command that changes the instance, ready to paste.
	spell(words ...string) string
	// permit returns why "down" or "destroy" cannot work, before anything is asked or changed.
	permit(verb string) error
	// running is quick: every command that connects calls it.
	running(ctx context.Context) (bool, error)
	// up saves the record, and makes, starts or updates the cluster and its operator.
	up(ctx context.Context, step func(name string)) error
	down(ctx context.Context) error
	// destroy removes all but the instance's folder.
	destroy(ctx context.Context) error
	// kubeconfig is the path of a kubeconfig whose current context is the instance.
	kubeconfig() string
	// derive returns the name of the recipe's image, which it builds if the instance lacks it.
	derive(ctx context.Context, r images.Recipe, step func(name string)) (string, error)
	// checks are what doctor examines before it connects.
	checks() []check
}

// check is one thing that doctor examines. It returns what it saw, or an error with the remedy as its hint.
type check struct {
	name string
	run  func(ctx context.Context) (string, error)
}

// host is an instance with its record and its driver. A new one has neither yet.
type host struct {
	instance.Instance
	driver
	store  instance.Store
	record instance.Record
}

// with returns h under that record.
func (a *app) with(h host, record instance.Record) (host, error) {
	h.record = record
	switch record.Driver {
	case instance.Vagrant:
		h.driver = newVMDriver(a, h)
	case instance.Local:
		h.driver = newLocalDriver(a, h)
	case instance.Cluster:
		var err error
		h.driver, err = newClusterDriver(a, h)
		return h, err
	default:
		return host{}, fmt.Errorf("instance %q has the driver %q, which this cage does not know", h.Name, record.Driver)
	}
	return h, nil
}

// onlyInstance is the instance that commands use when none is named: the only one, or else "default".
func (a *app) onlyInstance() string {
	if store, err := instance.Open(a.Getenv); err == nil && len(store.Names()) == 1 {
		return store.Names()[0]
	}
	return instance.Default
}

// chooseInstance sets the instance for a command line with no -I.
func (a *app) chooseInstance() {
	if a.Getenv("CAGE_INSTANCE") == "" {
		a.instanceName = a.onlyInstance()
		a.implied = a.instanceName != instance.Default
	}
}

// forDefault turns to the instance "default", for a command that would make one and does not fit the only one.
func (a *app) forDefault() *app {
	a.instanceName, a.implied = instance.Default, false
	return a
}

// needNamed keeps a script that was written for "default" from removing another instance unasked.
func (a *app) needNamed(verb string) error {
	if a.implied {
		return hint.With(fmt.Errorf("--force removes instance %q only if it is named", a.instanceName), "run: cage -I %s %s --force", a.instanceName, verb)
	}
	return nil
}

// host finds the chosen instance, which need not exist.
func (a *app) host() (host, error) {
	store, err := instance.Open(a.Getenv)
	if err != nil {
		return host{}, err
	}
	in, err := store.Instance(a.instanceName)
	if err != nil {
		return host{}, usageError{err}
	}
	h := host{Instance: in, store: store}
	record, err := in.Load()
	if errors.Is(err, instance.ErrNotFound) {
		return h, nil
	} else if err != nil {
		return host{}, err
	}
	return a.with(h, record)
}

func (a *app) existingHost() (host, error) {
	h, err := a.host()
	if err != nil || h.driver != nil {
		return h, err
	}
	err = fmt.Errorf("%w: %q", instance.ErrNotFound, h.Name)
	if others := h.store.Names(); len(others) > 0 {
		return host{}, hint.With(err, "choose with -I among: %s", strings.Join(others, ", "))
	}
	return host{}, hint.With(err, "make it with: %s", a.line("up"))
}

// connect is lazy, so that help and checks of input work with the instance down.
func (a *app) connect() (*cluster.Cluster, error) {
	_, c, err := a.connectHost()
	return c, err
}

func (a *app) connectHost() (host, *cluster.Cluster, error) {
	h, err := a.existingHost()
	if err != nil {
		return h, nil, err
	}
	running, err := h.running(context.Background())
	if err != nil {
		return h, nil, err
	}
	if !running {
		return h, nil, hint.With(fmt.Errorf("instance %q is stopped", h.Name), "start it with: %s", h.spell("up"))
	}
	var c *cluster.Cluster
	if h.record.Driver == instance.Cluster {
		c, err = cluster.ConnectTo(append([]string{h.Kubeconfig()}, h.record.Cluster.Kubeconfigs...), "", a.namespace)
	} else {
		c, err = cluster.Connect(h.Kubeconfig(), a.namespace)
	}
	return h, c, hint.With(err, "finish starting the instance with: %s", h.spell("up"))
}
