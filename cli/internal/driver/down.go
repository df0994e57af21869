package driver

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/install"
)

// Down stops the instance, and keeps its sandboxes and their files.
func (in Instance) Down(ctx context.Context) error {
	if err := in.Permit("down"); err != nil {
		return err
	}
	if c, err := in.connect(ctx); err == nil { // An instance that does not answer can still be stopped.
		sandboxes, _ := c.Sandboxes(ctx)
		for _, s := range sandboxes {
			if err := c.KeepTmp(ctx, s); err != nil {
				in.User.Warn("sandbox %q: %v", s.Branch(), err)
			}
		}
	}
	return in.down(ctx)
}

// Destroy removes the instance. Without force, it first asks about the work that losses describes.
func (in Instance) Destroy(ctx context.Context, force bool, losses func() ([]string, error)) error {
	if err := in.Permit("destroy"); err != nil {
		return err
	}
	var err error
	if force {
		err = in.checkNamed("destroy")
	} else {
		err = in.confirmDestroy(ctx, losses)
	}
	if err != nil {
		return err
	}
	if err := in.destroy(ctx); err != nil {
		return err
	}
	return in.folder.Remove()
}

func (in Instance) confirmDestroy(ctx context.Context, losses func() ([]string, error)) error {
	lines, err := losses()
	if err != nil {
		lines = []string{"cannot look for unsaved work: " + err.Error()}
	}
	if len(lines) == 0 {
		return nil
	}
	for _, line := range lines {
		in.User.Say("%s", line)
	}
	switch err := in.User.Confirm(ctx, fmt.Sprintf("Destroy instance %q and all of this?", in.Name)); {
	case errors.Is(err, dialog.ErrNoTerminal):
		return hint.With(fmt.Errorf("instance %q may hold work, and %w", in.Name, err), "add --force to destroy it all the same")
	case err != nil:
		return errors.New("nothing was destroyed")
	}
	return nil
}

// Uninstall removes cage from an existing cluster, keeps the workspaces, and forgets the instance. It returns the context's name.
func (s Selection) Uninstall(ctx context.Context, wanted Context, force bool) (string, error) {
	t, err := s.target(wanted)
	if err != nil {
		return "", err
	}
	if err := s.checkNamed("uninstall"); err != nil && force && wanted.Name == "" {
		return "", err
	}
	if err := t.checkAdministrator(ctx, "delete"); err != nil {
		return "", err
	}
	if !force {
		if err := t.confirmUninstall(ctx); err != nil {
			return "", err
		}
	}
	s.User.Step("Removing the operator and the sandboxes")
	if err := install.Remove(ctx, t.c); err != nil {
		return "", hint.With(err, "running this again resumes")
	}
	if t.Driver != nil {
		err = t.folder.Remove()
	}
	return t.Record.Cluster.Context, err
}

func (t target) confirmUninstall(ctx context.Context) error {
	t.c.Namespace = "" // All of them.
	sandboxes, err := t.c.Sandboxes(ctx)
	if meta.IsNoMatchError(err) {
		return nil
	} else if len(sandboxes) == 0 {
		return err
	}
	for _, s := range sandboxes {
		t.User.Say("sandbox %q of %s, in namespace %q", s.Branch(), s.Spec.Repo, s.Namespace)
	}
	switch err := t.User.Confirm(ctx, "End these sandboxes and forget their rules? Their files are kept."); {
	case errors.Is(err, dialog.ErrNoTerminal):
		return hint.With(fmt.Errorf("this would end sandboxes, and %w", err), "add --force; their files are kept")
	case err != nil:
		return errors.New("nothing was removed")
	}
	return nil
}
