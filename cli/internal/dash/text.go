package dash

import (
	"regexp"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"cage.dev/cage/api/plain"
)

// The terminal's own sixteen colours suit its background. Nothing is told by colour alone.
var (
	normal  = lipgloss.NewStyle()
	bold    = normal.Bold(true)
	faint   = normal.Faint(true)
	inverse = normal.Reverse(true)
	red     = normal.Foreground(lipgloss.Red)
	green   = normal.Foreground(lipgloss.Green)
	yellow  = normal.Foreground(lipgloss.Yellow).Bold(true)
	cyan    = normal.Foreground(lipgloss.Cyan)
)

// maxLine is more than any window shows of one line.
const maxLine = 8 << 10

var (
	colour = regexp.MustCompile(`\x1b\[[0-9;:]{0,64}m`)
	link   = regexp.MustCompile(`\x1b\]8;[^\x1b\a]*(\x1b\\|\a)`)
	// pile is a run of marks that a terminal would stack into the lines above.
	pile = regexp.MustCompile(`(\pM{2})\pM+`)
)

// inert returns text that can do nothing but take up cells of one line.
func inert(text string) string {
	return pile.ReplaceAllString(plain.Clip(strings.ReplaceAll(strings.TrimSuffix(text, "\r"), "\t", "    "), maxLine), "$1")
}

// coloursOnly is inert, but for colours and styles, which end with the line.
func coloursOnly(line string) string {
	line = link.ReplaceAllString(line[:min(len(line), maxLine)], "")
	var out strings.Builder
	sequences := append(colour.FindAllString(line, -1), ansi.ResetStyle)
	for i, text := range colour.Split(line, -1) {
		out.WriteString(inert(text) + sequences[i])
	}
	return out.String()
}

// cell is text made inert, and cut or filled to a width.
func cell(text string, width int) string { return fit(inert(text), width) }

// fit cuts or fills a line to a width.
func fit(line string, width int) string {
	line = ansi.Truncate(line, max(width, 0), "…")
	return line + strings.Repeat(" ", max(width-ansi.StringWidth(line), 0))
}

// wrapped is text made inert, on as many lines as it needs.
func wrapped(style lipgloss.Style, text string, width int) (lines []string) {
	for line := range strings.SplitSeq(ansi.Wrap(inert(text), max(width-2, 1), ""), "\n") {
		lines = append(lines, " "+style.Render(line))
	}
	return lines
}
