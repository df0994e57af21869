// Package notice passes on news of sandboxes, in few enough messages that a person can bear them.
package notice

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// The first few messages go at once, and so do the first few lines of each sandbox. What comes faster is held, and joined.
	burst                      = 5
	messagePause, sandboxPause = 30 * time.Second, 5 * time.Minute
	maxLines                   = 20
)

// Queue sends one message at a time, and never the same news twice. It is safe for concurrent use.
type Queue struct {
	send func(text string)

	mu sync.Mutex
	// held is each sandbox's latest news that has yet to go.
	held      map[string][]string
	messages  *rate.Limiter
	sandboxes map[string]*rate.Limiter
	running   bool
}

// New returns a Queue that calls send from a goroutine of its own.
func New(send func(text string)) *Queue {
	return &Queue{
		send: send, held: map[string][]string{}, sandboxes: map[string]*rate.Limiter{},
		messages: rate.NewLimiter(rate.Every(messagePause), burst),
	}
}

// Add never waits. Each text completes a sentence that starts with the sandbox's name.
func (q *Queue) Add(sandbox string, texts ...string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, text := range texts {
		all := append(slices.DeleteFunc(q.held[sandbox], func(held string) bool { return held == text }), text)
		q.held[sandbox] = all[max(len(all)-burst, 0):]
	}
	if !q.running && len(q.held) > 0 {
		q.running = true
		go q.run()
	}
}

func (q *Queue) run() {
	for {
		text, more := q.next()
		switch {
		case text != "":
			q.send(text)
		case more:
			time.Sleep(time.Second / 4)
		default:
			return
		}
	}
}

// next takes the message that may go now, if there is one.
func (q *Queue) next() (text string, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running = len(q.held) > 0; !q.running || q.messages.Tokens() < 1 {
		return "", q.running
	}
	maps.DeleteFunc(q.sandboxes, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= burst })
	var lines []string
	for _, sandbox := range slices.Sorted(maps.Keys(q.held)) {
		if q.sandboxes[sandbox] == nil {
			q.sandboxes[sandbox] = rate.NewLimiter(rate.Every(sandboxPause), burst)
		}
		if q.sandboxes[sandbox].Allow() {
			lines = append(lines, sandbox+" "+strings.Join(q.held[sandbox], ", and ")+".")
			delete(q.held, sandbox)
		}
	}
	if len(lines) > 0 {
		q.messages.Allow()
	}
	if rest := len(lines) - maxLines; rest > 0 {
		lines = append(lines[:maxLines], fmt.Sprintf("%d more need you.", rest))
	}
	return strings.Join(lines, "\n"), true
}
