// Package noise tells credentials from the things that look like them to a
// detector which goes by a nearby keyword and a length: names,
// checksums and spent tokens.
package noise

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/egress/scan"
)

var (
	urlStart = regexp.MustCompile(`^[a-z]+://[^/]*`)
	alnumRun = regexp.MustCompile(`[A-Za-z0-9]{16,}`)
	// packageName is too short for its letters to tell.
	packageName = regexp.MustCompile(`^-?[a-z]+(-[a-z]+)+-?$|^-[a-z]+-$`)
	// digestLabel matches the text before a commit ID, a checksum or a shared document's ID, as in go.sum, lock files and links.
	digestLabel = regexp.MustCompile(`(?i)(\b(h1:|sha(1|256|384|512)[-:=])[A-Za-z0-9+/]*|/(commits?|blob|tree|compare|archive|raw|s|tar\.gz)/([0-9a-f]+\.{2,3})?|` +
		`\w/[\w.-]+@|\.(git|tgz)#|\b(checksum|digest|shasum|sha|sha1|sha256|commit|rev|revision|reference)["']?\s*[:= ]\s*["']?)$`)
)

// Token reports whether a value that should be random, and was found in text, is not a credential.
func Token(value string, text []byte) bool {
	if isDigest(value, text) {
		return true
	}
	value = urlStart.ReplaceAllString(value, "") // A webhook's host says nothing about its secret.
	if scan.Example([]byte(value)) || packageName.MatchString(value) || strings.Contains(value, "${") || strings.Contains(value, "{{") {
		return true
	}
	return scan.IsLanguage(value) && !slices.ContainsFunc(alnumRun.FindAllString(value, -1), func(run string) bool { return !scan.IsLanguage(run) })
}

// isDigest reports whether value stands in text, and each time as a commit ID or a checksum.
func isDigest(value string, text []byte) bool {
	const reach = 120
	found := false
	for from := 0; value != ""; found = true {
		gap := bytes.Index(text[from:], []byte(value))
		if gap < 0 {
			break
		}
		at := from + gap
		if !digestLabel.Match(text[max(at-reach, 0):at]) {
			return false
		}
		from = at + len(value)
	}
	return found
}

// JWT reports whether a JSON Web Token has expired, or says nothing about whom it is for.
func JWT(token string, now time.Time) bool {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return false
	}
	var claims map[string]json.RawMessage
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return false
	}
	var expiry float64
	if json.Unmarshal(claims["exp"], &expiry) == nil && expiry > 0 {
		return expiry < float64(now.Unix())
	}
	for name := range claims {
		if identity.MatchString(name) {
			return false
		}
	}
	return true
}

var identity = regexp.MustCompile(`(?i)^(iss|sub|aud|jti)$|id$|user|mail|role|scope|key|account|access`)
