package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/scan/scantest"
)

func marker(rule, value string) string {
	return "[cage masked " + rule + " " + policy.Fingerprint(rule, []byte(value)) + "]"
}

func TestMaskJSONChangesOnlyTheSecret(t *testing.T) {
	key, secret := scantest.New(seeded(31), "github-token"), scantest.Fill(seeded(30), "<b40>")
	s := newScanner(t, Options{Secrets: policy.Secrets{Patterns: []policy.Pattern{{Name: "pin", Regex: `^4242[0-9]{4}$`}, {Name: "pass", Regex: `pass=\S+`}}}})
	fill := strings.NewReplacer("KEY", key, "ESCAPED", `\u0067`+key[1:], "BASE64", string(toBase64([]byte("..."+key+"....."))), "AWS", secret, "MASK", marker("github-token", key))
	for document, want := range map[string]string{
		`{ "z" : 1.50e3,"a":["\u00e9\ud83d\ude00\/ \nKEY\t\"", null, {}] }`: `{ "z" : 1.50e3,"a":["\u00e9\ud83d\ude00\/ \nMASK\t\"", null, {}] }`,
		`"KEY KEY"`:                         `"MASK MASK"`,
		`{"KEY":"","":"KEY"}`:               `{"MASK":"","":"MASK"}`,
		`["\\ESCAPED\\"]`:                   `["\\MASK\\"]`,
		`["BASE64"]`:                        `["Li4uMASKLi4u"]`,
		`{"aws_secret_access_key":"AWS"}`:   `{"aws_secret_access_key":"` + marker("aws-secret-access-key", secret) + `"}`,
		`{"n":42421234,"s":"42421234"}`:     `{"n":"` + marker("pattern.pin", "42421234") + `","s":"` + marker("pattern.pin", "42421234") + `"}`,
		`{"a":"pass=x\ny","b":"c"}`:         `{"a":"` + marker("pattern.pass", "pass=x") + `\ny","b":"c"}`,
		` {"url":"redis://localhost:6379"}`: ` {"url":"redis://localhost:6379"}`,
	} {
		got, _, err := s.MaskJSON(policy.Anthropic, []byte(fill.Replace(document)))
		if err != nil || string(got) != fill.Replace(want) {
			t.Errorf("%s:\n got %s, %v\nwant %s", document, got, err, fill.Replace(want))
		}
	}
	if _, _, err := s.MaskJSON(policy.Anthropic, []byte(`{"a":"`+key)); !errors.Is(err, ErrMalformed) || strings.Contains(err.Error(), key) {
		t.Errorf("half a document gave %v", err)
	}
}

func TestNoLineOfAPrivateKeyIsLeft(t *testing.T) {
	s, key := newScanner(t, Options{}), scantest.Fill(seeded(33), "<p1218>")
	for name, strs := range map[string][]string{
		"one string":    {key + key},
		"numbered":      {numbered(key, "%6d\t")},
		"a line each":   strings.SplitAfter(key, "\n"),
		"bare lines":    strings.Split(key, "\n"),
		"added by diff": strings.Split(strings.ReplaceAll(key, "\n", "\n+"), "\n"),
	} {
		masked := string(checkMask(t, s, must(json.Marshal(slices.Concat([]string{"before"}, strs, []string{"after"})))))
		for line := range strings.SplitSeq(key, "\n") {
			if len(line) > 0 && line[0] != '-' && strings.Contains(masked, line) {
				t.Fatalf("%s: a line is left in %s", name, masked)
			}
		}
		if !strings.HasPrefix(masked, `["before",`) || !strings.HasSuffix(masked, `,"after"]`) {
			t.Errorf("%s: got %s", name, masked)
		}
	}
}

