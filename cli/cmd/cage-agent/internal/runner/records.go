//go:build linux

package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/internal/stored"
)

// Each prompt has files in ~/.cage/runs, named by its ID and these endings.
const (
	recordEnd    = ".json"
	requestEnd   = ".request"
	outputEnd    = ".txt"
	interruptEnd = ".interrupt"
)

// The oldest runs make room beyond these bounds.
const (
	maxRuns      = 100
	maxRunsBytes = 256 << 20
)

// ErrNoRun means that the agent has never run without a terminal here.
var ErrNoRun = errors.New("the agent has had no run in this sandbox")

var runID = regexp.MustCompile(`^[A-Za-z0-9-]{1,64}$`)

func (a Agent) runFile(id, ending string) string { return a.path("runs/" + id + ending) }

// changing calls do while nothing else changes the records or the turn.
func (a Agent) changing(do func() error) error { return a.alone("records", do) }

// records returns them as they are stored, oldest first. One that cannot be read is left out.
func (a Agent) records() (all []session.Run) {
	paths, _ := filepath.Glob(a.runFile("*", recordEnd)) // The pattern is well-formed.
	for _, path := range paths {
		if run, err := stored.Read[session.Run](path, session.RunVersion); err == nil && runID.MatchString(run.ID) {
			run.Sent, run.Delivery = cmp.Or(run.Sent, run.Started), cmp.Or(run.Delivery, session.Delivered)
			all = append(all, run)
		}
	}
	slices.SortFunc(all, func(a, b session.Run) int { return a.Sent.Compare(b.Sent) })
	return all
}

func (a Agent) store(run session.Run) error { return stored.Write(a.runFile(run.ID, recordEnd), run) }

// edit changes one record. The caller is changing.
func (a Agent) edit(id string, change func(*session.Run)) error {
	run, err := stored.Read[session.Run](a.runFile(id, recordEnd), session.RunVersion)
	if err != nil || run.ID != id || id == "" {
		return err
	}
	change(&run)
	return a.store(run)
}

func isOpen(run session.Run) bool { return !run.Started.IsZero() && run.Ended.IsZero() }

// Runs returns the records, oldest first. A run whose agent has gone without a word counts as interrupted.
func (a Agent) Runs() []session.Run {
	ran := a.running() // Asked before and after: a worker takes the lock before it opens a record, and closes that before it lets go.
	all := a.records()
	for i := range all {
		if isOpen(all[i]) && !ran && !a.running() {
			a.abandon(&all[i])
		}
	}
	return all
}

func (a Agent) abandon(run *session.Run) {
	run.Ended, run.Status, run.Reason = run.Started, 1, report.Interrupted
	if info, err := os.Stat(a.runFile(run.ID, outputEnd)); err == nil && info.ModTime().After(run.Ended) {
		run.Ended = info.ModTime()
	}
}

// closeAbandoned is for whoever has just taken the agent's lock, and is changing.
func (a Agent) closeAbandoned() (err error) {
	for _, run := range a.records() {
		if isOpen(run) {
			a.abandon(&run)
			err = errors.Join(err, a.store(run))
		}
	}
	return err
}

// Run returns the record whose ID starts with id or, without one, that of the last run.
func (a Agent) Run(id string) (session.Run, error) {
	all := a.Runs()
	if id == "" {
		return lastRun(all)
	}
	all = slices.DeleteFunc(all, func(run session.Run) bool { return !strings.HasPrefix(strings.ToUpper(run.ID), strings.ToUpper(id)) })
	if len(all) != 1 {
		return session.Run{}, fmt.Errorf("%d of the runs that are kept have an ID that starts with %q", len(all), id)
	}
	return all[0], nil
}

func lastRun(all []session.Run) (last session.Run, err error) {
	for _, run := range all {
		if !run.Typed && run.Started.After(last.Started) {
			last = run
		}
	}
	if last.ID == "" {
		return last, ErrNoRun
	}
	return last, nil
}

// makeRoom removes the oldest runs that have ended. The caller is changing.
func (a Agent) makeRoom() {
	var count, size int64
	for _, run := range slices.Backward(a.records()) {
		files, _ := filepath.Glob(a.runFile(run.ID, ".*")) // An ID holds no pattern.
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				size += info.Size()
			}
		}
		if count++; (count >= maxRuns || size > maxRunsBytes-maxOutput) && run.Delivery != session.Queued && !isOpen(run) {
			for _, file := range files {
				_ = os.Remove(file) // What stays is tried again at the next run.
			}
		}
	}
}

// AdoptLastRun moves the one run that a home folder of the first release keeps to where all are kept.
func (a Agent) AdoptLastRun() error {
	run, err := stored.Read[session.Run](a.path("run.json"), session.RunVersion)
	if err != nil || !runID.MatchString(run.ID) {
		return err
	}
	err = os.MkdirAll(a.path("runs"), 0o700)
	for _, move := range [][2]string{{"request.json", requestEnd}, {"output.txt", outputEnd}, {"run.json", recordEnd}} {
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			err = os.Rename(a.path(move[0]), a.runFile(run.ID, move[1]))
		}
	}
	return err
}

// end closes a record, unless it is closed.
func end(status int, reason, words string) func(*session.Run) {
	return func(run *session.Run) {
		if isOpen(*run) {
			run.Ended, run.Status, run.Reason, run.Words = time.Now(), status, reason, words
		}
	}
}
