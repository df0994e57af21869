package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
)

// stopTimeout is far longer than a pod's grace period.
const stopTimeout = 2 * time.Minute

func (s Sandbox) Stop(ctx context.Context) error {
	if err := s.svc.Cluster.KeepTmp(ctx, s.Sandbox); err != nil { // Stopping is also the brake, so nothing may hold it up.
		s.svc.User.Warn("%v", err)
	}
	err := s.edit(ctx, func(spec *v1alpha1.AgentSandboxSpec) error {
		spec.Suspended, spec.Agent.StopAfterRun, spec.Leases = true, "", nil
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	err = s.await(ctx, func() (bool, error) {
		return s.Status.Phase == v1alpha1.PhaseSuspended || (s.Status.Phase == v1alpha1.PhaseFailed && s.Status.PodName == ""), nil
	})
	if err != nil {
		return fmt.Errorf("wait for sandbox %q to stop: %w", s.Branch(), err)
	}
	return nil
}

// Start returns when the sandbox is ready.
func (s Sandbox) Start(ctx context.Context) error {
	err := s.edit(ctx, func(spec *v1alpha1.AgentSandboxSpec) error {
		if spec.Suspended, spec.Agent.StopAfterRun = false, ""; s.Asleep() {
			spec.Wake++
		}
		if t := s.Progress(); t != nil && (t.State == v1alpha1.TaskDone || t.State == v1alpha1.TaskEnded) {
			spec.Agent.Task.StopBetweenRounds = false
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.awaitReady(ctx, StartTimeout)
}

// ensureStarted returns when commands can run in s, which it starts if need be.
func (s Sandbox) ensureStarted(ctx context.Context) error {
	if s.Stopped() {
		return s.Start(ctx)
	}
	return s.AwaitUsable(ctx)
}

// whileRunning calls do with s running. A stopped sandbox stops again, unless someone has started it meanwhile.
func (s Sandbox) whileRunning(ctx context.Context, do func() error) (err error) {
	if !s.Stopped() {
		if err := s.AwaitUsable(ctx); err != nil {
			return err
		}
		return do()
	}
	s.svc.User.Say("Sandbox %q is stopped; starting it for a moment.", s.Branch())
	release, err := s.svc.Cluster.Lease(ctx, s.Sandbox)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	if err := s.awaitReady(ctx, StartTimeout); err != nil {
		// One that has failed may still run commands, so that its work can be rescued.
		if agent, _ := s.svc.Cluster.Agent(ctx, s.Sandbox); agent != cluster.AgentReady {
			return err
		}
	}
	return do()
}

// withPod is whileRunning for a stopped sandbox. One that is still starting is not waited for.
func (s Sandbox) withPod(ctx context.Context, do func() error) error {
	if s.Stopped() {
		return s.whileRunning(ctx, do)
	}
	return do()
}
