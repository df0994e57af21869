package scan

import (
	"bytes"
	"fmt"
	"regexp"
	"unicode/utf8"
)

// These tell from a value's name whether it is a secret.
var (
	// A name that ends in "key" or "token" is often that of a cache's entry or of the next page, and many a "secret" is a cipher's test vector.
	// In capitals it is a variable of the environment.
	secretName = regexp.MustCompile(`[A-Z0-9]_(KEY|TOKEN|SECRET|PASS(WORD|WD)?|PAT)(_(BASE|PROD[A-Z]*|LIVE|STAGING|DEV|[0-9]+))?$|^TOKEN$|` +
		`(?i:(api|app|access|auth|secret|license)[_-]?key|(api|auth|access|refresh|bot|private)[_-]?token|` +
		`(^|[.]|api|app|auth|client|consumer|jwt|key|session|signing|token|webhook)[_-]?secret|password)$`)
	// vendorsName matches what wordsOf gives for one such as acmeKey, unless notVendors does: the words of ciphers, tests, stores and protocols.
	vendorsName = regexp.MustCompile(`^ [a-z]{3,} (key|token|secret) $`)
	notVendors  = regexp.MustCompile(`^ (priv(ate)?|shared|session|master|root|sign(er|ing)|verifier|wrapped|derived|raw|hex|aes|rsa|hmac|mac|` +
		`test|expected|want|(in)?valid|bad|wrong|expired|old|new|other|first|last|next|page|start|end|` +
		`primary|row|object|partition|sort|storage|idempotency|continuation|cursor|resume|sync|csrf|xsrf|identity) `)
	// headerName is in the form that the egress gives a request's headers. Those carry the keys that an allowed host is meant to get.
	headerName = regexp.MustCompile(`-[A-Z][a-z]+$`)
	// publicName matches what wordsOf gives. Most words count only at the end: a cache has a password, and a URL a secret that signs it.
	publicName = regexp.MustCompile(` (pub |publi[cs]|(example|sample|dummy|fake|mock) |(gpg|site|cache)( .*)? ?key $|` +
		`(id|sha|h|rev|url|uri|file|path|name|fingerprint|hash|checksum|digest|commit|version)(e?s)? ?(key )?$)`)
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

// namesSecret passes over a token in a query, since servers put those in the links that they give out.
func namesSecret(data []byte, start int) bool {
	name, at, joint := labelOf(data, start)
	inQuery := at > 0 && (data[at-1] == '?' || data[at-1] == '&') && bytes.HasSuffix(name, []byte("oken"))
	inProse := !bytes.ContainsAny(joint, "=:>") && bytes.ContainsAny(name, lower)
	bare := at == 0 || !isQuote(data[at-1])
	isHeader := bare && headerName.Match(name)
	return !inQuery && !inProse && !isHeader && (secretName.Match(name) || bare && namesSetting(name, joint))
}

// namesSetting takes a name that says little only where a program or a configuration gives it a literal, so not in JSON or a form.
func namesSetting(name, joint []byte) bool {
	literal := bytes.ContainsAny(joint, `"'`) || string(joint) == ": " && bytes.ContainsRune(name, '_')
	if !literal {
		return false
	}
	words := wordsOf(name)
	return vendorsName.Match(words) && !notVendors.Match(words)
}

func isQuote(b byte) bool { return b == '"' || b == '\'' }

func namesNoSecret(data []byte, start int) bool {
	name, _, _ := labelOf(data, start)
	return publicName.Match(wordsOf(name))
}

// wordsOf returns the words of a name in small letters, with a space before and after each.
func wordsOf(name []byte) []byte {
	var spaced []byte
	for i, b := range name {
		if !isLetter(b) || i > 0 && isCapital(b) && isSmall(name[i-1]) {
			spaced = append(spaced, ' ')
		}
		if isLetter(b) {
			spaced = append(spaced, b|0x20)
		}
	}
	return fmt.Appendf(nil, " %s ", bytes.Join(bytes.Fields(spaced), []byte(" ")))
}
