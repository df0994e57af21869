package patch

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"cage.dev/cage/api/plain"
)

// Listing is one of git's ways to name the files of a patch, under the name of its flag.
type Listing string

// The listings.
const (
	NameOnly   Listing = "name-only"
	NameStatus Listing = "name-status"
	NumStat    Listing = "numstat"
	ShortStat  Listing = "shortstat"
)

// Files returns each changed file once, by path, in the version that WritePatch would apply.
func (work Work) Files() []File {
	files := byPath(slices.Concat(work.Pushed, work.Rest))
	return slices.SortedFunc(maps.Values(files), func(a, b File) int { return strings.Compare(a.Path, b.Path) })
}

// List writes the Files as git would.
func (work Work) List(w io.Writer, how Listing) error {
	out, files := bufio.NewWriter(w), work.Files() // It keeps its first error for Flush.
	for _, f := range files {
		switch name := plain.Line(f.Path); {
		case how == NameOnly:
			fmt.Fprintln(out, name)
		case how == NameStatus:
			fmt.Fprintf(out, "%s\t%s\n", f.status(), name)
		case how == NumStat && f.Binary:
			fmt.Fprintf(out, "-\t-\t%s\n", name)
		case how == NumStat:
			fmt.Fprintf(out, "%d\t%d\t%s\n", f.Added, f.Deleted, name)
		}
	}
	if how == ShortStat && len(files) > 0 {
		fmt.Fprintln(out, total(files))
	}
	return out.Flush()
}

func (f File) status() string {
	switch made, gone := strings.Contains(f.Text, "\nnew file mode "), strings.Contains(f.Text, "\ndeleted file mode "); {
	case made && gone:
		return "T"
	case made:
		return "A"
	case gone:
		return "D"
	}
	return "M"
}

func total(files []File) string {
	var added, deleted int
	for _, f := range files {
		added, deleted = added+f.Added, deleted+f.Deleted
	}
	return fmt.Sprintf(" %s changed, %s(+), %s(-)", counted(len(files), "file"), counted(added, "insertion"), counted(deleted, "deletion"))
}
