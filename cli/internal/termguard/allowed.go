package termguard

import (
	"regexp"
	"strings"
)

// controls are padding, the bell, those that move the cursor, and the shifts to and from line drawing.
const controls = "\x00\a\b\t\n\v\f\r\x0e\x0f"

const (
	numbers = `\d{0,5}(;\d{0,5})*`
	// screenModes change how text is drawn: reverse video, origin, wrapping, the cursor,
	// the alternate screen, side margins, synchronised updates and the width of emoji.
	screenModes = `(5|6|7|12|25|45|47|69|1047|1048|1049|2026|2027)`
	// inputModes change what the terminal sends: for cursor keys, the keypad, the mouse,
	// focus, a paste, a new colour scheme, a new size and the Escape key.
	inputModes = `(1|66|1000|1002|1003|1004|1006|1007|2004|2031|2048|7727)`
)

// draws matches the sequences that change only what the terminal shows.
var draws = anyOf(
	`\[\d{0,5}([;:]\d{0,5})*m`,                 // Colours and styles.
	`\[`+numbers+"[@A-MPSTXZ`abdefgrsu]",       // Moving, erasing, inserting, scrolling and margins.
	`\[`+numbers+`\$x`,                         // Filling a rectangle.
	`\[(4|\?`+screenModes+`)[hl]`,              // 4 is insertion.
	`\[\d? q`, `[78DEHMc]`, `\[!p`, `[()][0B]`, // The cursor's shape, saving it, tab stops, resets and line drawing.
	`\][012];\PC{0,256}\x1b\\`, `\[2[23](;\d){0,2}t`, // Setting, saving and restoring the title.
	// A link of another scheme could start a program of the user's.
	`\]8;(id=[\w.-]*)?;(https?://[!-~]+)?\x1b\\`,
)

// asks matches the questions that full-screen programs need answered. An answer holds numbers or the terminal's
// name, never text that the sandbox chose: that is why colours can be asked for and cannot be set.
var asks = anyOf(
	`\[>?0?c`, `\[>0?q`, // The terminal's kind and version.
	`\[(5|\??6|\?996)n`, // Its status, the cursor's place, and light or dark.
	`\[1[468]t`,         // Sizes.
	`\[\?u`, `\[\?(`+screenModes+`|`+inputModes+`)\$p`,
	`\]1[01];\?\x1b\\`, // The default colours.
)

// settings are what a session undoes if the sandbox does not. A sequence that matches set
// is passed, and its undo is then due; ${1} stands for the first group.
var settings = []struct {
	set  *regexp.Regexp
	undo string
}{
	{anyOf(`\[\?` + inputModes + `[hl]`), "\x1b[?${1}l"},
	{anyOf(`\[\?(47|1047|1049)[hl]`), "\x1b[?${1}l"},
	{anyOf(`\[\?25[hl]`), "\x1b[?25h"},
	{anyOf(`[=>]`), "\x1b>"},                        // The keypad.
	{anyOf(`\[>4(;[0-2]?)?m`, `\[>4n`), "\x1b[>4m"}, // Keys with modifiers, as xterm sends them.
	{anyOf(`\[[<=>]` + numbers + `u`), popKeyboard}, // The same, as kitty does.
}

// popKeyboard empties the stack of keyboard settings. Each of a terminal's two screens has its own.
const popKeyboard = "\x1b[<999u"

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`^\x1b(?:` + strings.Join(patterns, "|") + `)$`)
}
