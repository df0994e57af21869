//go:build linux

// Package bulk copies a repository's packs.
package bulk

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// pieceSize is how much moves at once. A file system takes a few large writes at half the cost.
	pieceSize = 1 << 20
	// newest is how much of a pack a checkout is likely to read. git puts the older objects after that.
	newest = 64 << 20
)

// Copy copies size bytes. files are those of the two ends that are files, at their start.
// Older objects pass by their cache in the kernel, which can take longer to fill than the disk.
func Copy(to io.Writer, from io.Reader, size int64, files ...*os.File) error {
	buffer := make([]byte, min(size, pieceSize)) // A whole piece starts at a page, as direct I/O needs.
	for left := size; left > 0; left -= pieceSize {
		piece, flags := buffer[:min(left, pieceSize)], 0
		if size-left >= newest && left >= pieceSize {
			flags = unix.O_DIRECT
		}
		for _, file := range files {
			_, _ = unix.FcntlInt(file.Fd(), unix.F_SETFL, flags) // Not every file system can.
		}
		if _, err := io.ReadFull(from, piece); err != nil {
			return err
		}
		if _, err := to.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
