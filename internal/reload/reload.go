// Package reload reads and follows a file that the kubelet replaces while a container runs.
package reload

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"cage.dev/cage/api/policy"
)

// interval is how often the file is read. Polling needs no inotify instance, of
// which a node has few for all its sidecars, and cannot miss an event.
const interval = 100 * time.Millisecond

// ErrExpired means that a policy holds an approval that has ended.
var ErrExpired = errors.New("an approval in it has ended, and the operator has not replaced it")

// Watch calls apply with the file's content before it returns, and then from one
// goroutine, until ctx ends, each time the content changes. When the file cannot
// be read, apply gets the error, once, and no document. When a policy outlives its
// validUntil, apply gets it again, with ErrExpired.
func Watch(ctx context.Context, path string, apply func(document []byte, err error)) {
	var (
		last    []byte
		lastErr error
		header  policy.Header
	)
	look := func(first bool) {
		document, err := Read(path)
		changed := first || !bytes.Equal(document, last)
		if changed {
			header = policy.Header{}
			_ = json.Unmarshal(document, &header) // apply rejects what is no policy.
		}
		if err == nil && !header.ValidUntil.IsZero() && time.Now().After(header.ValidUntil) {
			err = ErrExpired
		}
		if changed || (err == nil) != (lastErr == nil) {
			last, lastErr = document, err
			apply(bytes.Clone(document), err)
		}
	}
	look(true)
	go func() {
		for tick := time.Tick(interval); ; look(false) {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
		}
	}()
}

// Read reads a file of a mounted ConfigMap or Secret. It tries twice: the kubelet removes the old
// folder straight after it swaps the link, and a read that had already followed the link then finds nothing.
func Read(path string) ([]byte, error) {
	document, err := os.ReadFile(path)
	if err != nil {
		document, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, err
	}
	return document, nil
}
