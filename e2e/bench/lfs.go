//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
)

// lfsScript pushes a new LFS file of $1 megabytes.
const lfsScript = `git lfs track '*.dat'; head -c "$1"MB /dev/urandom >"$1.dat"; git add .; git commit -qm "Add a large file"; git push -q`

// LFS measures the most memory that cage's programs have held after an upload, and after one of ten times the size.
func (p *Pods) LFS(ctx context.Context) error {
	s := sandbox{"acme/app", "lfs"}
	if _, err := p.cage(ctx, s, "create"); err != nil {
		return err
	}
	var peaks []float64
	for _, megabytes := range []string{"50", "500"} {
		_, pushErr := p.cage(ctx, s, "exec", "--", "bash", "-ec", lfsScript, "-", megabytes)
		sizes, err := p.footprint(ctx, s)
		if err := errors.Join(pushErr, err); err != nil {
			return err
		}
		peaks = append(peaks, sizes.peaks)
		p.report(shown(fmt.Sprintf("lfs: peaks of cage's programs, after %s MB (MiB)", megabytes), sizes.peaks))
	}
	p.report(shown("lfs: those peaks at 10 x the size", peaks[1]/peaks[0]).atMost(1.25))
	return errors.Join(p.refusesPush(ctx, s), p.remove(ctx, s))
}
