package probe_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/probe"
	"cage.dev/cage/dispatcher/internal/upstream"
	"cage.dev/cage/dispatcher/internal/wire"
)

type forge struct {
	failure atomic.Pointer[upstream.Error]
	hangs   atomic.Bool
	asked   atomic.Int64
}

func (f *forge) Head(ctx context.Context) (wire.Head, error) {
	f.asked.Add(1)
	if f.hangs.Load() {
		<-ctx.Done()
		return wire.Head{}, ctx.Err()
	}
	if failure := f.failure.Load(); failure != nil {
		return wire.Head{}, failure
	}
	return wire.Head{Branch: "main"}, nil
}

// The bubble's clock makes these hours pass at once.
func TestPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f forge
		var tried atomic.Int64
		p := probe.New(&f, "fix", func(context.Context) ([]string, error) { tried.Add(1); return nil, nil })
		// after lets time pass, with a doubt each second if asked, and checks the outcome and the number of probes.
		after := func(d time.Duration, doubting bool, want report.Access, least, most int64) {
			t.Helper()
			for range d / time.Second {
				if doubting {
					p.Doubt()
				}
				<-time.After(time.Second)
			}
			synctest.Wait()
			if got, asked := p.Repository().Access, f.asked.Swap(0); got != want || asked < least || asked > most {
				t.Errorf("after %s: %s from %d probes, want %s from %d to %d", d, got, asked, want, least, most)
			}
		}
		f.failure.Store(&upstream.Error{Access: report.CredentialRejected})
		go p.Run(t.Context(), func() {})
		after(10*time.Second, false, report.CredentialRejected, 5, 6)
		after(time.Hour, false, report.CredentialRejected, 60, 100)
		f.failure.Store(nil)
		after(time.Minute, false, report.Reachable, 1, 1)
		after(time.Hour, false, report.Reachable, 12, 12)
		after(time.Minute, true, report.Reachable, 29, 31)
		if tried.Load() != 1 {
			t.Errorf("a token that lacks nothing was tried %d times", tried.Load())
		}

		f.hangs.Store(true)
		after(11*time.Second, true, report.ForgeUnreachable, 1, 2)
		f.hangs.Store(false)
		f.failure.Store(&upstream.Error{Access: report.ForgeUnreachable, RetryAfter: 10 * time.Minute})
		after(9*time.Minute, true, report.ForgeUnreachable, 1, 2)
	})
}
