package scan

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"
)

// judgingCost is the work of looking at a value and at its surroundings.
const judgingCost = 256

// A generated password has these. Outside quotes, the separators may as well end a value.
const symbols, separators = "!#$*?^(", "&,|<>%@`"

// labelRules find secrets of any vendor, by what stands before them.
func labelRules() []rule {
	const value, restOfLabel = `[A-Za-z0-9_+/=.~:-]`, `(?:WORD|WD|_[A-Z0-9]{1,12})?` + assign
	return []rule{
		{
			name:    "labelled-secret",
			anchors: strings.Fields("KEY Key key TOKEN Token token SECRET Secret secret PASS Password password _PAT"),
			tail:    restOfLabel + `(` + value + `{11,}[A-Za-z0-9_+/=~-])`,
			harmless: func(data []byte, start, end int) bool {
				return !looksRandom(data[start:end]) || !isNamedSecret(data, start, end)
			},
		},
		{
			name:    "labelled-password",
			anchors: strings.Fields("_KEY _TOKEN SECRET PASS Password password"),
			tail:    restOfLabel + `([A-Za-z0-9_+/=.~:` + symbols + separators + `-]{12,128})`,
			harmless: func(data []byte, start, end int) bool {
				return !hasSymbols(data, start, end) || !isNamedSecret(data, start, end) || WeakPassword(string(data[start:end]))
			},
		},
		{ // Only in quotes, as in a command. The request's own header is meant for its host.
			name:    "command-credential",
			anchors: []string{`"Authorization:`, `'Authorization:`},
			tail:    ` {0,5}(?:[A-Za-z-]{3,12} )?([A-Za-z0-9_+/=.~@-]{12,})`,
			harmless: func(data []byte, start, end int) bool {
				return !isSecret(data, start, end) || isWeakLogin(data[start:end])
			},
		},
		{
			name:    "command-password",
			anchors: []string{" -u", " --user"},
			tail:    `[= ]? {0,4}["']?[A-Za-z0-9_.@$-]{0,64}["']?:["']?([A-Za-z0-9_.%+~!$&*@^#?=-]{8,256})`,
			harmless: func(data []byte, start, end int) bool {
				return WeakPassword(string(data[start:end])) || !isSecret(data, start, end)
			},
		},
		{ // Many an API takes its key as the user, with no password.
			name:     "command-user-key",
			anchors:  []string{" -u", " --user"},
			tail:     `[= ]? {0,4}["']?([A-Za-z0-9_.-]{16,256}):["' \n]`,
			harmless: func(data []byte, start, end int) bool { return !isSecret(data, start, end) },
		},
		{
			name:    "url-password",
			anchors: []string{"://"},
			tail:    `[A-Za-z0-9_.%+~-]{0,64}:([A-Za-z0-9_.%+~!$&*(,:=^#?-]{8,256})@[A-Za-z0-9]`,
			harmless: func(data []byte, start, end int) bool {
				password, err := url.PathUnescape(string(data[start:end]))
				if err != nil {
					password = string(data[start:end])
				}
				return WeakPassword(password) || !looksRandom([]byte(password)) && practiceHost.Match(data[end:min(end+64, len(data))])
			},
		},
	}
}

// practiceHost is one that no stranger can reach.
var practiceHost = regexp.MustCompile(`^@([\w-]+|127\.0\.0\.1|([\w.-]+\.)?(example(\.\w+)?|test|local|invalid))([^\w.-]|$)`)

func isNamedSecret(data []byte, start, end int) bool {
	return namesSecret(data, start) && !namesNoSecret(data, start) && isSecret(data, start, end)
}

// hasSymbols reports whether data[start:end] has symbols that are part of it, and not of the code or the command around it.
func hasSymbols(data []byte, start, end int) bool {
	const shortest = 12
	first := bytes.IndexAny(data[start:end], symbols+separators)
	if quoted := isQuote(data[start-1]); quoted || first < 0 {
		return first >= 0
	}
	name, _, joint := labelOf(data, start)
	isVariable := !bytes.ContainsAny(name, lower+".") && (string(joint) == "=" || string(joint) == ": ")
	return isVariable && (first < shortest || strings.IndexByte(symbols, data[start+first]) >= 0)
}

// isWeakLogin reports whether value is a name and a sample password in base64.
func isWeakLogin(value []byte) bool {
	login, err := base64.StdEncoding.DecodeString(string(value))
	_, password, found := strings.Cut(string(login), ":")
	return err == nil && found && utf8.Valid(login) && WeakPassword(password)
}
