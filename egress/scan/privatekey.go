package scan

import (
	"bytes"
	"regexp"
	"strings"
)

const privateKeyRule = "private-key"

const (
	// longestArmor is room for an OpenPGP key with several subkeys.
	longestArmor = 32 << 10
	// shortestArmor is the base64 of an Ed25519 key in PKCS #8.
	shortestArmor = 64
	// longestGap is the most punctuation and indentation between two lines of a key.
	longestGap = 80
)

var (
	// A form writes spaces as "+".
	armorStart = mustShape(`----[- ]BEGIN[ +](?:[A-Z0-9]+[ +]){0,3}PRIVATE[ +]KEY(?:[ +]BLOCK)?[- ]----`)
	// linePrefix is what cat -n, grep and an agent's tools for reading files put before a line.
	linePrefix = regexp.MustCompile(`^(?:[\w/.-]*[._][\w/.-]*?(?::|-[0-9]+-)|[0-9]+(?:\t|\\+t|→|[:|-]| \||  ))`)
	armorField = regexp.MustCompile(`^(?:Proc-Type|DEK-Info|Version|Comment|Subject|Charset|Hash):[^\n\\]{0,200}`)
)

// readPrivateKey reads an armored key, also when its lines are indented, numbered,
// commented out, or quoted in source code. The value is its base64 alone, which is the same
// in all those forms. The last line may be missing: half a key is worth refusing.
func readPrivateKey(data []byte) (value []byte, length int) {
	data = data[:min(len(data), longestArmor)]
	_, at := new(trial).run(armorStart, data[:min(len(data), 80)], 0)
	if at < 0 {
		return nil, 0
	}
	for {
		line := at + armorGap(data[at:])
		if len(value) == 0 && line < len(data) && isCapital(data[line]) {
			if field := armorField.Find(data[line:min(line+220, len(data))]); field != nil {
				at = line + len(field)
				continue
			}
		}
		end := line
		for end < len(data) && isArmor(data[end]) {
			end++
		}
		// Only the last line is short, and words are not a key.
		const shortestLine = 16
		if end-line < shortestLine {
			if next := end + armorGap(data[end:]); len(value) > 0 && endsArmor(data[next:]) {
				value, at = append(value, data[line:end]...), end
			}
			break
		}
		value, at = append(value, data[line:end]...), end
	}
	if len(value) < shortestArmor || !bytes.ContainsAny(value, digits) || !bytes.ContainsAny(value, lower) {
		return nil, at
	}
	return value, at
}

func isArmor(b byte) bool {
	return isLetter(b) || isDigit(b) || b == '/' || b == '+' || b == '='
}

// endsArmor reports whether data starts with the closing line, or with OpenPGP's checksum.
func endsArmor(data []byte) bool {
	return bytes.HasPrefix(data, []byte("----")) || bytes.HasPrefix(data, []byte("="))
}

// armorGap returns the length of what separates two lines of a key.
func armorGap(data []byte) int {
	at := 0
	for at < min(len(data), longestGap) {
		rest := data[at:]
		switch {
		case len(rest) > 1 && rest[0] == '\\' && strings.IndexByte("nrt", rest[1]) >= 0:
			at += 2
		case len(rest) > 1 && rest[0] == '+' && !isArmor(rest[1]):
			at++
		case len(rest) > 2 && rest[0] == '/' && rest[1] == '/' && !isArmor(rest[2]):
			at += 2
		case len(rest) > 1 && rest[0] == '-' && isArmor(rest[1]):
			at++ // A line that a diff removes.
		case strings.IndexByte(" \t\r\n\\\"'`,#*>", rest[0]) >= 0:
			at++
		default:
			// A line's number or a file's name comes first, and the expression is slow.
			head := rest[:min(len(rest), longestGap)]
			if !bytes.ContainsAny(head[:1], digits) && !bytes.ContainsAny(head, "._") {
				return at
			}
			prefix := linePrefix.Find(head)
			if prefix == nil {
				return at
			}
			at += len(prefix)
		}
	}
	return at
}

var puttyKey = regexp.MustCompile(`^Private-Lines: [0-9]+\s+((?:[A-Za-z0-9+/=]+\s+)+)Private-MAC`)

// readPuTTYKey reads the private half of a .ppk file.
func readPuTTYKey(data []byte) (value []byte, length int) {
	found := puttyKey.FindSubmatch(data[:min(len(data), longestArmor)])
	if found == nil || len(found[1]) < 2*shortestKey {
		return nil, 0
	}
	return bytes.Join(bytes.Fields(found[1]), nil), len(found[0])
}
