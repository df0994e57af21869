package patch

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"cage.dev/cage/api/plain"
)

// The headings of the two parts.
const (
	PushedHeading = "# Pushed, as the dispatcher has it:"
	RestHeading   = "# The rest, by the agent's own account:"
)

// Work is what a sandbox has changed since its base.
type Work struct {
	// Pushed does not depend on anything in the workspace.
	Pushed []File
	// Rest are the files that the agent says it has changed in another way than Pushed has.
	Rest []File
	// Missing are the paths in Pushed that the agent says it has not changed.
	Missing []string
}

// Join sets the agent's account of all its work against what it has pushed.
func Join(pushed, account []File) Work {
	work := Work{Pushed: pushed}
	known, told := byPath(pushed), byPath(account)
	for _, f := range account {
		if same, exists := known[f.Path]; !exists || same.versions != f.versions {
			work.Rest = append(work.Rest, f)
		}
	}
	for _, f := range pushed {
		if _, exists := told[f.Path]; !exists {
			work.Missing = append(work.Missing, f.Path)
		}
	}
	return work
}

func byPath(files []File) map[string]File {
	index := make(map[string]File, len(files))
	for _, f := range files {
		index[f.Path] = f
	}
	return index
}

// WritePatch writes one patch for git apply. That can change a file only once, so
// the pushed version of a file that has changed again is there as a comment.
func (work Work) WritePatch(w io.Writer) error {
	out := bufio.NewWriter(w) // It keeps its first error for Flush.
	again := byPath(work.Rest)
	if len(work.Pushed) > 0 {
		fmt.Fprintln(out, PushedHeading)
	}
	for _, f := range work.Pushed {
		if _, changed := again[f.Path]; !changed {
			fmt.Fprint(out, f.Text)
			continue
		}
		for line := range strings.Lines(f.readable()) {
			fmt.Fprintln(out, "#", plain.Line(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
		}
	}
	if len(work.Rest) > 0 {
		fmt.Fprintln(out, RestHeading)
	}
	for _, f := range work.Rest {
		fmt.Fprint(out, f.Text)
	}
	return out.Flush()
}

// readable is Text without binary data.
func (f File) readable() string {
	if !f.Binary {
		return f.Text
	}
	var b strings.Builder
	data := false
	for line := range strings.Lines(f.Text) {
		if line == "GIT binary patch\n" {
			data = true
			b.WriteString("Binary files differ\n")
		}
		if data = data && !strings.HasPrefix(line, fileStart); !data {
			b.WriteString(line)
		}
	}
	return b.String()
}

// Show writes files under a heading for a user: their changes, or with stat how large those are.
func Show(w io.Writer, heading string, files []File, stat bool) error {
	if len(files) == 0 {
		return nil
	}
	out := bufio.NewWriter(w) // It keeps its first error for Flush.
	fmt.Fprintln(out, heading)
	if !stat {
		for _, f := range files {
			fmt.Fprint(out, f.readable())
		}
		return out.Flush()
	}
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	for _, f := range files {
		size := fmt.Sprintf("+%d -%d", f.Added, f.Deleted)
		if f.Binary {
			size = "Bin"
		}
		fmt.Fprintf(table, " %s\t| %s\n", plain.Line(f.Path), size)
	}
	_ = table.Flush()
	fmt.Fprintln(out, total(files))
	return out.Flush()
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
