// Package audittest lets a test take audit lines.
package audittest

import (
	"io"
	"sync"

	"cage.dev/cage/api/audit"
)

// To returns an audit.Keeper that writes each line to w, one at a time.
func To(w io.Writer) audit.Keeper { return &keeper{w: w} }

type keeper struct {
	mu sync.Mutex
	w  io.Writer
}

func (k *keeper) Keep(_ audit.Record, line []byte) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, err := k.w.Write(line)
	return err
}

func (*keeper) Refusals() int64 { return 0 }
