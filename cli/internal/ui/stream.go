package ui

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"cage.dev/cage/api/plain"
)

type Colour int

// The colours that cage uses.
const (
	Red    Colour = 31
	Green  Colour = 32
	Yellow Colour = 33
	Cyan   Colour = 36
)

// Stream is stdout or stderr. Writing to it ends the spinner's line.
type Stream struct {
	out     io.Writer
	spinner *spinner
	getenv  func(string) string
	// writing lets several sandboxes report at once.
	writing sync.Mutex
}

func (s *Stream) Write(p []byte) (int, error) {
	s.spinner.stop()
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.out.Write(p)
}

func (s *Stream) IsTerminal() bool {
	file, ok := s.out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Width is that of a terminal which takes escape sequences, and zero for anything else.
func (s *Stream) Width() int {
	if !s.IsTerminal() || s.getenv("TERM") == "dumb" {
		return 0
	}
	width, _, _ := term.GetSize(int(s.out.(*os.File).Fd())) // A terminal need not know its size.
	return max(width, 40)
}

// Paint colours text for this stream, on a terminal and unless NO_COLOR is set.
func (s *Stream) Paint(c Colour, text string) string {
	if s.Width() == 0 || s.getenv("NO_COLOR") != "" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", c, text)
}

func (s *Stream) PaintDiff(line string) string {
	for prefix, c := range map[string]Colour{"+": Green, "-": Red, "@": Cyan} {
		if strings.HasPrefix(line, prefix) {
			return s.Paint(c, line)
		}
	}
	return line
}

// Line prints text as one inert line.
func (s *Stream) Line(format string, args ...any) {
	fmt.Fprintln(s, plain.Line(fmt.Sprintf(format, args...)))
}

func (s *Stream) Table(rows [][]string) error {
	table := tabwriter.NewWriter(s, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = plain.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func JSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// spinner turns a wheel after the last line.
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
