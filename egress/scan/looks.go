package scan

import (
	"bytes"
	"math"
	"regexp"
	"strings"
)

// followers gives, for a to z, the letters that commonly come next. These 230
// of the 676 pairs make up 95% of those in the words of Go's standard library.
var followers = [...]string{
	"bcdfgiklmnprstuvy", "aeilouy", "acehiklortu", "adeilorsu", "acdefglmnpqrstvx", "aefilortu", "ehinors", "aeiot",
	"acdefglmnoprstvxz", "", "aei", "adeilostuy", "aeiopu", "acdefgiklnostuv", "cdgilmnoprstuvw", "aeiloprstuy", "u",
	"acdefgikmnorstuvy", "acehilopstuy", "acehiloprstuy", "acefilmnprst", "aei", "aehior", "pt", "lprst", "e",
}

func isCapital(b byte) bool { return b-'A' <= 'Z'-'A' }
func isSmall(b byte) bool   { return b-'a' <= 'z'-'a' }
func isDigit(b byte) bool   { return b-'0' <= 9 }
func isLetter(b byte) bool  { return isSmall(b | 0x20) }

// pairAt judges s[i] and the character before it. They are no pair where a word starts or ends.
func pairAt[Text string | []byte](s Text, i int) (isPair, common bool) {
	a, b := s[i-1], s[i]
	startsWord := isSmall(a) && isCapital(b) && i+1 < len(s) && isSmall(s[i+1])
	isPair = (isLetter(a) || isDigit(a)) && (isLetter(b) || isDigit(b)) && !startsWord
	return isPair, isPair && isLetter(a) && isLetter(b) && (!isSmall(a) || isSmall(b)) && strings.IndexByte(followers[a|0x20-'a'], b|0x20) >= 0
}

// IsLanguage reports whether far more neighbouring characters of s could be
// part of a word than in random letters, where a third of them could.
func IsLanguage(s string) bool {
	var pairs, inWords float64
	for i := 1; i < len(s); i++ {
		if isPair, common := pairAt(s, i); common {
			pairs, inWords = pairs+1, inWords+1
		} else if isPair {
			pairs++
		}
	}
	const chance, deviations, plenty = 230.0 / 676, 3.3, 0.75
	return inWords >= min(chance*pairs+deviations*math.Sqrt(pairs*chance*(1-chance)), plenty*pairs)
}

// looksRandom wants more than that value is no language: it needs a stretch in which nearly no pair could be part
// of a word. Names with abbreviations and numbers have none. Two digits count half, and a number alone is no secret.
func looksRandom(value []byte) bool {
	// Each is about twice the logarithm of how much likelier such a pair is in a key than in a name.
	const mixed, odd, twoDigits, between, inWord, enough = 5, 4, 2, -1, -3, 22
	score := 0
	for i := 1; i < len(value) && score < enough; i++ {
		switch isPair, common := pairAt(value, i); {
		case common:
			score += inWord
		case !isPair:
			score += between
		case isDigit(value[i]) != isDigit(value[i-1]):
			score += mixed
		case isDigit(value[i]):
			score += twoDigits
		default:
			score += odd
		}
		score = max(score, 0)
	}
	return score >= enough && bytes.ContainsAny(value, upper+lower)
}

var (
	// template matches a place where a program or a reader fills the value in.
	template = regexp.MustCompile(`\$\{|\$\(|\{\{|#\{|^\$[A-Za-z_]+[0-9]?$|^%[\w()]+%?$|^[<\[{].*[>\]}]$|\*{3}|\.{3}`)
	stock    = regexp.MustCompile(`(?i)pass(word|wd|w0rd)?|pwd|secret|some|test|dummy|fake|admin|guest|root|postgres|user|foo|bar`)
	// plainWords matches what people type in examples, as opposed to what a password policy demands.
	plainWords = regexp.MustCompile(`^([a-z]+([^A-Za-z0-9]+[a-z]+)*[^A-Za-z0-9]*[0-9]{0,4}|[A-Z_]+|[A-Za-z]+)$`)
)

// WeakPassword reports whether a password is a template, a sample, or too plain to guard anything.
func WeakPassword(password string) bool {
	const shortest, shortestRest = 8, 6
	return len(password) < shortest || template.MatchString(password) || Example([]byte(password)) ||
		len(stock.ReplaceAllString(password, "")) < shortestRest ||
		plainWords.MatchString(password) && (len(password) < 12 && strings.ToLower(password) == password || IsLanguage(password))
}
