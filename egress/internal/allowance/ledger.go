package allowance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"cage.dev/cage/api/policy"
)

const (
	fileName = "allowance.json"
	version  = 1
	// record has one width, so that one small write replaces it whole.
	record = `{"version":%d,"spent":%19d}` + "\n"
	// syncs is how often an allowance is flushed to the disk. A kill loses nothing, and a power cut at most one such share.
	syncs = 64
)

// ledger is the count on the egress's volume.
type ledger struct {
	path  string
	file  *os.File
	spent int64
	// lost says that there is a file which cannot be read. All of the allowance then counts as spent.
	lost bool
}

func readLedger(dir string) *ledger {
	l := &ledger{path: filepath.Join(dir, fileName)}
	document, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return l
	}
	stored, decodeErr := policy.Decode[struct {
		Version int    `json:"version"`
		Spent   *int64 `json:"spent"`
	}](document, version)
	if l.lost = err != nil || decodeErr != nil || stored.Spent == nil || *stored.Spent < 0; !l.lost {
		l.spent = *stored.Spent
	}
	return l
}

// total settles a lost count at the first limit that it meets, so that a higher one gives room again.
func (l *ledger) total(limit int64) int64 {
	if l.lost {
		l.spent, l.lost = limit, false
	}
	return l.spent
}

func (l *ledger) spend(cost, limit int64) error {
	if cost > limit-l.total(limit) {
		return ErrSpent
	}
	share := max(limit/syncs, 1)
	if err := l.write(l.spent+cost, (l.spent+cost)/share != l.spent/share); err != nil {
		return fmt.Errorf("record the allowance: %w", err)
	}
	l.spent += cost
	return nil
}

func (l *ledger) write(spent int64, flush bool) error {
	line := fmt.Appendf(nil, record, version, spent)
	if l.file == nil {
		return l.create(line)
	}
	if _, err := l.file.WriteAt(line, 0); err != nil || !flush {
		return err
	}
	return l.file.Sync()
}

// create puts a whole file in place of the old one, and keeps it open.
func (l *ledger) create(line []byte) error {
	if err := renameio.WriteFile(l.path, line, 0o600, renameio.WithTempDir(filepath.Dir(l.path))); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(l.path))
	if err != nil {
		return err
	}
	if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
		return err
	}
	l.file, err = os.OpenFile(l.path, os.O_WRONLY, 0)
	return err
}
