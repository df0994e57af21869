//go:build linux

package runner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/egress/scan"
)

const (
	// maxOutput bounds what is kept of one run, and maxLine what is held back for want of a newline.
	maxOutput = 64 << 20
	maxLine   = 4 << 20
	// maxToolLines is how much of a tool's result is shown.
	maxToolLines = 12
)

var rateLimit = regexp.MustCompile(`(?i)rate.?limit|usage limit|hit your limit|too many requests|quota|\b429\b`)

// transcript turns an agent's output into text for a user.
type transcript struct {
	out io.Writer
	// events says that the output is Claude Code's stream of JSON.
	events bool

	pending []byte
	written int
	// last is the last line with text on it.
	last string
}

// Write never fails: a full disk should not end the agent's work.
func (t *transcript) Write(p []byte) (int, error) {
	t.pending = append(t.pending, p...)
	for {
		line, rest, whole := bytes.Cut(t.pending, []byte("\n"))
		if !whole && len(line) < maxLine {
			return len(p), nil
		}
		t.line(line)
		t.pending = rest
	}
}

func (t *transcript) flush() {
	if len(t.pending) > 0 {
		t.line(t.pending)
	}
}

func (t *transcript) line(line []byte) {
	text := string(line) + "\n"
	if e := (event{}); t.events && json.Unmarshal(line, &e) == nil && e.Type != "" {
		text = e.text()
	}
	if words := strings.TrimSpace(text); words != "" {
		t.last = words[strings.LastIndexByte(words, '\n')+1:]
	}
	if t.written > maxOutput {
		return
	}
	if t.written += len(text); t.written > maxOutput {
		text = fmt.Sprintf("cage: the output has passed %d MiB, and the rest is not kept\n", maxOutput>>20)
	}
	_, _ = io.WriteString(t.out, text)
}

// event is the part of one of Claude Code's events that a user wants to see.
type event struct {
	Type, Subtype string
	Message       struct{ Content blocks }
	IsError       bool `json:"is_error"`
	Result, Error string
}

type block struct {
	Type, Text, Name string
	Input            struct {
		Command, Pattern, Description string
		FilePath                      string `json:"file_path"`
	}
	Content blocks
}

// blocks is a list, or one string that stands for a block of text.
type blocks []block

func (b *blocks) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*b = blocks{{Type: "text", Text: text}}
		return nil
	}
	_ = json.Unmarshal(data, (*[]block)(b)) // A field of another shape is left empty, and the rest is read.
	return nil
}

func (e event) text() string {
	switch {
	case e.Type == "result" && e.IsError:
		return "error: " + cmp.Or(e.Result, e.Subtype) + "\n"
	case e.Subtype == "api_retry":
		return "retrying after: " + e.Error + "\n"
	}
	return e.Message.Content.text()
}

func (b blocks) text() string {
	var text strings.Builder
	for _, part := range b {
		switch in := part.Input; part.Type {
		case "text":
			fmt.Fprintln(&text, part.Text)
		case "tool_use":
			fmt.Fprintf(&text, "> %s %s\n", part.Name, cmp.Or(in.Command, in.FilePath, in.Pattern, in.Description))
		case "tool_result":
			lines := strings.Split(strings.TrimSpace(part.Content.text()), "\n")
			if more := len(lines) - maxToolLines; more > 0 {
				lines = append([]string{fmt.Sprintf("(%d earlier lines)", more)}, lines[more:]...)
			}
			fmt.Fprintf(&text, "  %s\n", strings.Join(lines, "\n  "))
		}
	}
	return text.String()
}

// outcome gives a run's status, and the reason if that is not 0.
func outcome(ended, err error, lastLine string, timeout time.Duration) (int, string) {
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil && ended == nil:
		return 0, ""
	case errors.Is(ended, context.DeadlineExceeded):
		return session.TimeoutStatus, report.TimedOut + timeout.String()
	case errors.Is(ended, errInterrupted):
		return session.InterruptedStatus, report.InterruptedByUser
	case ended != nil:
		return 1, report.Interrupted
	case !exited:
		return 1, err.Error()
	}
	if status, _ := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), exit.String()
	}
	reason := exit.String()
	if lastLine != "" && !holdsSecret(lastLine) {
		reason = plain.Clip(lastLine, 200)
	}
	if rateLimit.MatchString(lastLine) {
		reason = "rate limit: " + reason
	}
	return exit.ExitCode(), reason
}

// holdsSecret is asked of whole texts, before a part goes into the sandbox's status, where no part of a key belongs.
func holdsSecret(text string) bool {
	scanner, err := scan.New(scan.Options{})
	return err != nil || len(scanner.Bytes([]byte(text))) > 0
}

// withheld stands for text that holds a secret.
const withheld = "[withheld: it holds a secret]"

// excerpt is the start of a text, on one line.
func excerpt(text string) string {
	if text = text[:min(len(text), 64<<10)]; holdsSecret(text) {
		return withheld
	}
	return plain.Clip(strings.Join(strings.Fields(text), " "), report.MaxWords)
}
