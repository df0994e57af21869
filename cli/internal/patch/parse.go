// Package patch reads the patches of a sandbox's work, and joins what the
// dispatcher has with what the agent says.
package patch

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// File is all that a patch says of one path.
type File struct {
	Path string
	// Text is the exact patch.
	Text           string
	Added, Deleted int
	Binary, IsLink bool
	// versions are the lines that give its modes and objects.
	versions string
}

const fileStart = "diff --git "

var (
	versionLine = regexp.MustCompile(`^(?:(?:old|new|new file|deleted file) mode|index [0-9a-f]+\.\.[0-9a-f]+)(?: ([0-7]{6}))?\n$`)
	hunkLine    = regexp.MustCompile(`^@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@`)
	binaryLine  = regexp.MustCompile(`^(?:(?:literal|delta) \d+|[A-Za-z][!-~]+|)\n$`)
)

// Parse reads what git diff --binary --no-renames prints. It takes nothing else, so that
// git apply can find no path in the text but those that are returned.
func Parse(text string) (files []File, err error) {
	for r := (reader{text}); r.rest != ""; {
		before := r.rest
		f, err := r.file()
		if err != nil {
			return nil, fmt.Errorf("it is not a patch as git writes one: %w", err)
		}
		// A file that becomes a link is deleted and made again.
		if last := len(files) - 1; last >= 0 && files[last].Path == f.Path {
			first := files[last]
			f.Text = text[len(text)-len(before)-len(first.Text) : len(text)-len(r.rest)]
			f.Added, f.Deleted = f.Added+first.Added, f.Deleted+first.Deleted
			f.Binary, f.IsLink = f.Binary || first.Binary, f.IsLink || first.IsLink
			files = files[:last]
		}
		files = append(files, f)
	}
	return files, nil
}

type reader struct{ rest string }

// peek returns the next line, or "" if there is no whole one.
func (r *reader) peek() string { return r.rest[:strings.IndexByte(r.rest, '\n')+1] }

func (r *reader) next() string {
	line := r.peek()
	r.rest = r.rest[len(line):]
	return line
}

func (r *reader) file() (f File, err error) {
	start := r.rest
	names, isStart := strings.CutPrefix(strings.TrimSuffix(r.next(), "\n"), fileStart)
	from, to := names[:len(names)/2], names[min(len(names)/2+1, len(names)):]
	name := from
	if strings.HasPrefix(from, `"`) {
		name, err = unquote(from)
	}
	// git ends an unquoted name at a control character.
	if !isStart || err != nil || strings.ContainsFunc(from, func(r rune) bool { return r < ' ' }) ||
		!strings.HasPrefix(name, "a/") || names != from+" "+strings.Replace(from, "a/", "b/", 1) {
		return File{}, errors.New("a file has no header with one path")
	}
	f.Path = name[len("a/"):]
	for m := versionLine.FindStringSubmatch(r.peek()); m != nil; m = versionLine.FindStringSubmatch(r.peek()) {
		f.IsLink = f.IsLink || m[1] == "120000" || m[1] == "160000"
		r.next()
	}
	f.versions = start[strings.IndexByte(start, '\n') : len(start)-len(r.rest)]
	switch {
	case r.peek() == "GIT binary patch\n":
		for f.Binary, _ = true, r.next(); binaryLine.MatchString(r.peek()); {
			r.next()
		}
	case strings.HasPrefix(r.peek(), "--- "):
		if !isLabel(r.next(), "--- ", from) || !isLabel(r.next(), "+++ ", to) {
			return File{}, errors.New("a file has two paths")
		}
		for err == nil && hunkLine.MatchString(r.peek()) {
			err = r.hunk(&f)
		}
	}
	f.Text = start[:len(start)-len(r.rest)]
	return f, err
}

// unquote reads a name in git's quotes, which has no other escapes than these.
func unquote(quoted string) (string, error) {
	if !gitQuoted.MatchString(quoted) {
		return "", strconv.ErrSyntax
	}
	return strconv.Unquote(quoted)
}

var gitQuoted = regexp.MustCompile(`^"(?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*"$`)

func isLabel(line, prefix, name string) bool {
	return line == prefix+name+"\n" || line == prefix+name+"\t\n" || line == prefix+"/dev/null\n"
}

func (r *reader) hunk(f *File) error {
	m := hunkLine.FindStringSubmatch(r.next())
	count := func(digits string) int {
		if n, err := strconv.Atoi(digits); err == nil {
			return n
		}
		return 1
	}
	before, after := count(m[1]), count(m[2])
	for before > 0 || after > 0 || strings.HasPrefix(r.peek(), `\ `) {
		switch (r.next() + "?")[0] {
		case ' ', '\n':
			before, after = before-1, after-1
		case '-':
			before, f.Deleted = before-1, f.Deleted+1
		case '+':
			after, f.Added = after-1, f.Added+1
		case '\\': // No newline at the end of the file.
		default:
			return errors.New("a hunk ends early")
		}
	}
	return nil
}
