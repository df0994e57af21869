package dial

import (
	"bufio"
	"net"
	"sync"
	"time"
)

const (
	// fullRecord is the most that TLS puts in one. A write of that size is nearly always followed by another at once.
	fullRecord = 16 << 10
	// longestHold is how long a write waits for the next.
	longestHold = time.Millisecond
	// lastWrite is how long Close waits for an origin that does not read.
	lastWrite = 250 * time.Millisecond
)

var batches = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 8*fullRecord) }}

// batching sends the records of a large body several at a time, since each write wakes the other side.
type batching struct {
	net.Conn
	mu    sync.Mutex
	held  *bufio.Writer
	timer *time.Timer
}

func (b *batching) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held == nil {
		if len(p) < fullRecord {
			return b.Conn.Write(p)
		}
		b.held, b.timer = batches.Get().(*bufio.Writer), time.AfterFunc(longestHold, b.expire)
		b.held.Reset(b.Conn)
	}
	n, err := b.held.Write(p)
	if err == nil && len(p) < fullRecord {
		err = b.flush()
	}
	return n, err
}

// Close first gives what is held a moment to go.
func (b *batching) Close() error {
	_ = b.SetWriteDeadline(time.Now().Add(lastWrite)) // It fails only on a connection that has ended.
	b.expire()
	return b.Conn.Close()
}

func (b *batching) expire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held != nil {
		_ = b.flush() // The next write returns its error.
	}
}

// flush keeps a batch that has failed, so that nothing is ever sent after a gap.
func (b *batching) flush() error {
	if err := b.held.Flush(); err != nil {
		return err
	}
	b.timer.Stop()
	batches.Put(b.held)
	b.held = nil
	return nil
}
