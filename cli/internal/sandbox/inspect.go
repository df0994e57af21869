package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/protected"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/patch"
)

// Records returns the sidecars' decisions, oldest first. A sandbox that cannot clone has some all the same.
func (s Sandbox) Records(ctx context.Context) (records []audit.Record, err error) {
	if !s.Stopped() && s.Status.PodName == "" {
		return nil, hint.With(fmt.Errorf("sandbox %q has no pod: %s", s.Branch(), s.Condition(v1alpha1.ConditionReady).Message), "watch it with: %s", s.svc.Cage("list"))
	}
	err = s.withPod(ctx, func() error {
		records, err = s.svc.Cluster.Audit(ctx, s.Sandbox)
		return err
	})
	return records, err
}

// FollowRecords passes to emit the decisions that come after past, until the pod or ctx ends.
func (s Sandbox) FollowRecords(ctx context.Context, past []audit.Record, emit func(audit.Record) error) error {
	return s.svc.Cluster.FollowAudit(ctx, s.Sandbox, past, emit)
}

// Verify tries the six promises. The text of the result is safe to show.
func (s Sandbox) Verify(ctx context.Context) (v agentcmd.Verification, err error) {
	var began time.Time
	err = s.whileRunning(ctx, func() error {
		s.svc.User.Step("trying the promises")
		began = time.Now()
		if v, err = cluster.Ask(ctx, s.svc.Cluster, s.Sandbox, agentcmd.Verify, string(s.Status.NetworkMode)); err != nil {
			return err
		}
		const proved = "/workspace, the home folder and /tmp are on a volume that outlives the sandbox"
		v.Checks = append(v.Checks, agentcmd.Judge(6, "no work is lost", proved, s.svc.Cluster.CheckKept(ctx, s.Sandbox)))
		return nil
	})
	for i, check := range v.Checks {
		v.Checks[i].Name, v.Checks[i].Detail = plain.Line(check.Name), plain.Line(check.Detail)
	}
	for i, warning := range v.Warnings {
		v.Warnings[i] = plain.Line(warning)
	}
	if err == nil {
		s.keepVerification(ctx, began, v)
	}
	return v, err
}

// Bounds on an answer that the agent controls.
const (
	diffTimeout = 2 * time.Minute
	maxPatch    = 512 << 20
)

// Diff is all that a sandbox has changed since its base.
type Diff struct {
	patch.Work
	// Protected are the paths that a push could not have changed.
	Protected []string
	// Incomplete says why a part is missing.
	Incomplete error
}

// DiffOptions choose the files of a Diff, and how they are written.
type DiffOptions struct {
	agentcmd.DiffStyle
	Paths patch.Pathspec
}

// Diff passes the pushed work to early before it asks the agent for the rest, which may take its time.
func (s Sandbox) Diff(ctx context.Context, o DiffOptions, early func(pushed []patch.File) error) (d Diff, err error) {
	paths, err := protected.Of(s.Spec.Git.ProtectedPaths, s.Spec.Git.UnprotectedPaths)
	if err != nil {
		return d, err
	}
	err = s.whileRunning(ctx, func() error {
		verb, style := agentcmd.Diff, io.Reader(nil)
		if len(o.Options()) > 0 {
			document, _ := json.Marshal(o.DiffStyle) // It holds a number and a truth.
			verb, style = agentcmd.Compare, bytes.NewReader(document)
		}
		pushed, pushedErr := s.readPatch(ctx, o.Paths, layout.DispatcherContainer, style, verb)
		if err := early(pushed); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, diffTimeout)
		defer cancel()
		all, allErr := s.readPatch(ctx, o.Paths, layout.AgentContainer, nil, agentcmd.Diff, append(agentcmd.PatchOptions(), o.Options()...)...)
		d.Work = patch.Join(pushed, all)
		if pushedErr != nil {
			d.Incomplete = fmt.Errorf("pushed work may be missing, since the dispatcher did not give it: %w", pushedErr)
		} else if allErr != nil {
			d.Incomplete = fmt.Errorf("only pushed work is shown, since the workspace gave no account of the rest: %w", allErr)
		}
		return nil
	})
	for _, f := range slices.Concat(d.Pushed, d.Rest) {
		if paths.Covers(f.Path, f.IsLink) {
			d.Protected = append(d.Protected, f.Path)
		}
	}
	slices.Sort(d.Protected)
	d.Protected = slices.Compact(d.Protected)
	return d, err
}

func (s Sandbox) readPatch(ctx context.Context, paths patch.Pathspec, container string, in io.Reader, verb agentcmd.Verb, options ...string) ([]patch.File, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	text := &patchBuffer{full: cancel}
	if err := s.call(ctx, container, in, text, verb, options...); err != nil || ctx.Err() != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	files, err := patch.Parse(text.held.String())
	return slices.DeleteFunc(files, func(f patch.File) bool { return !paths.Matches(f.Path) }), err
}

// patchBuffer holds up to maxPatch bytes, and calls full when more come.
type patchBuffer struct {
	held strings.Builder
	full func(error)
}

func (b *patchBuffer) Write(p []byte) (int, error) {
	if b.held.Len()+len(p) > maxPatch {
		b.full(fmt.Errorf("the patch is larger than %d MiB", maxPatch>>20))
		return len(p), nil
	}
	return b.held.Write(p)
}
