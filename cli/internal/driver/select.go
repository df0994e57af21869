package driver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/instance"
)

// Selection is the instance and namespace that a command line chose, on this machine.
type Selection struct {
	Name, Namespace string
	// BinDir holds cage's other programs.
	BinDir string
	Getenv func(string) string
	User   dialog.User

	// implied is set when the instance was not named, is the only one, and is not "default".
	implied bool
}

// Unnamed chooses for a command line that names no instance: the only one, or else "default".
func (s Selection) Unnamed() Selection {
	s = s.Named(instance.Default)
	if store, err := instance.Open(s.Getenv); err == nil && len(store.Names()) == 1 {
		s.Name = store.Names()[0]
	}
	s.implied = s.Name != instance.Default
	return s
}

func (s Selection) Named(name string) Selection {
	s.Name, s.implied = name, false
	return s
}

func (s Selection) Cage(words ...string) string {
	parts := []string{"cage"}
	if !s.implied && (s.Name != instance.Default || s.Unnamed().implied) {
		parts = append(parts, "-I", s.Name)
	}
	if s.Namespace != "" {
		parts = append(parts, "-n", s.Namespace)
	}
	return plain.Command(append(parts, words...)...)
}

// checkNamed keeps a script that was written for "default" from removing another instance unasked.
func (s Selection) checkNamed(verb string) error {
	if s.implied {
		return hint.With(fmt.Errorf("--force removes instance %q only if it is named", s.Name), "run: cage -I %s %s --force", s.Name, verb)
	}
	return nil
}

// load finds the instance, which need not exist.
func (s Selection) load() (Instance, error) {
	store, err := instance.Open(s.Getenv)
	if err != nil {
		return Instance{}, err
	}
	folder, err := store.Instance(s.Name)
	if err != nil {
		return Instance{}, hint.Usage(err)
	}
	at := site{Selection: s, store: store, folder: folder}
	at.Record, err = folder.Load()
	if errors.Is(err, instance.ErrNotFound) {
		return Instance{site: at}, nil
	} else if err != nil {
		return Instance{}, err
	}
	return at.drive()
}

func (s Selection) Existing() (Instance, error) {
	in, err := s.load()
	if err != nil || in.Driver != nil {
		return in, err
	}
	err = fmt.Errorf("%w: %q", instance.ErrNotFound, s.Name)
	if others := in.store.Names(); len(others) > 0 {
		return Instance{}, hint.With(err, "choose with -I among: %s", strings.Join(others, ", "))
	}
	return Instance{}, hint.With(err, "make it with: %s", s.Cage("up"))
}

// Connect connects to the instance, which must be running.
func (s Selection) Connect(ctx context.Context) (*cluster.Cluster, error) {
	_, c, err := s.open(ctx)
	return c, err
}

func (s Selection) open(ctx context.Context) (Instance, *cluster.Cluster, error) {
	in, err := s.Existing()
	if err != nil {
		return in, nil, err
	}
	c, err := in.connect(ctx)
	return in, c, err
}

type Status struct {
	State, Namespace string
	Sandboxes        int
}

// Status fails unless the instance is ready.
func (in Instance) Status(ctx context.Context) (Status, error) {
	c, err := in.connect(ctx)
	if err != nil {
		return Status{}, err
	}
	state := "running"
	if err := install.CheckOperator(ctx, c); errors.Is(err, install.ErrOperatorHidden) {
		state = "reachable; " + err.Error()
	} else if err != nil {
		return Status{}, in.repair(err)
	}
	sandboxes, err := c.Sandboxes(ctx)
	return Status{state, c.Namespace, len(sandboxes)}, err
}

// Listed is one entry of "cage instances --json". Scripts rely on its fields.
type Listed struct {
	Name   string `json:"name"`
	Driver string `json:"driver"`
	// State is running, stopped or unknown.
	State string `json:"state"`
	// Current marks the one that commands use.
	Current     bool   `json:"current"`
	Error       string `json:"error,omitempty"`
	Description string `json:"-"`
}

// List looks at every instance. One that is broken does not hide the rest.
func (s Selection) List(ctx context.Context) ([]Listed, error) {
	store, err := instance.Open(s.Getenv)
	if err != nil {
		return nil, err
	}
	names := store.Names()
	items := make([]Listed, len(names))
	var group sync.WaitGroup // Vagrant takes seconds to say that a VM is off.
	for i, name := range names {
		group.Go(func() {
			items[i] = s.Named(name).look(ctx)
			items[i].Current = name == s.Name
		})
	}
	group.Wait()
	return items, nil
}

func (s Selection) look(ctx context.Context) Listed {
	item := Listed{Name: s.Name, State: "stopped", Description: "-"}
	running := false
	in, err := s.Existing()
	if err == nil {
		item.Driver, item.Description = in.Record.Driver, in.Describe()
		running, err = in.Running(ctx)
	}
	if err != nil {
		item.State, item.Error = "unknown", err.Error()
	} else if running {
		item.State = "running"
	}
	return item
}
