package termguard

import (
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmbracelet/x/ansi"
)

const (
	askStatus, statusAnswer = "\x1b[5n", "\x1b[0n"
	// silence is how long a terminal that owes an answer is waited for.
	silence = time.Second
)

// Session is a raw terminal that a sandbox both draws on and reads. It also passes the questions and
// input modes that full-screen programs need, and sees that nothing they cause is left for the user's shell.
type Session struct {
	keys *io.PipeReader
	// owed counts the status questions that have no answer yet.
	owed atomic.Int64
	// heard tells of input, and is closed at its end.
	heard chan struct{}

	mu     sync.Mutex
	filter *Filter
	closed bool
	asked  bool
	undo   []string
}

// NewSession reads keyboard until it ends, also after Close.
func NewSession(keyboard io.Reader, screen io.Writer) *Session {
	keys, typed := io.Pipe()
	s := &Session{keys: keys, heard: make(chan struct{}, 1)}
	s.filter = newFilter(screen, s.admit)
	go s.listen(keyboard, typed)
	return s
}

// Read returns what the terminal sends.
func (s *Session) Read(p []byte) (int, error) { return s.keys.Read(p) }

// Write draws the sandbox's output.
func (s *Session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, io.ErrClosedPipe
	}
	return s.filter.Write(p)
}

// Close undoes the sandbox's settings, and takes the answers that are still on their way.
// A terminal answers in order, so the answer to one more question is the last.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys.Close()
	if s.closed = true; !s.asked {
		return nil
	}
	last := strings.Join(s.undo, "")
	if slices.Contains(s.undo, popKeyboard) {
		last = popKeyboard + last + popKeyboard
	}
	s.owed.Add(1)
	if _, err := io.WriteString(s.filter.screen, last+askStatus); err != nil {
		return err
	}
	for more := true; more && s.owed.Load() > 0; {
		select {
		case _, more = <-s.heard:
		case <-time.After(silence):
			more = false
		}
	}
	return nil
}

func (s *Session) admit(sequence string) bool {
	if sequence == askStatus {
		s.owed.Add(1)
	}
	for _, setting := range settings {
		if setting.set.MatchString(sequence) {
			undo := setting.set.ReplaceAllString(sequence, setting.undo)
			if s.undo = slices.DeleteFunc(s.undo, func(due string) bool { return due == undo }); sequence != undo {
				s.undo, s.asked = append(s.undo, undo), true
			}
			return true
		}
	}
	question := asks.MatchString(sequence)
	s.asked = s.asked || question
	return question
}

func (s *Session) listen(keyboard io.Reader, typed *io.PipeWriter) {
	defer close(s.heard)
	answers := ansi.NewParser()
	answers.SetHandler(ansi.Handler{HandleCsi: func(cmd ansi.Cmd, params ansi.Params) {
		if spell("\x1b[", cmd, params) == statusAnswer {
			s.owed.Add(-1)
		}
	}})
	buffer := make([]byte, 32<<10)
	for {
		n, err := keyboard.Read(buffer)
		for _, b := range buffer[:n] {
			answers.Advance(min(b, ansi.DEL)) // The answer is ASCII.
		}
		if n > 0 {
			_, _ = typed.Write(buffer[:n]) // After Close it is dropped.
		}
		select {
		case s.heard <- struct{}{}:
		default:
		}
		if err != nil {
			typed.CloseWithError(err)
			return
		}
	}
}
