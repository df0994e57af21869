package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gate/wire"
	"cage.dev/cage/egress/scan"
)

// TestMain is a stand-in for the scanner when the client starts it, which shows in
// its environment. The real gate has its own tests; it cannot be made to misbehave.
func TestMain(m *testing.M) {
	if env := os.Environ(); len(env) == 1 && strings.HasPrefix(env[0], "TMPDIR=") && len(os.Args) == 1 {
		if wire.Serve(os.Stdin, os.Stdout, &actor{}) != nil {
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// actor does what the object's name says.
type actor struct {
	rules   scan.Options
	updates int
}

func (a *actor) SetRules(rules scan.Options) error {
	a.rules, a.updates = rules, a.updates+1
	return nil
}

func (a *actor) Judge(name string, object io.Reader, progress func()) (wire.Verdict, error) {
	switch name {
	case "hang unread":
		time.Sleep(time.Hour)
	case "exit":
		os.Exit(0)
	}
	size, err := io.Copy(io.Discard, object)
	switch name {
	case "crash":
		panic("a detector's fault")
	case "hang":
		time.Sleep(time.Hour)
	case "babble":
		fmt.Print("\x03abc")
	case "fail":
		err = errors.New("disk full")
	case "never finish":
		for range time.Tick(time.Millisecond) {
			progress()
		}
	case "encrypted":
		return wire.Verdict{Findings: []Finding{{Fingerprint: "key"}}, Unscannable: &wire.Unscannable{Cause: "encrypted", Fingerprint: "zip"}}, nil
	}
	state := fmt.Sprint(size, a.updates, a.rules.Exact)
	return wire.Verdict{Findings: []Finding{{Rule: state, Line: os.Getpid()}}}, err
}

func newClient(t *testing.T, opts Options) *Client {
	t.Helper()
	var err error
	if opts.Program, err = os.Executable(); err != nil {
		t.Fatal(err)
	}
	c := New(opts)
	t.Cleanup(c.Close)
	return c
}

func ask(t *testing.T, c *Client, rules scan.Options, size int) (state string, pid int) {
	t.Helper()
	found, err := c.Scan(t.Context(), rules, "", strings.NewReader(strings.Repeat("x", size)))
	if err != nil || len(found) != 1 {
		t.Errorf("got %v, %v", found, err)
		return "", 0
	}
	return found[0].Rule, found[0].Line
}

func TestEveryFailureIsAnErrorAndTheNextScanWorks(t *testing.T) {
	const short = 300 * time.Millisecond
	for name, tt := range map[string]struct {
		opts Options
		want string
	}{
		"crash":        {Options{}, "ended without a verdict"},
		"exit":         {Options{}, "ended without a verdict"},
		"babble":       {Options{}, "ended without a verdict"},
		"fail":         {Options{}, "disk full"},
		"hang":         {Options{Stall: short}, "no progress for 300ms"},
		"hang unread":  {Options{Stall: short}, "no progress for 300ms"},
		"never finish": {Options{Deadline: short}, "more than 300ms"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newClient(t, tt.opts)
			_, err := c.Scan(t.Context(), scan.Options{}, name, strings.NewReader(strings.Repeat("x", 1<<20)))
			if unscannable := new(*UnscannableError); err == nil || !strings.Contains(err.Error(), tt.want) || errors.As(err, unscannable) {
				t.Errorf("got %v, want %q", err, tt.want)
			}
			c.opts.Stall, c.opts.Deadline = DefaultStall, DefaultDeadline
			if state, _ := ask(t, c, scan.Options{}, 3); state != "3 1 []" {
				t.Errorf("the next gate has state %q", state)
			}
		})
	}
}

func TestAMissingOrClosedGateIsAnError(t *testing.T) {
	missing := New(Options{Program: filepath.Join(t.TempDir(), "cage-gate")})
	missing.Warm()
	if _, err := missing.Scan(t.Context(), scan.Options{}, "", strings.NewReader("")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing gate gave %v", err)
	}
	closed := newClient(t, Options{})
	closed.Close()
	if _, err := closed.Scan(t.Context(), scan.Options{}, "", strings.NewReader("")); err == nil {
		t.Error("a closed client gave no error")
	}
}

type cancelAtEOF context.CancelFunc

func (cancel cancelAtEOF) Read([]byte) (int, error) {
	cancel()
	return 0, io.EOF
}

func TestTheCallersFailuresAreErrors(t *testing.T) {
	c := newClient(t, Options{MaxObject: 1 << 20})
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := c.Scan(ctx, scan.Options{}, "hang", cancelAtEOF(cancel)); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled scan gave %v", err)
	}
	cut := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := c.Scan(t.Context(), scan.Options{}, "", cut); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("half an object gave %v", err)
	}
	var tooLarge *UnscannableError
	huge := strings.NewReader(strings.Repeat("x", 4<<20))
	_, err := c.Scan(t.Context(), scan.Options{Secrets: policy.Secrets{Waivers: []string{""}}}, "", huge)
	if !errors.As(err, &tooLarge) || !strings.Contains(tooLarge.Cause, "1 MiB") || huge.Len() == 0 {
		t.Errorf("an object past the limit gave %v, with %d bytes unread", err, huge.Len())
	}
	ask(t, c, scan.Options{}, 1<<20)
}

func TestOneGateServesAllAndGetsRulesWhenTheyChange(t *testing.T) {
	c := newClient(t, Options{})
	c.Warm()
	var scans sync.WaitGroup
	pid := c.process.cmd.Process.Pid
	for _, size := range []int{0, 1, chunkSize, chunkSize + 1, 3 * chunkSize} {
		scans.Go(func() {
			if state, got := ask(t, c, scan.Options{}, size); state != strconv.Itoa(size)+" 1 []" || got != pid {
				t.Errorf("%d bytes: state %q in process %d, want process %d", size, state, got, pid)
			}
		})
	}
	scans.Wait()
	if state, _ := ask(t, c, scan.Options{Exact: []scan.Exact{{Name: "a", Value: "b"}}}, 0); state != "0 2 [{a b}]" {
		t.Errorf("after new rules: %q", state)
	}
	if state, _ := ask(t, c, scan.Options{}, 0); state != "0 3 []" {
		t.Errorf("after the rules were removed: %q", state)
	}
}

func TestAnIdleOrDeadGateIsReplaced(t *testing.T) {
	idle := newClient(t, Options{Idle: time.Millisecond})
	idle.turn <- struct{}{}
	if err := idle.start(); err != nil {
		t.Fatal(err)
	}
	first := idle.process
	idle.release()
	<-first.exited
	ask(t, idle, scan.Options{}, 1)

	dead := newClient(t, Options{})
	ask(t, dead, scan.Options{}, 1)
	dead.process.stop()
	ask(t, dead, scan.Options{}, 1)
}

func TestEachWaiverLiftsOneThing(t *testing.T) {
	c := newClient(t, Options{})
	for _, waivers := range []string{"", "key", "zip", "key zip"} {
		found, err := c.Scan(t.Context(), scan.Options{Secrets: policy.Secrets{Waivers: strings.Fields(waivers)}}, "encrypted", strings.NewReader(""))
		if (len(found) == 0) != strings.Contains(waivers, "key") || (err == nil) != strings.Contains(waivers, "zip") {
			t.Errorf("exceptions %q: got %v, %v", waivers, found, err)
		}
	}
}
