package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/gitrun"
	"cage.dev/cage/cli/internal/hint"
)

// Delete removes the sandbox, and returns until when it can be restored. That is zero with
// purge, and for one that never had files. Without force, it refuses if work would go with it.
func (s Sandbox) Delete(ctx context.Context, force, purge bool) (keptUntil time.Time, err error) {
	volume, err := s.svc.Cluster.HeldWorkspace(ctx, s.Sandbox)
	if err != nil {
		return keptUntil, err
	}
	if volume != "" && !force {
		if err := s.checkSaved(ctx); err != nil {
			return keptUntil, err
		}
	}
	if volume == "" || purge {
		return keptUntil, s.discard(ctx, volume)
	}
	if err := s.svc.Cluster.KeepTmp(ctx, s.Sandbox); err != nil && !force {
		return keptUntil, hint.With(err, "add --force to delete it all the same")
	}
	return s.svc.Cluster.SetAside(ctx, s.Sandbox, volume)
}

// discard removes s and, if one is named, its workspace volume.
func (s Sandbox) discard(ctx context.Context, volume string) error {
	if err := s.svc.Cluster.Remove(ctx, s.Sandbox); err != nil || volume == "" {
		return err
	}
	return s.svc.Cluster.RemoveWorkspace(ctx, volume)
}

// checkSaved returns nil if s holds no work that exists nowhere else.
func (s Sandbox) checkSaved(ctx context.Context) error {
	var work []string
	err := s.withPod(ctx, func() (err error) {
		work, err = s.unsaved(ctx)
		return err
	})
	if err != nil {
		return hint.With(fmt.Errorf("cannot look for unsaved work in sandbox %q: %w", s.Branch(), err), "try again once it can run, or add --force")
	}
	for _, item := range work {
		s.svc.User.Say("%s", item)
	}
	if len(work) > 0 {
		return hint.With(fmt.Errorf("sandbox %q of %s has work that exists nowhere else", s.Branch(), s.Repo), "push it, or add --force")
	}
	return nil
}

// unsaved lists the work that would go with a sandbox. With no git host, that includes what it has pushed and nobody has pulled.
func (s Sandbox) unsaved(ctx context.Context) ([]string, error) {
	work, err := s.svc.Cluster.Unsaved(ctx, s.Sandbox)
	if err != nil || !s.Repo.IsLocal() {
		return work.Items, err
	}
	err = s.withExport(ctx, func(bundle string) error {
		heads, err := gitrun.Tree(os.TempDir()).Run(ctx, "bundle", "list-heads", bundle)
		tip, _, _ := strings.Cut(heads, " ")
		if here := s.svc.Place; err == nil && (!here.Is(s.Repo) || !here.Holds(ctx, tip)) {
			work.Items = append(work.Items, fmt.Sprintf("not pulled into this folder: %.12s (%s)", tip, s.cage("pull")))
		}
		return err
	})
	if errors.Is(err, errNothingPushed) {
		err = nil
	}
	return work.Items, err
}

// Losses describes every workspace of the cluster, in any namespace, and the work in it.
func (svc *Service) Losses(ctx context.Context) ([]string, error) {
	var volumes corev1.PersistentVolumeClaimList
	if err := svc.Cluster.List(ctx, &volumes, client.MatchingLabels{v1alpha1.RoleLabel: v1alpha1.RoleWorkspace}); err != nil {
		return nil, fmt.Errorf("list workspaces: %w", err)
	}
	elsewhere := *svc
	elsewhere.Cluster = new(*svc.Cluster)
	var lines []string
	for _, volume := range volumes.Items {
		elsewhere.Cluster.Namespace = volume.Namespace
		work, err := elsewhere.unsavedOn(ctx, volume)
		if err != nil {
			work = []string{"cannot look for unsaved work: " + err.Error()}
		}
		lines = append(lines, fmt.Sprintf("workspace %q of %s", volume.Annotations[v1alpha1.BranchAnnotation], volume.Annotations[v1alpha1.RepoAnnotation]))
		for _, item := range work {
			lines = append(lines, "  "+item)
		}
	}
	return lines, nil
}

func (svc *Service) unsavedOn(ctx context.Context, volume corev1.PersistentVolumeClaim) ([]string, error) {
	all, err := svc.all(ctx)
	for _, s := range all {
		if string(s.UID) == volume.Annotations[v1alpha1.HolderAnnotation] {
			return Sandbox{s, svc}.unsaved(ctx)
		}
	}
	return nil, cmp.Or(err, errors.New("its sandbox was deleted"))
}
