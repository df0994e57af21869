package push

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"cage.dev/cage/dispatcher/internal/gate"
)

// shortestLine is the least that a line of a secret must have, unless it is the last, to show that a file has the secret.
const shortestLine = 16

// linesOf returns the parts of a secret that stay as they are when it is indented, quoted or commented out, or nil if they would prove nothing.
func linesOf(f gate.Finding) (lines []string) {
	for line := range strings.Lines(strings.ReplaceAll(string(f.Text), `\n`, "\n")) {
		if line = strings.Trim(line, " \t\r\n\"'`,+#/*"); line == "" {
			continue
		}
		if len(lines) > 0 && len(lines[len(lines)-1]) < shortestLine {
			return nil
		}
		lines = append(lines, line)
	}
	return lines
}

// sought is a secret to look for.
type sought struct {
	fingerprint string
	lines       []string
}

// dropCopies takes out of flagged the secrets that any file of upstream's has or had, under whatever name.
func (p *upstreamFindings) dropCopies(ctx context.Context, flagged []suspect) ([]suspect, error) {
	// A secret is filed under the end of its longest line, where no vendor's prefix is.
	byEnd := map[uint64][]sought{}
	var filed [1 << 16]bool
	slot := func(end uint64) uint64 { return end * 0x9e3779b97f4a7c15 >> 48 }
	for _, s := range flagged {
		for _, f := range s.findings {
			lines := linesOf(f)
			if longest := slices.MaxFunc(append(lines, ""), func(a, b string) int { return len(a) - len(b) }); len(longest) >= 8 {
				end := binary.LittleEndian.Uint64([]byte(longest[len(longest)-8:]))
				byEnd[end], filed[slot(end)] = append(byEnd[end], sought{f.Fingerprint, lines}), true
			}
		}
	}
	if len(byEnd) == 0 {
		return flagged, nil
	}
	err := p.quarantine.Files(ctx, p.attempt.known(), func(content []byte) bool {
		tried := map[uint64]bool{}
		for at := 0; at+8 <= len(content); at++ {
			end := binary.LittleEndian.Uint64(content[at:])
			if !filed[slot(end)] || byEnd[end] == nil || tried[end] {
				continue
			}
			tried[end], byEnd[end] = true, slices.DeleteFunc(byEnd[end], func(s sought) bool {
				has := !slices.ContainsFunc(s.lines, func(line string) bool { return !bytes.Contains(content, []byte(line)) })
				p.known[s.fingerprint] = p.known[s.fingerprint] || has
				return has
			})
			if len(byEnd[end]) == 0 {
				delete(byEnd, end)
			}
		}
		return len(byEnd) > 0
	})
	for i := range flagged {
		flagged[i].findings = slices.DeleteFunc(flagged[i].findings, func(f gate.Finding) bool { return !p.isNew(f) })
	}
	return slices.DeleteFunc(flagged, suspect.clean), err
}
