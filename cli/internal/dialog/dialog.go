// Package dialog is how a use case reaches the user while it runs. Its result is a value, which the caller shows.
package dialog

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// The ways in which a question gets no yes.
var (
	ErrDeclined   = errors.New("you did not say yes")
	ErrNoTerminal = errors.New("there is no terminal to ask on")
)

// User is whoever runs a use case. The text may come from an agent.
type User interface {
	// Step announces the start of something that takes time.
	Step(name string)
	Say(format string, args ...any)
	Warn(format string, args ...any)
	// ShowDiff shows lines that start with "+" or "-".
	ShowDiff(lines []string)
	// Confirm returns nil if the user agrees.
	Confirm(ctx context.Context, question string) error
	// Log takes the output of a script or a tool.
	Log() io.Writer
}

// Count puts a number before a noun, as in "2 commits". For zero it returns "".
func Count[N int | int32](n N, noun string) string {
	switch n {
	case 0:
		return ""
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
