package command

import (
	"context"
	"sync"

	"github.com/spf13/cobra"

	"cage.dev/cage/cli/internal/instance"
)

// listedInstance is one entry of "instances --json".
type listedInstance struct {
	Name   string `json:"name"`
	Driver string `json:"driver"`
	// State is running, stopped or unknown.
	State string `json:"state"`
	// Current marks the one that commands use.
	Current bool `json:"current"`
	// Error says why the state is unknown.
	Error string `json:"error,omitempty"`

	description string
}

func (a *app) newInstances() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "instances",
		Short:   "List instances",
		Example: "  cage instances\n  cage instances --json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.instances(cmd.Context(), asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func (a *app) instances(ctx context.Context, asJSON bool) error {
	store, err := instance.Open(a.Getenv)
	if err != nil {
		return err
	}
	names := store.Names()
	items := make([]listedInstance, len(names))
	var group sync.WaitGroup // Vagrant takes seconds to say that a VM is off.
	for i, name := range names {
		group.Go(func() { items[i] = a.lookAt(ctx, name) })
	}
	group.Wait()
	if asJSON {
		return printJSON(a.Out, items)
	}
	if len(items) == 0 {
		a.say("No instances. Make one with: %s", a.line("up"))
		return nil
	}
	rows := [][]string{{"NAME", "STATE", "DRIVER"}}
	for _, item := range items {
		if item.Current {
			item.Name += " (current)"
		}
		if item.Error != "" {
			a.say("%s: %s", item.Name, item.Error)
		}
		rows = append(rows, []string{item.Name, item.State, item.description})
	}
	return printTable(a.Out, rows)
}

// lookAt never fails, so that one broken instance does not hide the rest.
func (a *app) lookAt(ctx context.Context, name string) listedInstance {
	item := listedInstance{Name: name, State: "stopped", Current: name == a.instanceName, description: "-"}
	other := *a
	other.instanceName, other.implied = name, false
	running := false
	h, err := other.existingHost()
	if err == nil {
		item.Driver, item.description = h.record.Driver, h.describe()
		running, err = h.running(ctx)
	}
	if err != nil {
		item.State, item.Error = "unknown", err.Error()
	} else if running {
		item.State = "running"
	}
	return item
}
