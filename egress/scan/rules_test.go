package scan

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/scan/scantest"
	"cage.dev/cage/internal/goldentest"
)

func TestEachRuleFindsItsFormatAndNoOtherRuleDoes(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(1)
	for range 50 {
		for _, key := range scantest.All(r) {
			for _, around := range [][2]string{{"", ""}, {`x="`, `";`}, {`\n`, `\n`}, {"key%3D", "%26a"}, {"/v1/keys/", " "}} {
				if got := rulesOf(s.Bytes([]byte(around[0] + key.Text + around[1]))); !slices.Equal(got, []string{key.Rule}) {
					t.Fatalf("%s between %q gave %v", key.Rule, around, got)
				}
			}
		}
	}
}

func TestEachRuleHasAFakeKey(t *testing.T) {
	keys := scantest.All(seeded(1))
	for _, r := range rules() {
		if !slices.ContainsFunc(keys, func(k scantest.Key) bool { return k.Rule == r.name }) {
			t.Errorf("scantest has no key for %s", r.name)
		}
	}
}

func TestEachRarePrefixIsFound(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(5)
	for _, rule := range prefixRules() {
		for _, anchor := range rule.anchors {
			before := cmp.Or(map[string]string{"numbered-token": "<d15>"}[rule.name], fmt.Sprintf("<a%d>", rule.lead))
			if key := scantest.Fill(r, before) + anchor + scantest.Spell(r, mustParse(rule.tail)); len(s.Bytes([]byte(key))) != 1 {
				t.Errorf("%s gave %v", key, s.Bytes([]byte(key)))
			}
		}
	}
}

func TestGeneratedPageOfRules(t *testing.T) {
	page := "<!-- Written by \"make generate\". -->\n\n# Secret rules\n\nA finding names one of these. It can also name `credential.NAME` (a credential that cage holds, of 8 bytes or more), " +
		"`pattern.NAME` (a pattern of yours), `betterleaks.ID` (a rule of that project's), `trufflehog.DETECTOR` (in a push), or `unscannable`.\n\n"
	for _, r := range slices.Concat(rules(), prefixRules(), labelRules()) {
		page += "- `" + r.name + "`\n"
	}
	goldentest.Generated(t, "../../docs/reference/secret-rules.md", page)
}

func TestFindingIsTheValueAlone(t *testing.T) {
	key := scantest.New(seeded(32), "github-token")
	want := []Finding{{"github-token", policy.Fingerprint("github-token", []byte(key)), 4, 4 + len(key)}}
	if diff := gocmp.Diff(want, newScanner(t, Options{}).Bytes([]byte("xxxx"+key+"xxxx"))); diff != "" {
		t.Error(diff)
	}
}

func TestHarmlessTextPasses(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(2)
	for _, shape := range []string{
		"https://b.s3.amazonaws.com/o?X-Amz-Credential=AKIA<A16>%2F20260101%2Fus-east-1%2Fs3%2Faws4_request&X-Amz-Signature=<h64>",
		"?u=X-Amz-Credential%3DASIA<A16>%252F20260101%252Fus-east-1",
		"Authorization: AWS4-HMAC-SHA256 Credential=AKIA<A16>/20260101/us-east-1/s3/aws4_request, Signature=<h64>",
		"Authorization: AWS AKIA<A16>:<b27>=",
		"/o?AWSAccessKeyId=AKIA<A16>&Expires=1&Signature=<a27>%3D",
		"https://a.blob.core.windows.net/c/b?sv=2024-11-04&sp=r&sig=<a43>%3D",
		"https://storage.googleapis.com/b/o?X-Goog-Signature=<h512>",
		"Authorization: Bearer eyJ<u40>.eyJ<u200>.<u342>",
		"AKIA<A9>EXAMPLE", "aws_secret_access_key = <b30>EXAMPLEKEY", "ghp_<h36>", "npm_" + digits + lower, "sk_test_<a24>",
		"ghp_" + strings.Repeat("x", 36), "sk-ant-api03-" + strings.Repeat("0", 95), "glpat-your_token_goes_here_<a4>",
		"https://hooks.slack.com/services/T00000000/B00000000/" + strings.Repeat("X", 24),
		policy.ForgePlaceholder, "cage-placeholder-anthropic", "sk-ant-oat01-cage-placeholder-<h32>",
		"redis://localhost:6379", "task-proj-some-long-name-of-a-resource-in-a-cloud-project-somewhere",
		"MKVLAAKIA<A16>GGSTQ", "<u300>ghp_<a36><u300>", "<b300>AIza<a35>+<b300>", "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",
		"-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
		"-----BEGIN PUBLIC KEY-----\n<b64>\n<b64>\n-----END PUBLIC KEY-----",
		"-----BEGIN RSA PRIVATE KEY----- is how the file starts, and 2 or more lines of base64 come after that line in it",
	} {
		text := scantest.Fill(r, shape)
		if got := s.Bytes([]byte(text)); len(got) > 0 {
			t.Errorf("%q gave %v", shape, rulesOf(got))
		}
		if got := rulesOf(s.Bytes([]byte(text + "&k=" + scantest.New(r, "npm-token")))); !slices.Equal(got, []string{"npm-token"}) {
			t.Errorf("%q with a key gave %v", shape, got)
		}
	}
}

