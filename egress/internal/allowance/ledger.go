package allowance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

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
	path string
	// mapped is the file in memory, so that charging a read takes no system call.
	mapped []byte
	spent  int64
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

// write recovers from the fault by which a mapped file reports a full or broken disk.
func (l *ledger) write(spent int64, flush bool) (err error) {
	line := fmt.Appendf(make([]byte, 0, 64), record, version, spent)
	if l.mapped == nil {
		return l.create(line)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errors.New("its volume takes no write")
		}
	}()
	if copy(l.mapped, line); !flush {
		return nil
	}
	return unix.Msync(l.mapped, unix.MS_SYNC)
}

// create puts a whole file in place of the old one, and maps it.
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
	file, err := os.OpenFile(l.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	l.mapped, err = unix.Mmap(int(file.Fd()), 0, len(line), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return err
}
