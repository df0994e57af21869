package policy

import (
	"strings"
	"testing"
)

func TestCanonicalPattern(t *testing.T) {
	for in, want := range map[string]string{
		"Example.COM.": "example.com", "*.Example.com": "*.example.com", "bücher.example": "xn--bcher-kva.example",
		"ｐastebin。com": "pastebin.com", "a_b.example.com": "a_b.example.com", "r1---sn.example.com": "r1---sn.example.com",
		"[2001:DB8::0:1]": "2001:db8::1", "::ffff:203.0.113.1": "203.0.113.1",
		// An empty result means an error.
		"": "", "\xba": "", "*": "", "*.": "", "a.*.com": "", "*example.com": "", "a..b": "", "a b": "", "a.com:80": "", "a.com/b": "",
		"0x7f.1": "", "2130706433": "", "127.1": "", "*.203.0.113.1": "", "fe80::1%eth0": "", strings.Repeat("a.", 127) + "b": "",
	} {
		if got, err := CanonicalPattern(in); got != want || (err != nil) != (want == "") {
			t.Errorf("CanonicalPattern(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
}

func TestWildcardsMatchWholeLabels(t *testing.T) {
	for host, want := range map[string]bool{"a.example.com": true, "a.b.example.com": true, "example.com": false, "badexample.com": false} {
		if got := MatchHost("*.example.com", host); got != want {
			t.Errorf("MatchHost(*.example.com, %q) = %v", host, got)
		}
	}
	for pattern, want := range map[string]bool{"*.com": true, "api.github.com": true, "*.a.github.com": true, "notgithub.com": false} {
		if got := Overlaps(pattern, []string{"github.com", "*.github.com"}); got != want {
			t.Errorf("Overlaps(%q, GitHub) = %v", pattern, got)
		}
	}
}

func TestBlocklist(t *testing.T) {
	for _, domain := range DefaultBlocklist() {
		if canonical, err := CanonicalHost(domain); canonical != domain {
			t.Errorf("%q is not canonical, so it could never match: %v", domain, err)
		}
	}
	for _, host := range strings.Fields("pastebin.com www.pastebin.com paste.ee hastebin.com dpaste.org file.io transfer.sh 0x0.st ix.io sprunge.us termbin.com") {
		if Blocklisted(DefaultBlocklist(), host) == "" {
			t.Errorf("%q is not blocklisted", host)
		}
	}
	if Blocklisted(DefaultBlocklist(), "profile.io") != "" {
		t.Error("file.io covers profile.io")
	}
}

func TestDecodeFailsClosed(t *testing.T) {
	const good = `{"version":1,"sandbox":"x","repo":{"host":"github.com","path":"acme/app"},"branch":"b","push":true,"forcePush":"Own"}`
	if p, err := DecodeDispatcher([]byte(good)); err != nil || !p.Push {
		t.Fatalf("the control gave %+v, %v", p, err)
	}
	for _, edit := range [][2]string{
		{`"version":1`, `"version":2`}, {`"push":true`, `"push":true,"newRestriction":1`}, {"Own", "Sometimes"},
		{"acme/app", "Acme/App"}, {`"branch":"b"`, `"branch":""`}, {`"Own"}`, `"Own"}{}`},
	} {
		if p, err := DecodeDispatcher([]byte(strings.Replace(good, edit[0], edit[1], 1))); err == nil || p.Push {
			t.Errorf("with %s the policy was accepted", edit[1])
		}
	}
}

// People store fingerprints as exceptions.
func TestFingerprintIsStable(t *testing.T) {
	if got, want := Fingerprint("rule", []byte("value")), "678764745d30019c"; got != want {
		t.Errorf("Fingerprint = %q, want %q", got, want)
	}
}
