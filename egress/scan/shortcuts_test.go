package scan

import (
	"bytes"
	"encoding/base64"
	hexadecimal "encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/scan/scantest"
)

// These tests hold each fast path to the plain way of doing the same.

// jumble joins count random choices.
func jumble(r *rand.Rand, count int, choices ...string) (text []byte) {
	for range count {
		text = append(text, choices[r.IntN(len(choices))]...)
	}
	return text
}

func TestTheIndexFindsEveryAnchor(t *testing.T) {
	s, r := newScanner(t, Options{Exact: []Exact{{"own", "aaaaaaaa"}}}), seeded(20)
	var anchors []*anchor
	for _, a := range slices.Concat(s.anchors().lists[:]...) {
		if !slices.Contains(anchors, a) { // One of two bytes is in many lists.
			anchors = append(anchors, a)
		}
	}
	pieces := []string{"a", "aaaa", " ", "\x00", "\xff"}
	for _, a := range anchors {
		pieces = append(pieces, a.text, a.text[1:], a.text[:len(a.text)-1], strings.ToUpper(a.text), string(noise(r, 1+r.IntN(9))))
	}
	for i := range 1000 {
		data := jumble(r, r.IntN(8)+i/900*30+i/980*200, pieces...)
		var got, want []string
		s.anchors().each(data, func(at int, a *anchor) { got = append(got, fmt.Sprint(at, a.text)) })
		for at := range data {
			for _, a := range anchors {
				if text := data[at:min(at+len(a.text), len(data))]; string(text) == a.text || a.anyCase && len(text) == len(a.text) && wordAt(text) == a.word {
					want = append(want, fmt.Sprint(at, a.text))
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, want %q", data, got, want)
		}
	}
}

// matchesAsRegexp damages a sample in many ways. Barriers and what is not ASCII are the two things in which shapes differ.
func matchesAsRegexp(t *testing.T, r *rand.Rand, s shape, expr *regexp.Regexp, group int, sample func() []byte) {
	matched := 0
	for range 100 {
		text := sample()
		for range r.IntN(4) { // Damage falls mostly on the start, where the choices are.
			at := r.IntN(1 + r.IntN(len(text)+1))
			text = slices.Replace(text, at, min(at+r.IntN(3), len(text)), jumble(r, r.IntN(4), "a", "7", "7-", "Z", "c.", ".", "-", "_", " ", "\t", "=", ">", ":", `"`)...)
		}
		text = append(text, jumble(r, r.IntN(40), "a", "7", "Z")...)
		want := []int{0, -1}
		if found := expr.FindSubmatchIndex(text); found != nil {
			want, matched = found[2*min(group, expr.NumSubexp()):][:2], matched+1
		}
		if from, to := new(trial).run(s, text, 0); from != want[0] || to != want[1] {
			t.Fatalf("%s on %q: got %d and %d, want %v", expr, text, from, to, want)
		}
	}
	if matched == 0 {
		t.Errorf("%s never matched", expr)
	}
}

func TestShapesMatchAsRegexpDoes(t *testing.T) {
	r := seeded(21)
	for _, rule := range slices.Concat(rules(), prefixRules(), labelRules()) {
		for _, tail := range []string{rule.tail, "(?U)" + rule.tail} {
			if rule.read == nil {
				matchesAsRegexp(t, r, mustShape(tail), regexp.MustCompile("^"+tail), 1, func() []byte { return []byte(scantest.Spell(r, mustParse(tail))) })
			}
		}
	}
	for _, rule := range ruleSet() {
		parts, group := rule.parts()
		if tree := (&syntax.Regexp{Op: syntax.OpConcat, Sub: parts}); !slices.Contains(unreachable, rule.ID) && !strings.ContainsAny(scantest.Spell(r, tree), ";{") {
			s := then(tree, group, func(_ *trial, at int) int { return at })
			matchesAsRegexp(t, r, s, regexp.MustCompile("^"+tree.String()), group, func() []byte { return []byte(scantest.Spell(r, tree)) })
		}
	}
}

func TestRadixesFindAndDecodeEveryLongRun(t *testing.T) {
	r := seeded(22)
	for _, tt := range []struct {
		codec  codec
		digit  string
		bits   int
		decode func(string) []byte
	}{
		{base64Codec(), `[A-Za-z0-9+/_-]`, 6, func(s string) []byte {
			whole := (len(s)*6/8*8 + 5) / 6 // A last digit by itself makes no byte.
			return must(base64.RawURLEncoding.DecodeString(strings.NewReplacer("+", "-", "/", "_").Replace(s[:whole])))
		}},
		{hexCodec(), `[0-9a-fA-F]`, 4, func(s string) []byte { return must(hexadecimal.DecodeString(s[:len(s)/2*2])) }},
	} {
		runs := regexp.MustCompile(tt.digit + `+(?:(?:\n[ \t]{0,39}|\r\n[ \t]{0,38})` + tt.digit + `+)*`)
		for range 3000 {
			data := jumble(r, r.IntN(30), "a", "0F3", "c0ffee12", "9d8e7f6a5b4c3", strings.Repeat("1aB4e7", 11), "\xb3", "Zz+", "/_", "\n", "\r\n", "\r", " ", "\t", "\n"+strings.Repeat(" ", 38), "(")
			shortest, from := MinExact+r.IntN(shortestKey-MinExact+1), 0
			for _, run := range runs.FindAllIndex(data, -1) {
				text := strings.Join(strings.Fields(string(data[run[0]:run[1]])), "")
				if len(text) < shortest*8/tt.bits {
					continue
				}
				start, end := tt.codec.next(data, from, shortest)
				if got, _ := tt.codec.decode(nil, data[start:end], end-start, true); start != run[0] || end != run[1] || !bytes.Equal(got, tt.decode(text)) {
					t.Fatalf("%q: got [%d %d] and %q, want %v", data, start, end, got, run)
				}
				from = end
			}
			if start, end := tt.codec.next(data, from, shortest); start != end {
				t.Fatalf("%q: [%d %d] is no long run", data, start, end)
			}
		}
	}
}

func TestEscapesDecodeAlikeInBulkAndOneByOne(t *testing.T) {
	r := seeded(23)
	for range 3000 {
		var src []byte
		for range r.IntN(4) { // Vectors take only short escapes.
			src = append(src, jumble(r, r.IntN(100), "a", "words ", `\n`, `\\`, `\"`, "\xdc")...)
			src = append(src, jumble(r, r.IntN(20), "a", "words ", `\`, `\n`, `\\`, `\q`, "\\\xee", `\x4`, `\u00e9`, `\ud83d`, `\ude00`, "%", "%2", "5", "+", "]", "$", "\xdc")...)
		}
		for i, c := range []codec{backslashCodec(), percentCodec(), formCodec()} {
			var want []byte
			for rest := src; len(rest) > 0; {
				var used int
				want, used = c.decode(want, rest, len(want)+utf8.UTFMax, true) // That is too little room for the bulk path.
				rest = rest[used:]
			}
			if got, used := c.decode(nil, src, len(src), true); !bytes.Equal(got, want) || used != len(src) {
				t.Fatalf("codec %d on %q: got %q, want %q", i, src, got, want)
			}
		}
	}
}

func TestSkimmingChangesNoFinding(t *testing.T) {
	r, imported := seeded(28), ruleSet()
	// Each byte of a secret's encoding is then either escaped or raw.
	some := func(format string) func([]byte) []byte {
		return func(data []byte) (out []byte) {
			for i, b := range data {
				if i == r.IntN(2) || b == format[0] || b == '\n' {
					out = fmt.Appendf(out, strings.ReplaceAll(format, "%", "%%")+"%02x", b)
				} else {
					out = append(out, b)
				}
			}
			return out
		}
	}
	for _, own := range []string{"", "8 bytes.", "ключ от квартиры"} {
		options := Options{Exact: []Exact{{"own", own}}}
		fast, plain, findings := newScanner(t, options), newScanner(t, options), 0
		plain.skims = false
		for range 1500 {
			keys := scantest.All(r)
			secret := []byte([]string{keys[r.IntN(len(keys))].Text, imported[r.IntN(len(imported))].sample(r), " -u:" + scantest.Fill(r, "<a8>"), own}[r.IntN(4)])
			if kind := r.IntN(6); kind < 3 {
				secret = compress([]string{"gzip", "deflate", "zstd"}[kind], append(secret, bytes.Repeat([]byte{0xe9}, 40)...))
				secret = []func([]byte) []byte{bytes.Clone, some("%"), some(`\x`)}[r.IntN(3)](secret)
			}
			around := func() []byte { return bytes.Repeat([]byte{0xe9}, r.IntN(2)*r.IntN(20)) }
			data := slices.Concat(jumble(r, r.IntN(4), "A", "z"), toBase64(slices.Concat(around(), secret, around())))
			data = slices.Insert(data, r.IntN(len(data)+1), jumble(r, r.IntN(2), "\n", "\r\n  ")...)
			want := plain.Bytes(data)
			if findings += len(want); !slices.Equal(fast.Bytes(data), want) {
				t.Fatalf("%q: got %v, want %v", data, fast.Bytes(data), want)
			}
		}
		if findings < 400 {
			t.Errorf("only %d findings were compared", findings)
		}
	}
	for _, f := range formats() {
		for before := range 3 {
			if data := toBase64(slices.Concat(bytes.Repeat([]byte{0xe9}, before), []byte(f.magic[:2]))); base64Codec().barren(data) {
				t.Errorf("%s has the start of %q, and is skipped", data, f.magic)
			}
		}
	}
	if !base64Codec().barren([]byte("http2invalidHTTP1LookingFrameHeader")) {
		t.Error("control: a name is not skipped")
	}
}

func TestNothingBuiltInHoldsABarrier(t *testing.T) {
	var holds func(*syntax.Regexp) bool
	holds = func(tree *syntax.Regexp) bool {
		leaf := len(tree.Sub) == 0 && tree.Op != syntax.OpEmptyMatch
		return leaf && regexp.MustCompile(tree.String()).MatchString(barriers) ||
			tree.Op == syntax.OpLiteral && hasBarrier(string(tree.Rune)) || slices.ContainsFunc(tree.Sub, holds)
	}
	expressions := []string{awsScope.String(), awsSigner.String(), puttyKey.String()}
	for _, r := range slices.Concat(rules(), prefixRules(), labelRules()) {
		expressions = append(expressions, r.expression())
	}
	for _, expression := range expressions {
		if holds(must(syntax.Parse(strings.Trim(expression, "^$"), syntax.Perl))) {
			t.Errorf("%s can match a barrier", expression)
		}
	}
	for _, f := range formats() {
		if hasBarrier(f.magic) {
			t.Errorf("the magic %q has a barrier", f.magic)
		}
	}
	if !holds(must(syntax.Parse(`a[!-~]+`, syntax.Perl))) {
		t.Error("control: a barrier in a class went unnoticed")
	}
}

// code returns one line with barriers and no escapes.
func code(r *rand.Rand, words int) []byte {
	return jumble(r, words, "func", " ", " ", "{", "}", "err", ";", "(a)", "[0]", "SomeRatherLongIdentifierName")
}

func TestTrimmingAndRememberingChangeNoFinding(t *testing.T) {
	r, own := seeded(24), "own key "+scantest.Fill(seeded(25), "<a12>")
	imported := ruleSet()
	// Escapes that are few and far between are the ones that trimming could part from a secret.
	sparse := func(name, format string) encoding {
		return encoding{name, false, false, func(data []byte) (out []byte) {
			for _, b := range data {
				if b == format[0] || b == '\n' || r.IntN(700) == 0 {
					out = fmt.Appendf(out, strings.ReplaceAll(format, "%", "%%")+"%02x", b)
				} else {
					out = append(out, b)
				}
			}
			return out
		}}
	}
	all := append(encodings(), slices.Repeat([]encoding{sparse("few %", "%"), sparse(`few \x`, `\x`)}, 8)...)
	commented := strings.Replace(scantest.New(r, "private-key"), "\n", "\n"+strings.Repeat("Comment: "+strings.Repeat("{a} ", 45)+"\n", 3), 1)
	for i, options := range []Options{
		{}, {Exact: []Exact{{"own", own}}}, {Exact: []Exact{{"own", own + strings.Repeat("{b}", 300)}}},
		{Secrets: policy.Secrets{Patterns: []policy.Pattern{{Name: "own", Regex: own + `(\{b\}){300}`}}}},
	} {
		fast, plain := newScanner(t, options), newScanner(t, options)
		plain.trims, plain.skims = false, false
		findings := 0
		for range []int{300, 100, 30, 30}[i] {
			keys := scantest.All(r)
			secret := []string{keys[r.IntN(len(keys))].Text, imported[r.IntN(len(imported))].sample(r), commented, own + strings.Repeat("{b}", 300)}[r.IntN(4)]
			encoded, names := stack(r, all, slices.Concat(code(r, r.IntN(150)), []byte(" "+secret+" "), code(r, r.IntN(150))), r.IntN(4))
			// The first section ends near or within the secret.
			data := slices.Concat(code(r, 3000)[:sectionSize-r.IntN(min(len(encoded), sectionSize)+1)], encoded, code(r, r.IntN(3000)))
			want, wantErr := plain.Stream(t.Context(), bytes.NewReader(data), Body{})
			findings += len(want)
			for _, body := range []Body{{}, {Resent: true}, {Resent: true}} {
				got, err := fast.Stream(t.Context(), bytes.NewReader(data), body)
				if diff := cmp.Diff(want, got); diff != "" || fmt.Sprint(err) != fmt.Sprint(wantErr) {
					t.Fatalf("options %d, %q, %+v: %v %s", i, names, body, err, diff)
				}
			}
		}
		if findings < 15 {
			t.Errorf("options %d: only %d findings were compared", i, findings)
		}
	}
}

func TestEachKeyIsFoundBetweenBarriersAtASectionsEnd(t *testing.T) {
	fast, plain, r := newScanner(t, Options{}), newScanner(t, Options{}), seeded(27)
	plain.trims = false
	for i, key := range scantest.All(r) {
		barrier, middle := string(barriers[i%len(barriers)]), len(key.Text)/2
		for _, escape := range []string{"%c", "%%%02x", `\u%04x`} {
			text := barrier + key.Text[:middle] + fmt.Sprintf(escape, key.Text[middle]) + key.Text[middle+1:] + barrier
			text = strings.ReplaceAll(text, "\n", fmt.Sprintf(escape, '\n'))
			for _, before := range []int{0, 1, middle, len(text) - 1, len(text)} {
				data := slices.Concat(code(r, 3000)[:sectionSize-before], []byte(text), code(r, 200))
				want := must(plain.Stream(t.Context(), bytes.NewReader(data), Body{}))
				for _, body := range []Body{{}, {Resent: true}, {Resent: true}} {
					if got := must(fast.Stream(t.Context(), bytes.NewReader(data), body)); len(got) == 0 || !slices.Equal(got, want) {
						t.Fatalf("%s with %q, %d before the end, %+v: got %v, want %v", key.Rule, escape, before, body, got, want)
					}
				}
			}
		}
	}
}

func TestAResentBodyIsSearchedWhereverItChanged(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(26)
	call := code(r, 250_000)[:windowStep+2*windowOverlap]
	for at := 0; at+sectionSize < len(call); at += 4 * sectionSize {
		copy(call[at:], " BZh ") // Any long signature has the letters that start bzip2.
	}
	scan := func(data []byte) []Finding {
		return must(s.Stream(t.Context(), bytes.NewReader(data), Body{Resent: true}))
	}
	if found := scan(call); len(found) > 0 || len(s.clean.hashes) < len(call)/sectionSize-1 {
		t.Fatalf("found %v, and remembered %d sections", found, len(s.clean.hashes))
	}
	for range 50 {
		changed, at := bytes.Clone(call), r.IntN(len(call)-100)
		copy(changed[at:], " "+scantest.New(r, "github-token")+" ")
		for range 2 {
			if found := scan(changed); len(found) != 1 || found[0].Start != at+1 {
				t.Fatalf("a key at %d gave %v", at+1, found)
			}
		}
	}
}

func TestARepeatIsFoundWhereverItStands(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(29)
	commented := strings.Replace(scantest.New(r, "private-key"), "\n", "\nComment: "+strings.Repeat("{a} ", 45)+"\n", 1)
	for _, secret := range []string{scantest.New(r, "github-token") + string(code(r, 40)), commented, string(compress("gzip", []byte(commented)))} {
		twice := eachByte("%%%02x")(eachByte(`\x%02x`)([]byte(secret)))
		if found := s.Bytes(bytes.Repeat(append(toBase64(twice), " (\n"...), 3)); len(found) != 3 {
			t.Errorf("%.20q, three times over, gave %v", secret, found)
		}
	}
}

func TestWhatIsStillCleanHasNoFinding(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(30)
	keys, clean := append(scantest.All(r), scantest.Key{Text: string(eachByte("%%%02x")(compress("gzip", []byte("{"+scantest.GitHubToken()))))}), 0
	for _, key := range keys {
		lead, text := code(r, r.IntN(3000)), must(json.Marshal(" "+key.Text+" "))
		document := slices.Concat([]byte(`"`), lead, text[1:])
		for _, known := range []int{0, len(lead), len(lead) + r.IntN(len(text)), len(document) - 4} {
			if s.StillClean(t.Context(), append(document[:known:known], '"'), 0, Body{}) {
				if clean++; s.StillClean(t.Context(), document, known, Body{}) {
					t.Errorf("%s passed, with %d of its bytes known", key.Rule, known-len(lead))
				}
			}
		}
	}
	for _, body := range []Body{{ContentEncoding: "br"}, {ContentEncoding: "other"}, {ContentType: "multipart/mixed; boundary=a"}} {
		if s.StillClean(t.Context(), []byte("{}"), 0, body) {
			t.Errorf("%+v passed unopened", body)
		}
	}
	own := newScanner(t, Options{Secrets: policy.Secrets{Patterns: []policy.Pattern{{Name: "own", Regex: `a\{b\}c`}}}})
	if document := []byte(`"a{b}c"`); own.StillClean(t.Context(), document, len(document)-2, Body{}) || clean < 2*len(keys) {
		t.Errorf("a pattern with a barrier passed, or only %d starts were clean", clean)
	}
}
