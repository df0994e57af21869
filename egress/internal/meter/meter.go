// Package meter keeps the totals of a sandbox's model calls on the egress's volume, and holds them to its budget.
package meter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/spend"
)

const fileName, version = "usage.json", 1

// ledger is the file. A call is in it before it goes out, so a kill loses none.
type ledger struct {
	Version int `json:"version"`
	spend.Usage
	// Open has the most that each call under way can use.
	Open []*spend.Use `json:"open,omitempty"`
}

// Spent is the error for a call that the budget does not cover.
type Spent struct {
	Why string
	// Until is set if it ends with the day.
	Until time.Time
}

func (s *Spent) Error() string { return s.Why }

// Meter is safe for concurrent use.
type Meter struct {
	path string
	now  func() time.Time

	mu sync.Mutex
	ledger
	// page is the file, while that is a single one.
	page *os.File
	// ended is closed when a call next does.
	ended chan struct{}
}

// Open returns the Meter that is kept in dir. If that cannot be read, budget counts as spent.
func Open(dir string, budget spend.Budget, now func() time.Time) *Meter {
	m := &Meter{path: filepath.Join(dir, fileName), now: now, ended: make(chan struct{})}
	document, err := os.ReadFile(m.path)
	if err == nil {
		m.ledger, err = policy.Decode[ledger](document, version)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		m.ledger = ledger{Usage: spend.Usage{Lost: &budget}}
	}
	m.Version, m.Usage, m.Open = version, m.withOpen(), nil
	return m
}

func (m *Meter) withOpen() spend.Usage {
	usage := m.Usage
	for _, most := range m.Open {
		usage = usage.With(*most, m.now())
	}
	return usage
}

// Totals returns those of the calls that have ended.
func (m *Meter) Totals() spend.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.Usage
}

// Begin records a call that may use that much, and returns the function that records what it did use, if anything.
// While the calls under way might spend the budget, it waits for them. So only one call ever passes the budget.
func (m *Meter) Begin(ctx context.Context, most spend.Use, limits func() (spend.Budget, spend.Prices)) (end func(*spend.Use), err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		budget, prices := limits()
		if why, until := budget.Spent(m.Usage, prices, m.now()); why != "" {
			return nil, &Spent{why, until}
		}
		if why, _ := budget.Spent(m.withOpen(), prices, m.now()); why == "" {
			m.Open = append(m.Open, &most)
			if err := m.store(); err != nil && budget != (spend.Budget{}) {
				m.Open = m.Open[:len(m.Open)-1]
				return nil, fmt.Errorf("the call could not be counted: %w", err)
			}
			return func(used *spend.Use) { m.end(&most, used) }, nil
		}
		ended := m.ended
		m.mu.Unlock()
		select {
		case <-ended:
		case <-ctx.Done():
		}
		if m.mu.Lock(); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
}

func (m *Meter) end(most, used *spend.Use) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Open = slices.DeleteFunc(m.Open, func(open *spend.Use) bool { return open == most }); used != nil {
		m.Usage = m.With(*used, m.now())
	}
	_ = m.store() // The file still has the most that it could use.
	close(m.ended)
	m.ended = make(chan struct{})
}

// store waits for no disk, which every call would have to. Replacing a file costs more than
// all else that the meter does, so one of a single page, which a kill cannot tear, is written over.
func (m *Meter) store() error {
	const page = 4096
	document, _ := json.Marshal(m.ledger) // It holds only text and numbers.
	document = append(document, strings.Repeat(" ", max(page-len(document), 0))...)
	if m.page != nil && len(document) == page {
		_, err := m.page.WriteAt(document, 0)
		return err
	}
	m.page.Close() // That is harmless if it is nil.
	m.page = nil
	err := os.WriteFile(m.path+".new", document, 0o600)
	if err == nil {
		err = os.Rename(m.path+".new", m.path)
	}
	if err == nil && len(document) == page {
		m.page, err = os.OpenFile(m.path, os.O_WRONLY, 0)
	}
	return err
}
