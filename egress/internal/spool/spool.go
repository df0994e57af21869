// Package spool holds a body until it has been scanned: small ones in memory,
// large ones in files that have no name, and all of them within shared budgets.
package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// inMemory is the largest body that stays in memory, and memoryBudget their sum.
	inMemory     = 2 << 20
	memoryBudget = 24 << 20
	// bodiesOnDisk is how many bodies of the largest size fit on disk at once.
	bodiesOnDisk = 4
	firstRead    = 4 << 10
)

var (
	// ErrTooLarge means that the body is past the store's limit.
	ErrTooLarge = errors.New("the body is too large")
	// ErrFull means that there is no room for the body now.
	ErrFull = errors.New("there is no room to hold the body")
)

// Store makes Bodies. It is safe for concurrent use.
type Store struct {
	dir          string
	limit        int64
	memory, disk *semaphore.Weighted
	// spare holds the memory of closed bodies, as *[]byte. It is still in the processor's cache, and new memory is not.
	spare sync.Pool
}

// NewStore returns a Store that keeps bodies of up to limit bytes, the large ones in dir.
func NewStore(dir string, limit int64) *Store {
	return &Store{dir: dir, limit: limit, memory: semaphore.NewWeighted(memoryBudget), disk: semaphore.NewWeighted(bodiesOnDisk * limit)}
}

// Body is a complete body. Close returns its room to the store.
type Body struct {
	store *Store
	// mu keeps Close from taking data while a transport still reads it.
	mu   sync.Mutex
	data []byte
	file *os.File
	size int64
	// What it has taken from each budget.
	memory, disk int64
}

// Take reads r to its end. The declared length is -1 when it is not known.
func (s *Store) Take(r io.Reader, declared int64) (*Body, error) {
	if declared > s.limit {
		return nil, ErrTooLarge
	}
	b := &Body{store: s}
	r = io.LimitReader(r, s.limit+1)
	done, err := b.fillMemory(r, declared)
	if err == nil && !done {
		err = b.fillFile(r)
	}
	if err == nil && b.size > s.limit {
		err = ErrTooLarge
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// fillMemory reports whether the whole body fitted.
func (b *Body) fillMemory(r io.Reader, declared int64) (bool, error) {
	for {
		if len(b.data) == cap(b.data) {
			room := max(declared+1, 4*b.memory) // One more than declared, to see the end.
			if declared < 0 {
				room = max(room, firstRead)
			}
			if room > inMemory || !b.store.memory.TryAcquire(room-b.memory) {
				return false, nil
			}
			b.data, b.memory = append(b.store.buffer(room), b.data...), room
		}
		n, err := r.Read(b.data[len(b.data):cap(b.data)])
		b.data, b.size = b.data[:len(b.data)+n], b.size+int64(n)
		if err == io.EOF { // Only the bare EOF is a clean end.
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
}

// buffer has room bytes. Its memory may be somewhat larger, since a conversation grows with each call.
func (s *Store) buffer(room int64) []byte {
	if old, ok := s.spare.Get().(*[]byte); ok && int64(cap(*old)) >= room && int64(cap(*old)) <= room+room/4 {
		return (*old)[:0]
	}
	return make([]byte, 0, room+room/8)
}

func (b *Body) fillFile(r io.Reader) error {
	file, err := os.CreateTemp(b.store.dir, "body-")
	if err != nil {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	b.file = file
	if err := os.Remove(file.Name()); err != nil { // So a crash leaves nothing behind.
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	if _, err := (fileWriter{b}).Write(b.data); err != nil {
		return err
	}
	b.store.memory.Release(b.memory)
	b.data, b.memory = nil, 0
	n, err := io.Copy(fileWriter{b}, r)
	b.size += n
	return err
}

type fileWriter struct{ *Body }

func (w fileWriter) Write(p []byte) (int, error) {
	if !w.store.disk.TryAcquire(int64(len(p))) {
		return 0, ErrFull
	}
	w.disk += int64(len(p))
	n, err := w.file.Write(p)
	if err != nil {
		return n, fmt.Errorf("%w: %w", ErrFull, err)
	}
	return n, nil
}

func (b *Body) Size() int64 { return b.size }

// InMemory reports whether the body is a small one.
func (b *Body) InMemory() bool { return b.file == nil }

// Bytes returns a body that is in memory, for use until Close.
func (b *Body) Bytes() []byte { return b.data }

// Reader returns a new reader of the whole body. It fails once the body is closed.
func (b *Body) Reader() io.Reader { return io.NewSectionReader(b, 0, b.size) }

func (b *Body) ReadAt(p []byte, at int64) (int, error) {
	if b.file != nil {
		return b.file.ReadAt(p, at)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.data == nil {
		return 0, os.ErrClosed
	}
	return bytes.NewReader(b.data).ReadAt(p, at)
}

// Close frees the body.
func (b *Body) Close() {
	if b.file != nil {
		b.file.Close()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.data != nil {
		b.store.spare.Put(new(b.data))
	}
	b.store.memory.Release(b.memory)
	b.store.disk.Release(b.disk)
	b.data, b.memory, b.disk = nil, 0, 0
}