func TestOpaqueFieldsAreKeptOnlyInTheirPlaces(t *testing.T) {
	r := seeded(31)
	held, key := scantest.Fill(r, "<a30>"), scantest.New(r, "github-token")
	s, ciphertext := newScanner(t, Options{Exact: []Exact{{"own", held}}}), scantest.Fill(r, "<a200>")
	for _, tt := range []struct {
		provider policy.Provider
		document string
		opaque   bool
	}{
		{policy.Anthropic, `{"messages":[{"content":[{"type":"thinking","signature":"V"}]}]}`, true},
		{policy.Anthropic, `{"messages":[{"content":[{"data":"V","type":"redacted_thinking"}]}]}`, true},
		{policy.Anthropic, `{"messages":[{"content":[{"content":[{"type":"web_search_result","encrypted_content":"V"}]}]}]}`, true},
		{policy.OpenAI, `{"input":[{"type":"reasoning","encrypted_content":"V"}]}`, true},
		{policy.Gemini, `{"contents":[{"parts":[{"thoughtSignature":"V"}]}]}`, true},
		{policy.Anthropic, `{"signature":"V","type":"thinking"}`, false},
		{policy.Anthropic, `{"messages":[{"content":[{"type":"text","signature":"V"}]}]}`, false},
		{policy.Anthropic, `{"messages":[{"content":[{"type":"thinking","signature":["V"]}]}]}`, false},
		{policy.Anthropic, `{"messages":[{"content":[{"input":{"type":"thinking","signature":"V"}}]}]}`, false},
		{policy.Anthropic, `{"messages[] content[] signature":"V","type":"thinking"}`, false},
		{policy.Anthropic, `{"messages":{"":{"content":{"":{"type":"thinking","signature":"V"}}}}}`, false},
		{policy.Anthropic, `{"input":[{"type":"reasoning","encrypted_content":"V"}]}`, false},
		{policy.Gemini, `{"contents":[{"parts":[{"functionCall":{"args":{"thoughtSignature":"V"}}}]}]}`, false},
	} {
		for value, kept := range map[string]bool{ciphertext + key: tt.opaque, key: false, ciphertext + " " + key: false, ciphertext + held: false} {
			document := []byte(strings.Replace(tt.document, "V", value, 1))
			got, found, err := s.MaskJSON(tt.provider, document)
			if err != nil || bytes.Equal(got, document) != kept || (len(found) == 0) != kept {
				t.Errorf("%s with a value of %d bytes: got %v, %v; want kept = %v", tt.document, len(value), found, err, kept)
			}
		}
	}
}

func checkMask(t *testing.T, s *Scanner, document []byte) []byte {
	t.Helper()
	masked, _, err := s.MaskJSON(policy.OpenAI, document)
	again, _, _ := s.MaskJSON(policy.OpenAI, document)
	if (err == nil) != json.Valid(document) || err == nil && !json.Valid(masked) || !bytes.Equal(masked, again) {
		t.Fatalf("%q gave %q, then %q, %v", document, masked, again, err)
	}
	return masked
}

func TestNothingIsLeftAfterMasking(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(32)
	all := slices.DeleteFunc(encodings(), func(e encoding) bool { return e.name == "xz" }) // Its span has no exact end.
	for i := range 12 {
		for _, key := range scantest.All(r) {
			encoded, names := stack(r, all, []byte(key.Text), i%3)
			if !slices.ContainsFunc(encoded, func(b byte) bool { return b > '~' }) {
				masked := checkMask(t, s, must(json.Marshal([]string{"é before", "é " + string(encoded) + " é", "after"})))
				if left := s.Bytes(masked); len(left) > 0 || !bytes.HasPrefix(masked, []byte(`["é before","é `)) || !bytes.HasSuffix(masked, []byte(` é","after"]`)) {
					t.Fatalf("%s under %q: %v in %s", key.Rule, names, left, masked)
				}
			}
		}
	}
}

// A resent body is searched only as its strings read, so that must find whatever would be masked.
func TestAResentCallGivesAFindingWhereverThereIsSomethingToMask(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(33)
	all, masked := encodings(), 0
	for i := range 10 {
		for _, key := range scantest.All(r) {
			encoded, names := stack(r, all, []byte(key.Text), i%5)
			document := must(json.Marshal([]string{string(code(r, r.IntN(300))) + "\n" + string(encoded) + "\t", "after"}))
			if _, want, _ := s.MaskJSON(policy.OpenAI, document); len(want) > 0 && len(s.Bytes(document)) > 0 {
				masked++
				if got, err := s.Stream(t.Context(), bytes.NewReader(document), Body{Resent: true}); len(got) == 0 {
					t.Fatalf("%s under %q was not found: %v", key.Rule, names, err)
				}
			}
		}
	}
	if masked < 300 {
		t.Errorf("only %d calls had something to mask", masked)
	}
}

func FuzzMaskJSON(f *testing.F) {
	s := newScanner(f, Options{Secrets: policy.Secrets{Patterns: []policy.Pattern{{Name: "odd", Regex: `(?s)x..|77|ul`}}}})
	f.Add([]byte(`{"input":[{"type":"reasoning","encrypted_content":"aax\u00e9\\aaaaaaa"}],"x\n\ud83d\ude00":[177,null,"%78ab"]}`))
	f.Fuzz(func(t *testing.T, document []byte) { checkMask(t, s, document) })
}
