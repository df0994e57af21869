//go:build linux

package runner

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
)

func TestAnAgentThatDiesOfThePodsEndWasInterrupted(t *testing.T) {
	for stops, want := range map[bool]string{true: report.Interrupted, false: "signal: terminated"} {
		a := terminalAgent(t)
		a.Workspace, a.Profile.Command, a.Profile.Run = t.TempDir(), []string{"sh"}, []string{"sh", "-c", "touch dying; kill $$"}
		run, err := a.record(session.RunRequest{ID: "a"})
		if err == nil {
			err = a.handOver(run)
		}
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		go wait.UntilWithContext(ctx, func(context.Context) {
			if stops && exists(a.Workspace+"/dying") {
				stop()
			}
		}, 100*time.Millisecond)
		err = a.Work(ctx, run.ID)
		stop()
		if got := a.records()[0].Reason; err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestAMessageWaitsAgainOnlyIfThePodEndsBeforeTheAgentHasIt(t *testing.T) {
	for early, want := range map[bool]session.Delivery{true: session.Queued, false: session.Delivered} {
		a := terminalAgent(t)
		a.Workspace, a.Profile.Command, a.Profile.Run = t.TempDir(), []string{"sh"}, []string{"sh", "-c", "touch started; sleep 60"}
		run, err := a.record(session.RunRequest{ID: "a", Continue: true})
		must(t, err)
		must(t, a.handOver(run))
		ctx, stop := context.WithCancel(t.Context())
		if early {
			stop()
		}
		go wait.UntilWithContext(ctx, func(context.Context) {
			if exists(a.Workspace + "/started") {
				stop()
			}
		}, 100*time.Millisecond)
		must(t, a.Work(ctx, run.ID))
		stop()
		if got := a.Runs()[0]; got.Delivery != want || got.Ended.IsZero() != early || a.mayHaveQueued() != early || exists(a.Workspace+"/started") == early {
			t.Errorf("early %t: got %+v", early, got)
		}
	}
}
