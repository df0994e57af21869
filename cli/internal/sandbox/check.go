package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/plan"
	"cage.dev/cage/cli/internal/spec"
)

// CheckBranch returns the options for a sandbox that Check makes.
func CheckBranch() spec.Options {
	return spec.Options{Branch: "cage-check-" + strings.ToLower(rand.Text()[:8]), Agent: string(v1alpha1.AgentNone)}
}

// Check makes a sandbox with no agent, runs a test command in it and removes it. It returns its audit log, whatever has failed.
func (svc *Service) Check(ctx context.Context, p plan.Plan, test string) (records []audit.Record, err error) {
	defer func() {
		ctx := context.WithoutCancel(ctx)
		s, findErr := svc.Find(ctx, string(p.Object.Spec.Branch))
		if findErr != nil { // Create has removed one that could not start.
			return
		}
		records, _ = s.Records(ctx) // A sandbox with no pod has refused nothing.
		volume, lookErr := svc.Cluster.HeldWorkspace(ctx, s.Sandbox)
		err = errors.Join(err, lookErr, s.discard(ctx, volume))
	}()
	s, err := svc.Create(ctx, p, CreateOptions{Timeout: StartTimeout, Ready: func(Sandbox) {}})
	if errors.Is(err, ErrSetup) {
		return nil, errors.New("the setup failed")
	} else if err != nil {
		return nil, err
	}
	svc.User.Say("Running: %s", test)
	if s.show(ctx, svc.User.Log(), agentcmd.Exec, "sh", "-c", "exec 2>&1\n"+test) != nil {
		return nil, fmt.Errorf("the tests failed: %s", test)
	}
	return nil, nil
}
