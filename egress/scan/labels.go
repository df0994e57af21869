package scan

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// judgingCost is the work of looking at a value and at its surroundings.
const judgingCost = 256

// labelRules find secrets of any vendor, by what stands before them.
func labelRules() []rule {
	const value = `[A-Za-z0-9_+/=.~:-]`
	return []rule{
		{
			name:    "labelled-secret",
			anchors: strings.Fields("KEY Key key TOKEN Token token SECRET Secret secret PASS Password password _PAT"),
			tail:    `(?:WORD|WD|_[A-Z0-9]{1,12})?` + assign + `(` + value + `{11,}[A-Za-z0-9_+/=~-])`,
			harmless: func(data []byte, start, end int) bool {
				return !looksRandom(data[start:end]) || !namesSecret(data, start) || namesNoSecret(data, start) || !isSecret(data, start, end)
			},
		},
		{ // Only in quotes, as in a command. The request's own header is meant for its host.
			name:    "command-credential",
			anchors: []string{`"Authorization:`, `'Authorization:`},
			tail:    ` {0,5}(?:Basic |Bearer |Token |token |SSWS )?([A-Za-z0-9_+/=.~@-]{12,})`,
			harmless: func(data []byte, start, end int) bool {
				return !isSecret(data, start, end) || isWeakLogin(data[start:end])
			},
		},
		{
			name:    "command-password",
			anchors: []string{" -u", " --user"},
			tail:    `[= ]? {0,4}["']?[A-Za-z0-9_.@$-]{0,64}:([A-Za-z0-9_.%+~!$&*@^#?=-]{8,256})`,
			harmless: func(data []byte, start, end int) bool {
				return WeakPassword(string(data[start:end])) || !isSecret(data, start, end)
			},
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

var (
	// practiceHost is one that no stranger can reach.
	practiceHost = regexp.MustCompile(`^@([\w-]+|127\.0\.0\.1|([\w.-]+\.)?(example(\.\w+)?|test|local|invalid))([^\w.-]|$)`)
	// A name that ends in "key" or "token" is often that of a cache's entry or of the next page, and many a "secret" is a cipher's test vector.
	// In capitals it is a variable of the environment.
	secretName = regexp.MustCompile(`[A-Z0-9]_(KEY|TOKEN|SECRET|PASS(WORD|WD)?|PAT)(_(BASE|PROD[A-Z]*|LIVE|STAGING|DEV|[0-9]+))?$|^TOKEN$|` +
		`(?i:(api|app|access|auth|secret|license)[_-]?key|(api|auth|access|refresh|bot|private)[_-]?token|` +
		`(^|[.]|api|app|auth|client|consumer|jwt|key|session|signing|token|webhook)[_-]?secret|password)$`)
	// headerName is in the form that the egress gives a request's headers. Those carry the keys that an allowed host is meant to get.
	headerName = regexp.MustCompile(`-[A-Z][a-z]+$`)
	// publicName matches a name between spaces.
	publicName = mustShape(`.*?(?i:[^a-z](?:ids?|sha|h1|rev|pub|gpg|site|url|uri|file|path|name)[^a-z]|[a-z](?-i:I[dD]s?) |` +
		`publi|cache|fingerprint|hash|checksum|digest|commit|version|example|sample|dummy|fake|mock)`)
)

// labelOf returns the name that is given the value at data[start], where that name starts, and what joins the two.
func labelOf(data []byte, start int) (name []byte, at int, joint []byte) {
	const longest = 96
	before := data[max(start-longest, 0):start]
	named := bytes.TrimRight(before, " \t\r\n\"'`=:>,|?")
	rest := bytes.TrimRightFunc(named, func(c rune) bool {
		return c < utf8.RuneSelf && (isLetter(byte(c)) || isDigit(byte(c)) || c == '_' || c == '.' || c == '-')
	})
	return named[len(rest):], start - len(before) + len(rest), before[len(named):]
}

// isWeakLogin reports whether value is a name and a sample password in base64.
func isWeakLogin(value []byte) bool {
	login, err := base64.StdEncoding.DecodeString(string(value))
	_, password, found := strings.Cut(string(login), ":")
	return err == nil && found && utf8.Valid(login) && WeakPassword(password)
}

// namesSecret passes over a token in a query, since servers put those in the links that they give out.
func namesSecret(data []byte, start int) bool {
	name, at, joint := labelOf(data, start)
	inQuery := at > 0 && (data[at-1] == '?' || data[at-1] == '&') && bytes.HasSuffix(name, []byte("oken"))
	inProse := !bytes.ContainsAny(joint, "=:>") && bytes.ContainsAny(name, lower)
	isHeader := headerName.Match(name) && (at == 0 || data[at-1] != '"' && data[at-1] != '\'')
	return !inQuery && !inProse && !isHeader && secretName.Match(name)
}

func namesNoSecret(data []byte, start int) bool {
	name, _, _ := labelOf(data, start)
	return publicName(&trial{text: slices.Concat([]byte(" "), name, []byte(" "))}, 0) >= 0
}

// meantToBeShown matches Stripe's test and publishable keys, the tokens in GitHub's documentation, the key of Azure's emulator, and the name of Django's hashes.
var meantToBeShown = regexp.MustCompile(`^(pbkdf2_sha[0-9]+$|[sr]k_test_|pk_(test|live)_|gh[a-z]_[0-9a-fA-F]+$|` + emulatorKey + `)`)

// isSecret judges a value for which cage has no rule of its own.
func isSecret(data []byte, start, end int) bool {
	value := data[start:end]
	return looksRandom(value) && !Example(value) && !meantToBeShown.Match(value) && !inBlob(data, start, end) && !inHash(data, start, end)
}

// inHash reports whether data[start:end] is the lesser part of some base64 that is too short for inBlob, as a lockfile's checksums are.
func inHash(data []byte, start, end int) bool {
	const reach, base64 = 96, letters + "+/"
	before, after := data[max(start-reach, 0):start], data[end:min(end+reach, len(data))]
	before, after = before[len(bytes.TrimRight(before, base64)):], after[:len(after)-len(bytes.TrimLeft(after, base64))]
	return len(bytes.Trim(data[start:end], base64)) == 0 && (looksRandom(before) || looksRandom(after))
}
