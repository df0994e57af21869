// Package hint attaches to an error the next thing that the user can try.
package hint

import (
	"errors"
	"fmt"
)

// Cage formats a cage command for the instance and namespace in use, ready to paste.
type Cage func(words ...string) string

type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// With returns err with a hint. A nil err stays nil.
func With(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return hinted{err, fmt.Sprintf(format, args...)}
}

// Of returns the outermost hint in err, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.hint
}

type usage struct{ error }

func (u usage) Unwrap() error { return u.error }

// Usage marks err as a fault in what the user typed. A nil err stays nil.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return usage{err}
}

func IsUsage(err error) bool {
	_, ok := errors.AsType[usage](err)
	return ok
}
