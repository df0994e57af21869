package command

import (
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/term"

	"cage.dev/cage/api/plain"
)

// colour is one of the terminal's.
type colour int

const (
	red    colour = 31
	green  colour = 32
	yellow colour = 33
	cyan   colour = 36
)

// screen returns w's width if w is a terminal that takes escape sequences.
func (a *app) screen(w io.Writer) (width int, ok bool) {
	file := fileOf(w)
	if file == nil || a.Getenv("TERM") == "dumb" {
		return 0, false
	}
	width, _, err := term.GetSize(int(file.Fd()))
	return max(width, 40), err == nil
}

// paint colours text that is bound for w, on a terminal and unless NO_COLOR is set.
func (a *app) paint(w io.Writer, c colour, text string) string {
	if _, ok := a.screen(w); !ok || a.Getenv("NO_COLOR") != "" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", c, text)
}

// steps returns a function that announces each step with the time since the first.
// On a terminal the current step spins, until anything else is said.
func (a *app) steps() func(name string) {
	start := time.Now()
	return func(name string) {
		line := plain.Line(fmt.Sprintf("[%4.0fs] %s", time.Since(start).Seconds(), name))
		if width, ok := a.screen(a.Err); ok && len(line)+2 < width {
			a.spinner.start(line)
		} else {
			fmt.Fprintln(a.Err, line)
		}
	}
}

// spinner is stderr. It turns a wheel after the last line, and ends that line before anything else is written.
type spinner struct {
	out io.Writer

	mu    sync.Mutex
	timer *time.Timer
}

func (s *spinner) start(line string) {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprint(s.out, line+"  ")
	var timer *time.Timer
	turn := 0
	timer = time.AfterFunc(0, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.timer == timer {
			turn++
			fmt.Fprintf(s.out, "\b%c", `|/-\`[turn%4])
			timer.Reset(120 * time.Millisecond)
		}
	})
	s.timer = timer
}

func (s *spinner) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer = nil
		fmt.Fprint(s.out, "\b \n")
	}
}

func (s *spinner) Write(p []byte) (int, error) {
	s.stop()
	return s.out.Write(p)
}
