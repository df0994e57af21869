//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/internal/supervise"
)

// Idle measures all of cage's processes in the instance's only running sandbox, and what a second one adds to that.
func (p *Pods) Idle(ctx context.Context) error {
	first, second := sandbox{"acme/app", "idle"}, sandbox{"acme/app", "idle-too"}
	alone, err := p.atRest(ctx, first)
	if err != nil {
		return err
	}
	for _, program := range []string{"cage-egress", "cage-dispatcher", supervise.Keeper, filepath.Base(layout.AgentBinary)} {
		if alone.programs[program] == 0 {
			return fmt.Errorf("no process of %s was found in the sandbox", program)
		}
		p.report(shown("idle: "+program+" (MiB)", alone.programs[program]))
	}
	p.report(shown("idle: heaps and stacks of them all (MiB)", alone.heaps))
	p.report(shown("idle: cage's own memory in a sandbox (MiB)", alone.total).atMost(40))
	other, otherErr := p.atRest(ctx, second)
	beside, err := p.footprint(ctx, first)
	if err := errors.Join(otherErr, err); err != nil {
		return err
	}
	p.report(shown("idle: what a second sandbox adds (MiB)", beside.total+other.total-alone.total))
	return errors.Join(p.remove(ctx, first), p.remove(ctx, second))
}

// atRest makes a sandbox, and measures it once it has settled.
func (p *Pods) atRest(ctx context.Context, s sandbox) (memory, error) {
	if _, err := p.cage(ctx, s, "create"); err != nil {
		return memory{}, err
	}
	if err := errors.Join(p.refusesKey(ctx, s), pause(ctx, settling)); err != nil {
		return memory{}, err
	}
	return p.footprint(ctx, s)
}

// memory is that of each of cage's programs in a sandbox, in MiB.
type memory struct {
	programs map[string]float64
	total    float64
	// heaps is the part of it all which is no file's, and so is neither shared nor given back under pressure.
	heaps float64
	// peaks is the sum of the most that each process has held.
	peaks float64
}

// footprint knows a pod's processes by their cgroup.
func (p *Pods) footprint(ctx context.Context, s sandbox) (memory, error) {
	pod, err := p.pod(ctx, s)
	if err != nil {
		return memory{}, err
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return memory{}, err
	}
	sizes := memory{programs: map[string]float64{}}
	for _, entry := range entries {
		var id process
		if _, err := fmt.Sscan(entry.Name(), &id); err != nil {
			continue
		}
		// Neither can be read of a process that has ended.
		groups, _ := os.ReadFile(id.path("cgroup"))
		name, _ := os.ReadFile(id.path("comm"))
		if program := strings.TrimSpace(string(name)); strings.Contains(string(groups), string(pod.UID)) && strings.HasPrefix(program, "cage-") {
			size, err := proportional(id)
			own, ownErr := id.mebibytes("smaps_rollup", "Pss_Anon")
			peak, peakErr := id.mebibytes("status", "VmHWM")
			if err := errors.Join(err, ownErr, peakErr); err != nil {
				return memory{}, err
			}
			sizes.programs[program] += size
			sizes.total, sizes.heaps, sizes.peaks = sizes.total+size, sizes.heaps+own, sizes.peaks+peak
		}
	}
	return sizes, nil
}
