package modelapi

import (
	"bytes"
	"slices"
	"sync"

	"cage.dev/cage/api/policy"
)

const (
	// maxConversations are remembered at once: an agent's, and those of its helpers.
	maxConversations = 4
	// markGap is the least text between two marks.
	markGap = 4 << 10
	// worthACore is how much new text takes longer to read than a second core takes to wake.
	worthACore = 64 << 10
)

// mark is all that a walker knows at the end of a message.
type mark struct {
	offset int
	list   place
	Request
}

// holdsMessages reports whether the value at a place is the conversation. Request.take ignores those names, so resume need not call it.
func (at place) holdsMessages() bool {
	return at.depth == 2 && (at.key == "messages" || at.key == "input" || at.key == "contents")
}

// conversation is the latest call of one, up to its last mark.
type conversation struct {
	provider policy.Provider
	text     []byte
	marks    []mark
	// clean is how much of text started a call with no secret.
	clean int
}

// shared returns the marks up to which body is the same.
func (c conversation) shared(provider policy.Provider, body []byte) []mark {
	from := 0
	for i, m := range c.marks {
		if provider != c.provider || !bytes.HasPrefix(body[from:], c.text[from:m.offset]) {
			return c.marks[:i]
		}
		from = m.offset
	}
	return c.marks
}

// Conversations spares a call that repeats an earlier one the reading of that part. It is safe for concurrent use.
type Conversations struct {
	mu sync.Mutex
	// latest has the newest first.
	latest []conversation
}

// Read gives what the function Read does. If body is JSON, it also gives what isClean
// says of it, and tells that how much of body is the start of a call that was clean. isClean may run beside the reading.
func (all *Conversations) Read(provider policy.Provider, body []byte, isClean func(known int) bool) (_ Request, clean bool, _ error) {
	c := all.take(provider, body)
	w := newWalker(provider, nil)
	w.ahead, w.call, w.marks = body, body, c.marks
	var other sync.WaitGroup
	if judge := func() { clean = isClean(c.clean) }; len(body)-c.clean > worthACore {
		other.Go(judge)
	} else {
		judge()
	}
	request, err := w.document()
	if other.Wait(); err != nil {
		return request, false, err
	}
	if clean {
		c.clean = w.marked()
	}
	if request.size = int64(len(body)); len(w.marks) > 0 {
		c.text, c.marks = append(c.text, body[len(c.text):w.marked()]...), w.marks
		all.mu.Lock()
		defer all.mu.Unlock()
		all.latest = slices.Insert(all.latest[:min(len(all.latest), maxConversations-1)], 0, c)
	}
	return request, clean, nil
}

// take removes the conversation of which body repeats over half, and returns the part that it repeats.
func (all *Conversations) take(provider policy.Provider, body []byte) conversation {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i, c := range all.latest {
		if marks := c.shared(provider, body); 2*len(marks) > len(c.marks) {
			all.latest = slices.Delete(all.latest, i, i+1)
			same := marks[len(marks)-1].offset
			return conversation{provider, c.text[:same], marks, min(c.clean, same)}
		}
	}
	c := conversation{provider: provider}
	if last := len(all.latest) - 1; last == maxConversations-1 { // The oldest makes room, and leaves its memory.
		c.text, all.latest = all.latest[last].text[:0], all.latest[:last]
	}
	return c
}

// marked is the offset of the last mark.
func (w *walker) marked() int {
	if len(w.marks) == 0 {
		return 0
	}
	return w.marks[len(w.marks)-1].offset
}

// endMessage leaves a mark now and then, in a call that is in memory.
func (w *walker) endMessage(list place) {
	if offset := len(w.call) - len(w.ahead); offset >= w.marked()+markGap {
		w.marks = append(w.marks, mark{offset, list, w.Request})
	}
}

// resume reads the rest of a call, from its last mark on.
func (w *walker) resume() error {
	last := w.marks[len(w.marks)-1]
	w.ahead, w.Request = w.call[last.offset:], last.Request
	if err := w.elements(last.list, 1); err != nil {
		return err
	}
	return w.members(place{depth: 1}, 1)
}
