package gate

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/dispatcher/internal/gate/wire"
	"cage.dev/cage/egress/scan"
)

const chunkSize = 256 << 10

// process is one run of cage-gate. After any error it is of no further use.
type process struct {
	cmd           *exec.Cmd
	stdin, stdout *os.File
	exited        chan struct{}

	buffered *bufio.Writer
	requests *gob.Encoder
	replies  *gob.Decoder
	chunk    []byte
	// rules are those that the scanner has, if any.
	rules *scan.Options
}

// startProcess gives the scanner no environment and no standard error: a
// detector's log line or panic could quote what it was reading.
func startProcess(opts Options) (*process, error) {
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("start cage-gate: %w", err)
	}
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("start cage-gate: %w", errors.Join(err, stdin.Close()))
	}
	defer theirOut.Close()
	cmd := exec.Command(opts.Program)
	cmd.Env = []string{"TMPDIR=" + cmp.Or(opts.TempDir, os.TempDir())}
	cmd.Stdin, cmd.Stdout = theirIn, theirOut
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start cage-gate: %w", errors.Join(err, stdin.Close(), stdout.Close()))
	}
	p := &process{
		cmd: cmd, stdin: stdin, stdout: stdout, exited: make(chan struct{}),
		buffered: bufio.NewWriter(stdin), replies: gob.NewDecoder(stdout), chunk: make([]byte, chunkSize),
	}
	p.requests = gob.NewEncoder(p.buffered)
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(p.exited)
	}()
	return p, nil
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// stop may be called at any time, and more than once. It ends reads and writes in progress.
func (p *process) stop() {
	_ = p.cmd.Process.Kill() // It may have exited.
	<-p.exited
	_, _ = p.stdin.Close(), p.stdout.Close()
}

func (p *process) scan(ctx context.Context, opts Options, rules scan.Options, name string, object io.Reader) (wire.Verdict, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(opts.Stall, func() { cancel(fmt.Errorf("cage-gate made no progress for %s", opts.Stall)) })
	defer stall.Stop()
	progress := func() { stall.Reset(opts.Stall) }
	spare := context.AfterFunc(ctx, p.stop)

	var verdict wire.Verdict
	err := p.send(p.request(rules, name), object, opts.MaxObject, progress)
	if err == nil {
		verdict, err = p.receive(progress)
	}
	if !spare() {
		return wire.Verdict{}, context.Cause(ctx)
	}
	return verdict, err
}

func (p *process) request(rules scan.Options, name string) wire.Request {
	request := wire.Request{Version: wire.Version, Name: name}
	if p.rules == nil || !slices.Equal(p.rules.Exact, rules.Exact) || !slices.Equal(p.rules.Secrets.Patterns, rules.Secrets.Patterns) {
		p.rules = &scan.Options{Exact: slices.Clone(rules.Exact)}
		p.rules.Secrets.Patterns = slices.Clone(rules.Secrets.Patterns)
		request.Rules, request.NewRules = *p.rules, true
	}
	return request
}

func (p *process) send(request wire.Request, object io.Reader, limit int64, progress func()) error {
	if err := p.requests.Encode(request); err != nil {
		return p.broken()
	}
	for size, last := int64(0), false; !last; progress() {
		n := 0
		for n < len(p.chunk) && !last {
			read, err := object.Read(p.chunk[n:])
			if n, last = n+read, err == io.EOF; err != nil && !last {
				return fmt.Errorf("read the object: %w", err)
			}
		}
		if size += int64(n); size > limit {
			return &UnscannableError{Cause: fmt.Sprintf("it is larger than the limit of %d MiB for one object", limit>>20)}
		}
		if p.requests.Encode(wire.Chunk{Data: p.chunk[:n], Last: last}) != nil || p.buffered.Flush() != nil {
			return p.broken()
		}
	}
	return nil
}

func (p *process) receive(progress func()) (wire.Verdict, error) {
	for ; ; progress() {
		var reply wire.Reply
		switch err := p.replies.Decode(&reply); {
		case err != nil:
			return wire.Verdict{}, p.broken()
		case reply.Failure != "":
			return wire.Verdict{}, fmt.Errorf("cage-gate failed: %s", plain.Clip(reply.Failure, 300))
		case reply.Done:
			return reply.Verdict, nil
		}
	}
}

func (p *process) broken() error {
	p.stop()
	return fmt.Errorf("cage-gate ended without a verdict (%s)", p.cmd.ProcessState)
}
