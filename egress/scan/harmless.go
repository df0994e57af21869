package scan

import (
	"bytes"
	"regexp"
)

// Example reports whether value, which has the form of a credential, is a
// placeholder or an example from a vendor's documentation.
func Example(value []byte) bool {
	const shortestRun = 5
	folded := bytes.ToLower(value)
	var seen [256]bool
	distinct, inRuns, run := 0, 0, 0
	for i, b := range folded {
		if !seen[b] {
			seen[b], distinct = true, distinct+1
		}
		// A run repeats a character or counts up. An account's number may be one, but not half of a key.
		if run++; i == 0 || b != folded[i-1] && b != folded[i-1]+1 {
			run = 1
		}
		if run == shortestRun {
			inRuns += shortestRun
		} else if run > shortestRun {
			inRuns++
		}
	}
	if distinct < min(len(value)/3, 8) || 2*inRuns >= len(folded) {
		return true
	}
	for _, word := range [...]string{
		"example", "placeholder", "redacted", "changeme", "xxxxxxx", "your_", "your-", "yourkey", "yourtoken",
		"dagmwka4jsxz",   // From the key that Google's guide to API keys shows.
		"verylongsecret", // From the comments in AWS's libraries.
	} {
		if bytes.Contains(folded, []byte(word)) {
			return true
		}
	}
	return false
}

// inBlob reports whether data[start:end] lies within a long stretch of random
// base64, where a prefix of four or five characters turns up by chance.
func inBlob(data []byte, start, end int) bool {
	const reach, enough = 256, 128
	var capitals, small, numbers, signs int
	tally := func(b byte) bool {
		switch {
		case isCapital(b):
			capitals++
		case isSmall(b):
			small++
		case isDigit(b):
			numbers++
		case b == '+' || b == '/' || b == '-' || b == '_':
			signs++
		default:
			return false
		}
		return true
	}
	// A key on a line of its own is not part of the lines around it.
	left, right := start, end
	for left > max(start-reach, 0) && (tally(data[left-1]) || left < start && inWrap(data, left-1)) {
		left--
	}
	for right < min(end+reach, len(data)) && (tally(data[right]) || right > end && inWrap(data, right)) {
		right++
	}
	total := capitals + small + numbers + signs
	return total >= enough && capitals > total/5 && small > total/5 && numbers > 0 && signs > 0 && signs < total/8
}

// harmlessGitHub also knows the tokens in GitHub's documentation, which are all hex digits.
func harmlessGitHub(data []byte, start, end int) bool {
	return len(bytes.Trim(data[start+len("ghp_"):end], hexDigits)) == 0 || inBlob(data, start, end)
}

var (
	awsScope  = regexp.MustCompile(`^(/|\\+/|%(25)*2[Ff])[0-9]{8}(/|\\+/|%)`)
	awsSigner = regexp.MustCompile(`(AWSAccessKeyId(=|%3[Dd])|AWS )$`)
)

// signsRequest reports whether an AWS key ID only names the signer of a URL or request.
func signsRequest(data []byte, start, end int) bool {
	before, after := data[max(start-20, 0):start], data[end:min(end+40, len(data))]
	if awsScope.Match(after) {
		return true
	}
	signer := string(awsSigner.Find(before))
	return signer != "" && (signer != "AWS " || bytes.HasPrefix(after, []byte(":")))
}

// isWord reports whether data[start:end] is a name in lower case or in camel
// case. Of random letters about half are capitals, often side by side.
func isWord(data []byte, start, end int) bool {
	value, capitals, camel := data[start:end], 0, true
	for at, b := range value {
		if isCapital(b) {
			capitals++
			camel = camel && (at == 0 || !isCapital(value[at-1]))
		}
	}
	return capitals <= len(value)/16 && len(value) > 30 || capitals == 0 ||
		camel && capitals < len(value)/5 && !bytes.ContainsAny(value, digits) || inBlob(data, start, end)
}

// isWordOrLonger is for a value that has no prefix, and so is known only by its length.
func isWordOrLonger(data []byte, start, end int) bool {
	return glued(data[end:min(end+2, len(data))], letters) || isWord(data, start, end)
}

func harmlessAWS(data []byte, start, end int) bool {
	return signsRequest(data, start, end) || inBlob(data, start, end)
}

// emulatorKey starts the one key of Azure's storage emulator, which Microsoft publishes.
const emulatorKey = "Eby8vdM02xNOcqFl"

func isEmulatorKey(data []byte, start, _ int) bool {
	return bytes.HasPrefix(data[start:], []byte(emulatorKey))
}

// meantToBeShown matches Stripe's test and publishable keys, the tokens in GitHub's documentation, the key of Azure's emulator,
// the key that Django makes for development, a password's hash, and what is encrypted so that it can be committed.
var meantToBeShown = regexp.MustCompile(`^([sr]k_test_|pk_(test|live)_|gh[a-z]_[0-9a-fA-F]+$|` + emulatorKey + `|django-insecure-|` +
	`\$\w{1,14}\$|(pbkdf2|scrypt|argon2|bcrypt|sha1|md5)[\w:]{0,20}(\$|$)|ENC\(|encrypted:|vault:v[0-9]+:)`)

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
