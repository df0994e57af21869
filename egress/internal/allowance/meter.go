// Package allowance bounds what reads of unlisted hosts send.
//
// A read costs the bytes that it would take to describe it to someone who has seen the earlier
// reads and their replies. So a repeat is cheap, and choosing among repeats is still paid for.
package allowance

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"strings"
	"sync"
)

const (
	// MaxRead bounds one read, with its repeats counted in full.
	MaxRead = 8 << 10
	// requestCost stands for what a request says by being sent at all, and when.
	requestCost = 8
	// repeatCost is enough bytes to pick one of maxKnown texts.
	repeatCost, maxKnown = 2, 1 << 13
)

var (
	// ErrTooLarge means that the read is past MaxRead.
	ErrTooLarge = fmt.Errorf("it carries more than %d KiB", MaxRead>>10)
	// ErrSpent means that the read costs more than is left.
	ErrSpent = errors.New("the allowance is spent")
)

// Read is all of a request that reaches the origin.
type Read struct {
	Method string
	// Origin is the scheme, host and port, and Target the path and query.
	Origin, Target  string
	Header, Trailer http.Header
	// Body may be nil. Fetch says that it is git's, and not compressed.
	Body  io.Reader
	Fetch bool
}

// Meter charges reads to a sandbox's allowance. It is safe for concurrent use.
type Meter struct {
	seed maphash.Seed
	refs refs

	mu     sync.Mutex
	ledger *ledger
	// known holds what has been paid for, and where the replies to that redirected.
	known map[uint64]bool
}

// Open returns the Meter that is kept in dir. It writes nothing until a read is charged.
func Open(dir string) *Meter {
	seed := maphash.MakeSeed()
	return &Meter{seed: seed, refs: refs{seed: seed}, ledger: readLedger(dir), known: map[uint64]bool{}}
}

// Charge returns nil once r's cost is on record. After any error r must not go out, and has cost nothing.
func (m *Meter) Charge(r Read, limit int64) error {
	body, err := m.bodyCost(r)
	if err != nil {
		return err
	}
	parts := append(make([]part, 0, 16), m.part(r.Method, " ", r.Origin))
	for _, fields := range []http.Header{r.Header, r.Trailer} {
		for name, values := range fields {
			parts = append(parts, m.part(name, ": ", strings.Join(values, "\n"), "\n"))
		}
	}
	size := len(r.Target) + body
	for _, p := range parts {
		size += p.size
	}
	if size > MaxRead {
		return ErrTooLarge
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	cost := requestCost + body + min(len(r.Target), m.price(m.part(r.Origin, r.Target)))
	for _, p := range parts {
		cost += m.price(p)
	}
	if err := m.ledger.spend(int64(cost), limit); err != nil {
		return err
	}
	m.learn(parts...)
	return nil
}

func (m *Meter) bodyCost(r Read) (int, error) {
	switch {
	case r.Body == nil:
		return 0, nil
	case r.Fetch:
		return m.refs.cost(r.Body)
	default:
		size, err := io.Copy(io.Discard, io.LimitReader(r.Body, MaxRead+1))
		return int(size), err
	}
}

// part is a text that can be repeated.
type part struct {
	hash uint64
	size int
}

func (m *Meter) part(pieces ...string) part {
	text := make([]byte, 0, 256)
	for _, piece := range pieces {
		text = append(text, piece...)
	}
	return part{maphash.Bytes(m.seed, text), len(text)}
}

func (m *Meter) price(p part) int {
	if m.known[p.hash] {
		return repeatCost
	}
	return p.size
}

func (m *Meter) learn(parts ...part) {
	if len(m.known)+len(parts) > maxKnown {
		clear(m.known)
	}
	for _, p := range parts {
		m.known[p.hash] = true
	}
}

// Redirected notes where the reply to a charged read pointed. The origin chose that address, not the agent.
func (m *Meter) Redirected(origin, target string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.learn(m.part(origin, target))
}

// Issued notes a bearer token that the reply to a charged read gave out.
func (m *Meter) Issued(token string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.learn(m.part("Authorization: Bearer ", token, "\n"))
}

// Advertised returns a writer for the reply to a charged read in which a git server lists its refs.
func (m *Meter) Advertised() io.Writer { return &advertisement{refs: &m.refs} }

// Spent returns the bytes that have been charged.
func (m *Meter) Spent(limit int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ledger.total(limit)
}
