// Package gate has cage-gate scan the objects of a push. It starts the program
// on demand, keeps it warm, kills it when it hangs and stops it when it is idle.
// It does not link TruffleHog.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"cage.dev/cage/dispatcher/internal/gate/wire"
	"cage.dev/cage/egress/scan"
)

type Finding = wire.Finding

// UnscannableError is the error for an object that is encrypted, damaged or past a limit.
type UnscannableError = wire.Unscannable

// Defaults of Options.
const (
	// DefaultMaxObject is the largest LFS object that GitHub accepts on every plan.
	DefaultMaxObject = 2 << 30
	DefaultStall     = 90 * time.Second
	DefaultDeadline  = 15 * time.Minute
	DefaultIdle      = 5 * time.Minute
)

// Options configures a Client. Only Program is required.
type Options struct {
	Program string
	// TempDir is where the scanner unpacks large entries. Default: the system's.
	TempDir   string
	MaxObject int64
	// Stall is how long the scanner may show no progress, its start included.
	Stall    time.Duration
	Deadline time.Duration
	// Idle is how long an unused scanner keeps running.
	Idle time.Duration
}

// Client is safe for concurrent use. Scans take turns.
type Client struct {
	opts Options
	// turn is a lock that a context can give up on. It guards the fields below.
	turn     chan struct{}
	process  *process
	idle     *time.Timer
	lastUsed time.Time
	closed   bool
}

// New starts nothing yet.
func New(opts Options) *Client {
	opts.MaxObject = cmp.Or(opts.MaxObject, DefaultMaxObject)
	opts.Stall = cmp.Or(opts.Stall, DefaultStall)
	opts.Deadline = cmp.Or(opts.Deadline, DefaultDeadline)
	opts.Idle = cmp.Or(opts.Idle, DefaultIdle)
	return &Client{opts: opts, turn: make(chan struct{}, 1)}
}

// Warm starts the scanner without waiting for it, so that its start overlaps with
// other work. If that fails, the next Scan says why.
func (c *Client) Warm() {
	select {
	case c.turn <- struct{}{}:
		defer c.release()
		_ = c.start()
	default: // It is scanning.
	}
}

// Scan returns each distinct secret in object that rules does not allow. The
// name is that of the file, if any; only its extension matters.
//
// Any error means that the object must not be pushed. An *UnscannableError comes
// with the findings in the readable parts; every other error is the scanner's own
// failure, or object's, or ctx's.
func (c *Client) Scan(ctx context.Context, rules scan.Options, name string, object io.Reader) ([]Finding, error) {
	select {
	case c.turn <- struct{}{}:
		defer c.release()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err := cmp.Or(context.Cause(ctx), c.start()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.opts.Deadline, fmt.Errorf("cage-gate took more than %s for one object", c.opts.Deadline))
	defer cancel()
	verdict, err := c.process.scan(ctx, c.opts, rules, name, object)
	if err != nil {
		c.stop()
		return nil, err
	}
	// Waivers apply here and not in the scanner, where a value's one finding must not depend on them.
	waived := func(fingerprint string) bool { return slices.Contains(rules.Secrets.Waivers, fingerprint) }
	found := slices.DeleteFunc(verdict.Findings, func(f Finding) bool { return waived(f.Fingerprint) || slices.ContainsFunc(f.Aliases, waived) })
	if u := verdict.Unscannable; u != nil && (u.Fingerprint == "" || !waived(u.Fingerprint)) {
		return found, u
	}
	return found, nil
}

// Close waits for the scan in progress, and stops the scanner for good.
func (c *Client) Close() {
	c.turn <- struct{}{}
	defer c.release()
	c.closed = true
	c.stop()
}

func (c *Client) start() (err error) {
	if c.closed {
		return errors.New("the scanner is closed")
	}
	if c.process != nil && c.process.hasExited() {
		c.stop()
	}
	if c.process == nil {
		c.process, err = startProcess(c.opts)
	}
	return err
}

func (c *Client) stop() {
	if c.process != nil {
		c.process.stop()
		c.process = nil
	}
}

// release ends a turn, and starts the wait for idleness anew.
func (c *Client) release() {
	if c.idle != nil {
		c.idle.Stop()
	}
	if c.process != nil {
		c.lastUsed = time.Now()
		c.idle = time.AfterFunc(c.opts.Idle, c.stopIfIdle)
	}
	<-c.turn
}

func (c *Client) stopIfIdle() {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if time.Since(c.lastUsed) >= c.opts.Idle {
		c.stop()
	}
}
