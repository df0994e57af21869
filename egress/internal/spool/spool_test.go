package spool

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"cage.dev/cage/egress/internal/must"
)

const limit = 3 << 20

func TestABodyComesBackAsItWent(t *testing.T) {
	store, data := NewStore(t.TempDir(), limit), make([]byte, limit)
	rand.Read(data)
	for _, size := range []int{0, 1, firstRead, inMemory - 1, inMemory, limit} {
		for _, declared := range []int64{-1, int64(size)} {
			body, err := store.Take(iotest.HalfReader(bytes.NewReader(data[:size])), declared)
			if err != nil {
				t.Fatal(err)
			}
			if got, _ := io.ReadAll(body.Reader()); !bytes.Equal(got, data[:size]) || body.Size() != int64(size) {
				t.Errorf("%d bytes, declared as %d, came back as %d", size, declared, len(got))
			}
			if named, _ := os.ReadDir(store.dir); len(named) > 0 || size >= inMemory && body.InMemory() {
				t.Errorf("%d bytes: in memory %v, files %v", size, body.InMemory(), named)
			}
			body.Close()
		}
	}
	checkEmpty(t, store)
}

func checkEmpty(t *testing.T, store *Store) {
	t.Helper()
	if !store.memory.TryAcquire(memoryBudget) || !store.disk.TryAcquire(bodiesOnDisk*limit) {
		t.Error("some of a budget was not returned")
	}
}

func TestFailuresReturnTheirRoom(t *testing.T) {
	store, data := NewStore(t.TempDir(), limit), make([]byte, limit+1)
	if _, err := store.Take(bytes.NewReader(data), -1); !errors.Is(err, ErrTooLarge) {
		t.Errorf("one byte too many: %v", err)
	}
	for _, size := range []int{10, limit} {
		if _, err := store.Take(io.MultiReader(bytes.NewReader(data[:size]), iotest.ErrReader(io.ErrUnexpectedEOF)), -1); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut short after %d bytes: %v", size, err)
		}
	}
	store.dir = filepath.Join(store.dir, "missing")
	if _, err := store.Take(bytes.NewReader(data[:limit]), limit); !errors.Is(err, ErrFull) {
		t.Errorf("without a folder: %v", err)
	}
	checkEmpty(t, store)
}

func TestSmallBodiesSpillAndThenAreRefused(t *testing.T) {
	store, data := NewStore(t.TempDir(), limit), make([]byte, 1<<20)
	var held, onDisk int
	for ; held < 100; held++ {
		body, err := store.Take(bytes.NewReader(data), int64(len(data)))
		if errors.Is(err, ErrFull) {
			break
		}
		defer body.Close()
		if !body.InMemory() {
			onDisk++
		}
	}
	if (held-onDisk)*len(data) > memoryBudget || onDisk*len(data) != bodiesOnDisk*limit {
		t.Errorf("held %d bodies, %d of them on disk", held, onDisk)
	}
}

// A transport may read on after its request has ended. It must not send what the next body, not yet scanned, has put in that memory.
func TestAClosedBodyCannotBeRead(t *testing.T) {
	store := NewStore(t.TempDir(), 1<<20)
	first := must.Get(store.Take(strings.NewReader("scanned"), 7))(t)
	late := first.Reader()
	if got, err := io.ReadAll(first.Reader()); string(got) != "scanned" {
		t.Fatalf("control: read %q, %v", got, err)
	}
	first.Close()
	defer must.Get(store.Take(strings.NewReader("secrets"), 7))(t).Close()
	if got, err := io.ReadAll(late); len(got) > 0 || err == nil {
		t.Errorf("read %q, %v", got, err)
	}
}
