//go:build linux

package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/session"
	"cage.dev/cage/internal/stored"
)

const (
	// queuedFile exists while a prompt may be queued, which spares the watcher a look at every record.
	queuedFile = "queued"
	maxQueued  = 50
)

// Start begins a run, and returns. One that continues a conversation waits its turn.
func (a Agent) Start(request session.RunRequest) error {
	if err := a.checkAgent(); err != nil {
		return err
	}
	switch {
	case len(a.Profile.Run) == 0, request.Continue && len(a.Profile.Continue) == 0:
		return fmt.Errorf("the profile of %s has no command for that", a.Agent)
	case request.Continue && a.conversation() == "" && !a.running():
		return errors.New("there is no conversation to continue")
	case request.Continue && request.Timeout > 0 && a.onTerminal():
		return errors.New("the agent is open on a terminal, where a timeout cannot end it")
	case request.Continue:
		return a.queue(request)
	}
	return a.changing(func() error {
		lock, err := a.lock(lockFile)
		if err != nil {
			return err
		}
		defer lock.Close()
		run, err := a.record(request)
		if err != nil {
			return err
		}
		return a.begin(run, lock)
	})
}

func (a Agent) checkAgent() error {
	switch {
	case a.Profile == nil:
		return errors.New("this sandbox has no agent")
	case a.MissingKey != "":
		return fmt.Errorf("this sandbox has no %s key", a.MissingKey)
	}
	return nil
}

// Send queues a message, and returns its record once it is delivered, or has to wait for the agent.
func (a Agent) Send(ctx context.Context, request session.RunRequest) (run session.Run, err error) {
	if err := a.checkAgent(); err != nil && (a.Profile == nil || !request.Terminal) {
		return run, err
	}
	if err := a.queue(request); err != nil {
		return run, err
	}
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, confirmTimeout+5*time.Second, true, func(ctx context.Context) (bool, error) {
		run, err = a.Run(request.ID)
		typing := run.Delivery == session.Unsure && run.Typed && isOpen(run)
		next := run.Delivery == session.Queued && a.onTerminal() && a.takesMessage(ctx, run.Sent)
		return !typing && !next, err
	})
	return run, err
}

func (a Agent) queue(request session.RunRequest) error {
	err := a.changing(func() error {
		if len(a.queued()) >= maxQueued {
			return fmt.Errorf("%d messages wait already, which is the most", maxQueued)
		}
		if err := stored.WriteFile(a.path(queuedFile), nil); err != nil {
			return err
		}
		_, err := a.record(request)
		return err
	})
	if err != nil {
		return err
	}
	return a.startNext()
}

// record stores a prompt as queued. The caller is changing.
func (a Agent) record(request session.RunRequest) (session.Run, error) {
	run := session.Run{Version: session.RunVersion, ID: request.ID, Task: excerpt(request.Prompt), Sent: time.Now(), Delivery: session.Queued}
	if _, err := os.Lstat(a.runFile(run.ID, recordEnd)); err == nil || !runID.MatchString(run.ID) {
		return run, fmt.Errorf("%q cannot be the ID of a new run", run.ID)
	}
	a.makeRoom()
	err := stored.Write(a.runFile(run.ID, requestEnd), request)
	if err == nil {
		err = a.store(run)
	}
	if err != nil {
		return run, fmt.Errorf("record the prompt: %w", err)
	}
	return run, nil
}

func (a Agent) request(id string) (request session.RunRequest, err error) {
	document, err := os.ReadFile(a.runFile(id, requestEnd))
	if err == nil {
		err = json.Unmarshal(document, &request)
	}
	return request, err
}

func (a Agent) queued() []session.Run {
	return slices.DeleteFunc(a.records(), func(run session.Run) bool { return run.Delivery != session.Queued })
}

func (a Agent) mayHaveQueued() bool {
	_, err := os.Stat(a.path(queuedFile))
	return err == nil && !a.Held && a.checkAgent() == nil
}

// startNext begins a run for the first queued prompt, unless the agent runs.
func (a Agent) startNext() error {
	if !a.mayHaveQueued() {
		return nil
	}
	return a.changing(func() error {
		queued := a.queued()
		if len(queued) == 0 {
			return os.RemoveAll(a.path(queuedFile))
		}
		i := slices.IndexFunc(queued, func(run session.Run) bool {
			request, _ := a.request(run.ID) // The worker reports a failure.
			return !request.Terminal && len(a.Profile.Run) > 0
		})
		if i < 0 {
			return nil
		}
		lock, err := a.lock(lockFile)
		if errors.Is(err, ErrBusy) {
			return nil
		} else if err != nil {
			return err
		}
		defer lock.Close()
		return a.begin(queued[i], lock)
	})
}

// begin hands a prompt and the agent's lock to a worker. The caller is changing.
func (a Agent) begin(run session.Run, lock *os.File) error {
	err := errors.Join(a.closeAbandoned(), os.RemoveAll(a.path(interactiveFile)), a.storeTurn(turn{Run: run.ID}))
	if err != nil {
		return err
	}
	if err := a.handOver(run); err != nil {
		return err
	}
	worker := exec.Command(a.Program, "run", "work", run.ID)
	worker.Env = a.Inherited
	return detach(worker, lock)
}

// handOver takes a prompt out of the queue before the agent can see it. So not even a power cut delivers it twice.
func (a Agent) handOver(run session.Run) error {
	run.Delivery, run.Started = session.Unsure, time.Now()
	if err := a.store(run); err != nil {
		return err
	}
	folder, err := os.Open(a.path("runs"))
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

// putBack is for a message whose pod ends before the agent has started. It keeps its place.
func (a Agent) putBack(id string) error {
	return a.changing(func() error {
		if err := stored.WriteFile(a.path(queuedFile), nil); err != nil {
			return err
		}
		return a.edit(id, func(run *session.Run) { run.Delivery, run.Started = session.Queued, time.Time{} })
	})
}

// drop empties the queue.
func (a Agent) drop() error {
	return a.changing(func() (err error) {
		for _, run := range a.queued() {
			run.Delivery, run.Ended, run.Status, run.Reason = session.Dropped, time.Now(), session.InterruptedStatus, "dropped from the queue"
			err = errors.Join(err, a.store(run))
		}
		return err
	})
}
