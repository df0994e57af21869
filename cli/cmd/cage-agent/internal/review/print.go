package review

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"cage.dev/cage/api/plain"
)

// contextLines is how much of a diff hunk is shown. A hunk ends at the line that was commented on.
const contextLines = 4

// line is where a thread points, or 0 for a comment on a whole file.
func (t thread) line() int { return cmp.Or(t.Line, t.OriginalLine) }

// author names a deleted account as GitHub does.
func (c comment) author() string { return cmp.Or(c.Author.Login, "ghost") }

func printThreads(out io.Writer, threads []thread) error {
	var b strings.Builder
	for i, t := range threads {
		if i > 0 {
			b.WriteString("\n")
		}
		fmt.Fprintf(&b, "%s  %s", plain.Line(t.ID), plain.Line(t.Path))
		if t.line() > 0 {
			fmt.Fprintf(&b, ":%d", t.line())
		}
		if t.IsOutdated {
			b.WriteString("  (outdated)")
		}
		if t.IsResolved {
			b.WriteString("  (resolved)")
		}
		b.WriteString("\n")
		for j, c := range t.Comments.Nodes {
			if j == 0 && c.DiffHunk != "" {
				hunk := lines(c.DiffHunk)
				indent(&b, "  | ", hunk[max(len(hunk)-contextLines, 0):])
			}
			fmt.Fprintf(&b, "  %s, %s:\n", plain.Line(c.author()), plain.Line(c.CreatedAt))
			indent(&b, "    ", lines(c.Body))
		}
		if more := t.Comments.TotalCount - len(t.Comments.Nodes); more > 0 {
			fmt.Fprintf(&b, "  Later comments not shown: %d.\n", more)
		}
	}
	_, err := io.WriteString(out, b.String())
	return err
}

func lines(text string) []string {
	return strings.Split(strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), "\n")
}

// indent keeps a comment from passing for a heading or for another author's words.
func indent(b *strings.Builder, prefix string, lines []string) {
	for _, line := range lines {
		b.WriteString(prefix + plain.Line(strings.ReplaceAll(line, "\t", "    ")) + "\n")
	}
}

type jsonThread struct {
	ID            string        `json:"id"`
	Path          string        `json:"path"`
	Line          int           `json:"line"`
	IsResolved    bool          `json:"isResolved"`
	IsOutdated    bool          `json:"isOutdated"`
	TotalComments int           `json:"totalComments"`
	Comments      []jsonComment `json:"comments"`
}

type jsonComment struct {
	Author    string `json:"author"`
	Body      string `json:"body"`
	URL       string `json:"url"`
	CreatedAt string `json:"createdAt"`
}

func printJSON(out io.Writer, threads []thread) error {
	rows := []jsonThread{}
	for _, t := range threads {
		row := jsonThread{t.ID, t.Path, t.line(), t.IsResolved, t.IsOutdated, t.Comments.TotalCount, []jsonComment{}}
		for _, c := range t.Comments.Nodes {
			row.Comments = append(row.Comments, jsonComment{c.author(), c.Body, c.URL, c.CreatedAt})
		}
		rows = append(rows, row)
	}
	encoded, err := json.Marshal(rows)
	if err != nil {
		return fmt.Errorf("encode threads: %w", err)
	}
	// JSON leaves some control and format characters as they are. Escaping them changes no value.
	var b strings.Builder
	for _, r := range string(encoded) {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(out, b.String())
	return err
}
