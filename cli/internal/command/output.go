package command

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/instance"
)

// say prints a line for the person. Data goes to Out, the rest to Err.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.Err, plain.Line(fmt.Sprintf(format, args...)))
}

// line spells a cage command for the instance and namespace in use, ready to paste.
func (a *app) line(words ...string) string {
	parts := []string{"cage"}
	if !a.implied && (a.instanceName != instance.Default || a.onlyInstance() != instance.Default) {
		parts = append(parts, "-I", a.instanceName)
	}
	if a.namespace != "" {
		parts = append(parts, "-n", a.namespace)
	}
	return plain.Command(append(parts, words...)...)
}

func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = plain.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
