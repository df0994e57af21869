package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cage.dev/cage/api/audit"
)

func TestNoiseIsBoundedAndPushesOutNoRefusal(t *testing.T) {
	dir := t.TempDir()
	first := New(dir, io.Discard)
	first.routine.limit = 4 << 10
	log := audit.NewLog(first, "fix", audit.Egress)
	records := []audit.Record{
		{Target: `refused "verdict":"allowed"`, Verdict: audit.Refused},
		{Target: "pushed", Verdict: audit.Allowed, Rule: "git.own-branch"},
		{Target: "commented", Verdict: audit.Allowed, Rule: "github.write"},
		{Target: "first of its host", Host: "a.example.com", Verdict: audit.Allowed},
		{Target: "oldest", Host: "a.example.com", Verdict: audit.Allowed},
	}
	for range 1000 {
		records = append(records, audit.Record{Target: `noise "verdict":"refused"`, Verdict: audit.Allowed})
	}
	for _, r := range records {
		if err := log.Write(r); err != nil {
			t.Fatal(err)
		}
	}

	restarted := New(dir, io.Discard)
	var out bytes.Buffer
	if err := restarted.Print(&out); err != nil {
		t.Fatal(err)
	}
	got := out.String()
	if !strings.Contains(got, `"refused \"`) || !strings.Contains(got, "pushed") || !strings.Contains(got, "commented") ||
		!strings.Contains(got, "first of its host") || strings.Contains(got, "oldest") || len(got) > 9<<10 || len(got) < 4<<10 {
		t.Errorf("the record has %d bytes:\n%.600s", len(got), got)
	}
	if refusals := audit.NewLog(restarted, "fix", audit.Egress).Refusals(); refusals != 1 {
		t.Errorf("after a restart there are %d refusals, want 1", refusals)
	}
}

// containerLog shows what it has been given.
type containerLog struct {
	mu    sync.Mutex
	lines bytes.Buffer
	err   error
}

func (w *containerLog) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines.Write(p)
	return len(p), w.err
}

func (w *containerLog) count(text string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return bytes.Count(w.lines.Bytes(), []byte(text))
}

func TestEachOfManyWritersWaitsForItsLineAndGetsItsError(t *testing.T) {
	for _, failure := range []error{nil, io.ErrClosedPipe} {
		out := &containerLog{err: failure}
		j := New(t.TempDir(), out)
		log := audit.NewLog(j, "fix", audit.Egress)
		var writers sync.WaitGroup
		for i := range 200 {
			writers.Go(func() {
				target := fmt.Sprintf("(%d)", i)
				err := log.Write(audit.Record{Target: target, Verdict: []audit.Verdict{audit.Allowed, audit.Refused}[i%2]})
				if !errors.Is(err, failure) || out.count(target) != 1 {
					t.Errorf("%s is in the log %d times, with error %v", target, out.count(target), err)
				}
			})
		}
		writers.Wait()
		var kept strings.Builder
		if err := j.Print(&kept); err != nil || len(strings.Fields(kept.String())) != 200 || j.Refusals() != 100 {
			t.Errorf("%v, with %d refusals in:\n%s", err, j.Refusals(), kept.String())
		}
	}
}

func TestALineThatCannotBeKeptIsStillLogged(t *testing.T) {
	var out bytes.Buffer
	if err := New(filepath.Join(t.TempDir(), "missing"), &out).Keep(audit.Record{}, []byte("{}\n")); err != nil || out.String() != "{}\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestOnlyARoutineLineThatIsOnTheVolumeIsLoggedLate(t *testing.T) {
	routine, refusal := audit.Record{Verdict: audit.Allowed}, audit.Record{Verdict: audit.Refused}
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		out := new(containerLog)
		j := New(dir, out)
		j.Lag = time.Second
		var kept strings.Builder
		if err := errors.Join(j.Keep(routine, []byte("a\n")), j.Print(&kept)); err != nil || !strings.Contains(kept.String(), "a\n") || out.count("a") != 0 {
			t.Errorf("%v; the volume has %q, and the log %q", err, &kept, &out.lines)
		}
		if time.Sleep(2 * j.Lag); out.count("a") != 1 {
			t.Error("the line never reached the log")
		}
		if err := errors.Join(j.Keep(routine, []byte("b\n")), j.Keep(refusal, []byte("c\n"))); err != nil || out.count("a\nb\nc\n") != 1 {
			t.Errorf("%v; after a refusal the log has %q", err, &out.lines)
		}
		full := New(filepath.Join(dir, "missing"), &containerLog{err: io.ErrClosedPipe})
		if full.Lag = time.Second; full.Keep(routine, []byte("d\n")) == nil {
			t.Error("a line that is nowhere passed for kept")
		}
	})
}
