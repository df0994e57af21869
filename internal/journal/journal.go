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
	"runtime"
	"sync"

	"cage.dev/cage/api/audit"
)

// maxFile bounds each of a ring's two files.
const maxFile = 4 << 20

// maxHosts keeps the first lines of hosts from pushing refusals out.
const maxHosts = 2000

// Journal is an audit.Keeper. It is safe for concurrent use.
type Journal struct {
	mu sync.Mutex
	// open takes lines until its turn to be written comes.
	open *batch
	// hosts have had a line kept with the notable ones, so that the record names each host that was reached.
	hosts map[string]bool

	// writing guards the rest.
	writing sync.Mutex
	out     io.Writer
	// Routine lines have a ring of their own, so that a busy download cannot push a refusal or a push out of the record.
	notable, routine ring
	complained       bool
}

// batch is lines that are written together. Each of their requests waits for that.
type batch struct {
	all, notable, routine []byte
	written               sync.WaitGroup
	err                   error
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

// Keep returns once the line is written, and fails only if out does. With the
// volume full, a line is still in the container's log.
func (j *Journal) Keep(record audit.Record, line []byte) error {
	j.mu.Lock()
	first := j.open == nil
	if first {
		j.open = new(batch)
		j.open.written.Add(1)
	}
	b := j.open
	newHost := record.Routine() && record.Host != "" && !j.hosts[record.Host] && len(j.hosts) < maxHosts
	if newHost {
		j.hosts[record.Host] = true
	}
	if b.all = append(b.all, line...); record.Routine() && !newHost {
		b.routine = append(b.routine, line...)
	} else {
		b.notable = append(b.notable, line...)
	}
	j.mu.Unlock()
	if first {
		runtime.Gosched() // Requests that are ready to run add their lines, and share the system calls.
		j.write(b)
	}
	b.written.Wait()
	return b.err
}

func (j *Journal) write(b *batch) {
	defer b.written.Done()
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	j.open = nil
	j.mu.Unlock()
	if err := errors.Join(j.notable.append(b.notable), j.routine.append(b.routine)); err != nil && !j.complained {
		j.complained = true
		slog.Error("keep the audit record", "error", err)
	}
	_, b.err = j.out.Write(b.all)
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
	if len(lines) == 0 {
		return nil
	}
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
