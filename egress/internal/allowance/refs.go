package allowance

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strconv"
	"sync"
)

// A clone asks for every branch and tag, in the order in which the server listed them. Hundreds of
// them are past MaxRead, and say next to nothing. So a run of that list costs its start and its length.

const (
	// runCost is enough bytes for two numbers below maxRefs.
	runCost, maxRefs = 5, 1 << 18
	// lengthDigits start each of git's packets.
	lengthDigits = 4
)

// refs holds, in order, a hash of the packet that would ask for each object that a server has listed.
type refs struct {
	seed maphash.Seed

	mu    sync.Mutex
	wants []uint64
}

func (r *refs) add(wants []uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.wants)+len(wants) > maxRefs {
		r.wants = nil
	}
	r.wants = append(r.wants, wants...)
}

// cost prices the body of a fetch. It stops once that is past MaxRead.
func (r *refs) cost(body io.Reader) (cost int, err error) {
	r.mu.Lock()
	listed := r.wants // What is in it never changes.
	r.mu.Unlock()
	packets := bufio.NewScanner(body)
	packets.Split(splitPacket)
	// run is what follows, in the list, each place where the present run may have begun.
	var run [][]uint64
	for cost <= MaxRead && packets.Scan() {
		want := maphash.Bytes(r.seed, packets.Bytes())
		if run = follow(run, want); len(run) > 0 {
			continue
		}
		if run = places(listed, want); len(run) > 0 {
			cost += runCost
		} else {
			cost += len(packets.Bytes())
		}
	}
	return cost, packets.Err()
}

// follow keeps the runs that go on with want.
func follow(runs [][]uint64, want uint64) [][]uint64 {
	runs = slices.DeleteFunc(runs, func(rest []uint64) bool { return len(rest) == 0 || rest[0] != want })
	for i := range runs {
		runs[i] = runs[i][1:]
	}
	return runs
}

// places returns what follows want in the list, for its latest few places. Several refs may name one object.
func places(listed []uint64, want uint64) (runs [][]uint64) {
	const most = 16
	for i := len(listed) - 1; i >= 0 && len(runs) < most; i-- {
		if listed[i] == want {
			runs = append(runs, listed[i+1:])
		}
	}
	return runs
}

// splitPacket is a bufio.SplitFunc for git's packets, each with its length.
func splitPacket(data []byte, atEOF bool) (int, []byte, error) {
	if len(data) >= lengthDigits {
		length, err := strconv.ParseUint(string(data[:lengthDigits]), 16, 16)
		if err != nil {
			return 0, nil, fmt.Errorf("read a git packet: %w", strconv.ErrSyntax)
		}
		if size := max(int(length), lengthDigits); size <= len(data) {
			return size, data[:size], nil
		}
	}
	if atEOF && len(data) > 0 {
		return 0, nil, io.ErrUnexpectedEOF
	}
	return 0, nil, nil
}

// advertisement reads a list of refs as it passes, and gives up on anything else.
type advertisement struct {
	refs    *refs
	partial []byte
	wants   []uint64
	done    bool
}

// Write never fails: the reply goes on whatever it holds.
func (a *advertisement) Write(p []byte) (int, error) {
	if !a.done {
		a.partial = append(a.partial, p...)
	}
	for !a.done {
		size, packet, err := splitPacket(a.partial, false)
		if a.done = err != nil; size == 0 {
			break
		}
		a.partial = a.partial[size:]
		a.take(packet[lengthDigits:])
	}
	return len(p), nil
}

func (a *advertisement) take(line []byte) {
	const sha1, sha256, batch = 40, 64, 4096
	id, name, _ := bytes.Cut(line, []byte(" "))
	if (len(id) == sha1 || len(id) == sha256) && !bytes.HasSuffix(name, []byte("^{}\n")) {
		packet := fmt.Appendf(nil, "%04xwant %s\n", lengthDigits+len("want \n")+len(id), id)
		a.wants = append(a.wants, maphash.Bytes(a.refs.seed, packet))
	}
	// Batches keep lists that arrive together from breaking each other's runs.
	if len(line) == 0 || len(a.wants) == batch {
		a.refs.add(a.wants)
		a.wants = a.wants[:0]
	}
}
