//go:build linux

package bulk

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func TestACopyIsWholeOnEitherSideOfAPiece(t *testing.T) {
	content := make([]byte, newest+2*pieceSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // It never fails.
	source, target := filepath.Join(t.TempDir(), "source"), filepath.Join(t.TempDir(), "target")
	if err := os.WriteFile(source, content, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{0, 1, pieceSize, pieceSize + 1, len(content) - 1, len(content)} {
		from, fromErr := os.Open(source)
		to, toErr := os.Create(target)
		err := errors.Join(fromErr, toErr, Copy(to, from, int64(size), to, from), from.Close(), to.Close())
		if got, _ := os.ReadFile(target); err != nil || !bytes.Equal(got, content[:size]) {
			t.Errorf("of %d bytes, %d were copied: %v", size, len(got), err)
		}
	}
}

func TestASourceThatEndsEarlyIsAnError(t *testing.T) {
	for _, size := range []int{0, 1, pieceSize} {
		if Copy(io.Discard, bytes.NewReader(make([]byte, size)), int64(size+1)) == nil {
			t.Errorf("%d bytes passed for one more", size)
		}
	}
}
