// Package termguard stands between a sandbox's output and the user's terminal, on the user's machine.
// It parses the output, and writes anew only what it lists. So no byte of a sequence that it does not
// know reaches the terminal, however differently the terminal would have read it.
package termguard

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"
)

// notST stands for the byte ST while the parser holds a command's text. The parser would end the
// command there, even inside a character. No UTF-8 holds this byte.
const notST = 0xff

// Filter passes text and what draws it, and nothing that a terminal answers.
// Each write to the terminal ends on a whole character or sequence.
type Filter struct {
	screen io.Writer
	parser *ansi.Parser
	// admit may let through a sequence that does more than draw.
	admit func(sequence string) bool

	mu      sync.Mutex
	partial []byte
	passed  bytes.Buffer
}

// NewFilter returns a filter for a terminal whose keyboard does not lead to the sandbox.
func NewFilter(screen io.Writer) *Filter {
	return newFilter(screen, func(string) bool { return false })
}

func newFilter(screen io.Writer, admit func(string) bool) *Filter {
	f := &Filter{screen: screen, parser: ansi.NewParser(), admit: admit}
	f.parser.SetHandler(ansi.Handler{
		Print:     func(r rune) { f.passed.WriteRune(r) },
		Execute:   f.execute,
		HandleEsc: func(cmd ansi.Cmd) { f.offer(spell("\x1b", cmd, nil)) },
		HandleCsi: f.csi,
		HandleOsc: func(_ int, data []byte) {
			f.offer("\x1b]" + string(bytes.ReplaceAll(data, []byte{notST}, []byte{ansi.ST})) + "\x1b\\")
		},
	})
	return f
}

func (f *Filter) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	rest := append(f.partial, p...)
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		f.advance(r)
		rest = rest[size:]
	}
	f.partial = bytes.Clone(rest)
	defer f.passed.Reset()
	if _, err := f.passed.WriteTo(f.screen); err != nil {
		return 0, err
	}
	return len(p), nil
}

// advance keeps characters beyond ASCII from the parser, which would take some of their bytes for controls.
func (f *Filter) advance(r rune) {
	switch state := f.parser.State(); {
	case r < ' ' && r != ansi.ESC && r != ansi.CAN && r != ansi.SUB && (state == parser.CsiEntryState || state == parser.CsiParamState):
		f.execute(byte(r)) // The parser would mix it into the sequence around it.
	case r < utf8.RuneSelf:
		f.parser.Advance(byte(r))
	case unicode.IsControl(r):
	case state == parser.GroundState:
		f.passed.WriteRune(r)
	case state == parser.OscStringState:
		for _, b := range bytes.ReplaceAll([]byte(string(r)), []byte{ansi.ST}, []byte{notST}) {
			f.parser.Advance(b)
		}
	}
}

func (f *Filter) execute(control byte) {
	if strings.IndexByte(controls, control) >= 0 {
		f.passed.WriteByte(control)
	}
}

// csi offers each of a list of modes by itself.
func (f *Filter) csi(cmd ansi.Cmd, params ansi.Params) {
	if cmd.Final() != 'h' && cmd.Final() != 'l' {
		f.offer(spell("\x1b[", cmd, params))
		return
	}
	for i := range params {
		f.offer(spell("\x1b[", cmd, params[i:i+1]))
	}
}

func (f *Filter) offer(sequence string) {
	if f.admit(sequence) || draws.MatchString(sequence) {
		f.passed.WriteString(sequence)
	}
}

func spell(introducer string, cmd ansi.Cmd, params ansi.Params) string {
	text := []byte(introducer)
	if prefix := cmd.Prefix(); prefix != 0 {
		text = append(text, prefix)
	}
	for i, param := range params {
		if value := param.Param(-1); value >= 0 {
			text = strconv.AppendInt(text, int64(value), 10)
		}
		if param.HasMore() {
			text = append(text, ':')
		} else if i < len(params)-1 {
			text = append(text, ';')
		}
	}
	if intermediate := cmd.Intermediate(); intermediate != 0 {
		text = append(text, intermediate)
	}
	return string(append(text, cmd.Final()))
}
