// Package journal keeps a sidecar's audit lines on its own volume, where they
// outlive the pod and the agent cannot reach them.
package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"cage.dev/cage/api/audit"
)

// maxFile bounds each of a ring's two files.
const maxFile = 4 << 20

// maxHosts keeps the first lines of hosts from pushing refusals out.
const maxHosts = 2000

// maxLate bounds the lines that wait for the container's log.
const maxLate = 32 << 10

// Journal is an audit.Keeper. It is safe for concurrent use.
type Journal struct {
	// Lag is how long a routine line that is on the volume may wait to be copied to out. Set it before the first.
	Lag time.Duration

	mu  sync.Mutex
	out io.Writer
	// late is what out has yet to get.
	late []byte
	// Routine lines have a ring of their own, so that a busy download cannot push a refusal or a push out of the record.
	notable, routine ring
	// hosts have had a line kept with the notable ones, so that the record names each host that was reached.
	hosts      map[string]bool
	complained bool
}

// New returns a Journal in dir that also writes each line to out.
func New(dir string, out io.Writer) *Journal {
	return &Journal{
		out:     out,
		hosts:   map[string]bool{},
		notable: ring{path: filepath.Join(dir, "audit-notable.jsonl"), limit: maxFile},
		routine: ring{path: filepath.Join(dir, "audit-routine.jsonl"), limit: maxFile},
	}
}

// Keep returns once the line is on record, and fails only if out does. With the
// volume full, a line is still in the container's log.
func (j *Journal) Keep(record audit.Record, line []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	kept := &j.notable
	switch {
	case !record.Routine():
	case record.Host != "" && !j.hosts[record.Host] && len(j.hosts) < maxHosts:
		j.hosts[record.Host] = true
	default:
		kept = &j.routine
	}
	err := kept.append(line)
	if err != nil && !j.complained {
		j.complained = true
		slog.Error("keep the audit record", "error", err)
	}
	if j.late = append(j.late, line...); err != nil || kept != &j.routine || j.Lag == 0 || len(j.late) > maxLate {
		return j.flush()
	}
	if len(j.late) == len(line) {
		time.AfterFunc(j.Lag, j.Flush)
	}
	return nil
}

// Flush gives out the lines that wait for it.
func (j *Journal) Flush() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.late) > 0 {
		_ = j.flush() // They are on the volume.
	}
}

func (j *Journal) flush() error {
	_, err := j.out.Write(j.late)
	j.late = j.late[:0]
	return err
}

// Refusals counts the refusals that are on record.
func (j *Journal) Refusals() (count int64) {
	var lines bytes.Buffer
	_ = j.notable.copyTo(&lines) // What cannot be read is not counted.
	for line := range bytes.Lines(lines.Bytes()) {
		if record, _ := audit.Parse(line); record.Verdict == audit.Refused {
			count++
		}
	}
	return count
}

// Print writes all that is on record, in no particular order.
func (j *Journal) Print(w io.Writer) error {
	if err := errors.Join(j.notable.copyTo(w), j.routine.copyTo(w)); err != nil {
		return fmt.Errorf("read the audit record: %w", err)
	}
	return nil
}

// ring is a file and, at path+".1", the one before it.
type ring struct {
	path  string
	limit int64
	file  *os.File
	size  int64
}

func (r *ring) append(lines []byte) error {
	if r.file != nil && r.size+int64(len(lines)) > r.limit {
		err := errors.Join(r.file.Close(), os.Rename(r.path, r.path+".1"))
		if r.file = nil; err != nil {
			return err
		}
	}
	if r.file == nil {
		file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		r.file = file
		if r.size, _ = file.Seek(0, io.SeekEnd); r.size > 0 {
			lines = append([]byte("\n"), lines...) // A kill may have cut the last line short.
		}
	}
	n, err := r.file.Write(lines)
	r.size += int64(n)
	return err
}

func (r *ring) copyTo(w io.Writer) error {
	for _, path := range []string{r.path + ".1", r.path} {
		lines, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			_, err = w.Write(append(lines, '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