func TestNeighboursDoNotHideAKey(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(3)
	for _, shape := range []string{
		"sk-ant-api03-<u95>EXAMPLE", "ghp_ghp_<a36>", "xoxb-123456789012-1234567890123-<a24>", "ghp_" + strings.Repeat("x", 36) + "ghp_<a36>", "<a300>ghp_<a36><a300>",
		"<b64>\n<b64>\n<b64>\nghp_<a36>\n<b64>\n<b64>\n", "<u300>sk-ant-api03-<u95><u300>", "AWS AKIA<A16> is the key",
		strings.Repeat("sk-ant-api03-", 9) + "<u95>", "sk-ant-api03-" + strings.Repeat("x", 200) + "sk-ant-api03-<u95>",
	} {
		if len(s.Bytes([]byte(scantest.Fill(r, shape)))) == 0 {
			t.Errorf("%q passed", shape)
		}
	}
}

func numbered(text, prefix string) (out string) {
	for i, line := range strings.SplitAfter(text, "\n") {
		out += fmt.Sprintf(prefix, i+1) + line
	}
	return out
}

func TestPrivateKeyHasOneFingerprintInEveryForm(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(4)
	for _, size := range []string{"48", "54", "1218"} {
		key := scantest.Fill(r, "<p"+size+">")
		want := s.Bytes([]byte(key))
		for name, text := range map[string]string{
			"CRLF":      strings.ReplaceAll(key, "\n", "\r\n"),
			"one line":  strings.ReplaceAll(key, "\n", " "),
			"YAML":      strings.ReplaceAll(key, "\n", "\n      "),
			"comment":   strings.ReplaceAll(key, "\n", "\n// "),
			"source":    strings.ReplaceAll(key, "\n", "\\n\" +\n\t\""),
			"numbered":  numbered(key, "%6d\t"),
			"arrows":    numbered(key, "%6d→"),
			"grep":      numbered(key, "./keys/id_rsa:%d:"),
			"grep -A":   numbered(key, "key.pem-%d-"),
			"diff":      strings.ReplaceAll(key, "\n", "\n-"),
			"JSON":      strings.ReplaceAll(strconv.Quote(key), "/", `\/`),
			"JSON 2":    strconv.Quote(strconv.Quote(key)),
			"form":      url.QueryEscape(key),
			"base64":    base64.StdEncoding.EncodeToString([]byte(key)),
			"OpenSSH":   strings.ReplaceAll(key, "PRIVATE", "OPENSSH PRIVATE"),
			"OpenPGP":   strings.Replace(key, "PRIVATE KEY-----\n", "PGP PRIVATE KEY BLOCK-----\nComment: mine\n\n", 1),
			"encrypted": strings.Replace(key, "-----\n", "-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n\n", 1),
		} {
			if got := s.Bytes([]byte(text)); len(want) != 1 || len(got) != 1 || got[0].Fingerprint != want[0].Fingerprint {
				t.Errorf("%s of %s bytes: got %v, want %v", name, size, got, want)
			}
		}
	}
}

func TestExactValuesPatternsAndWaivers(t *testing.T) {
	held, other, odd := scantest.New(seeded(33), "anthropic-api-key"), scantest.New(seeded(34), "github-token"), `a "b" 50%41 ü`
	opts := Options{
		Exact:   []Exact{{"anthropic", held}, {"odd", odd}, {"tiny", "the"}},
		Secrets: policy.Secrets{Patterns: []policy.Pattern{{Name: "acme", Regex: `ACME [0-9]{6}`}, {Name: "any-github", Regex: `ghp_\w+`}}},
	}
	text := []byte(strings.Join([]string{"the", held, strconv.QuoteToASCII(odd), "q=" + url.QueryEscape(odd), "ACME+123456", string(toBase64([]byte("ACME 654321"))), other}, " "))
	found := newScanner(t, opts).Bytes(text)
	want := []string{"credential.anthropic", "credential.odd", "credential.odd", "pattern.acme", "pattern.acme", "github-token"}
	if diff := gocmp.Diff(want, rulesOf(found)); diff != "" {
		t.Fatal(diff)
	}
	opts.Secrets.Waivers = []string{found[3].Fingerprint, found[5].Fingerprint}
	if diff := gocmp.Diff(slices.Concat(found[:3], found[4:5]), newScanner(t, opts).Bytes(text)); diff != "" {
		t.Errorf("an exception must lift its own value alone: %s", diff)
	}
}

func TestBadPatternsAreNamed(t *testing.T) {
	for _, expr := range []string{`(`, `a*`, ``} {
		_, err := New(Options{Secrets: policy.Secrets{Patterns: []policy.Pattern{{Name: "mine", Regex: expr}}}})
		if err == nil || !strings.Contains(err.Error(), `"mine"`) {
			t.Errorf("pattern %q gave %v", expr, err)
		}
	}
}
