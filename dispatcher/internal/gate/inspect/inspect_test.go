package inspect

import (
	"archive/zip"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gate/wire"
	"cage.dev/cage/egress/scan"
	"cage.dev/cage/egress/scan/scantest"
)

// The toy detector knows one format that the egress's rules do not, twice over, and three that they do.
var toyFormats = regexp.MustCompile(`toy_[0-9]{12,}|ghp_\w{36}|AKIA\w{16}|[A-Za-z0-9+/]{86}==`)

func toy(text []byte) (hits []Hit) {
	for _, value := range toyFormats.FindAll(text, -1) {
		hits = append(hits, Hit{"toy.b", value, value, []string{string(value)}}, Hit{"toy.a", value, value, []string{string(value)}})
	}
	return hits
}

const toyKey = "toy_314159265358"

func toyAt(path string, line int) wire.Finding {
	return wire.Finding{Rule: "toy.a", Fingerprint: policy.Fingerprint("toy.a", []byte(toyKey)), Path: path, Line: line}
}

func judge(t testing.TB, limits Limits, name string, object []byte) wire.Verdict {
	t.Helper()
	i := New(toy, limits)
	must(0, i.SetRules(scan.Options{}))
	verdict, err := i.Judge(name, bytes.NewReader(object), func() {})
	if err != nil {
		t.Fatal(err)
	}
	for i := range verdict.Findings { // These have a test of their own.
		verdict.Findings[i].Aliases, verdict.Findings[i].Text = nil, ""
	}
	return verdict
}

func TestSecretsAreFoundThroughArchives(t *testing.T) {
	pack := func(text []byte) map[string]file {
		a, other := file{"a", text}, file{"other", []byte("clean\n")}
		all := map[string]file{
			"text":       {"", text},
			"binary":     {"", slices.Concat([]byte("\x00\xff\x01"), text, []byte("\x00\xfe"))},
			"UTF-16":     {"", append([]byte("\xff\xfe"), bytes.Join(bytes.Split(text, nil), []byte{0})...)},
			"zip":        {"a", deflatedZip(other, a)},
			"stored zip": {"a", zipOf(zip.FileHeader{}, "", a, other)},
			"tar":        {"a", tarOf(other, a)},
			"7z":         {"a", sevenZipOf(text, crc32.ChecksumIEEE(text))},
			"rar":        {"a", rarOf(text)},
			"nested":     {"lib.jar!b.zst!a", compressed("gz", tarOf(file{"lib.jar", deflatedZip(file{"b.zst", compressed("zst", tarOf(a))})}))},
			"on disk":    {"a", compressed("gz", tarOf(file{"big", make([]byte, maxInMemory+1)}, a))},
		}
		for _, format := range []string{"gz", "bz2", "xz", "zst", "lz4", "br", "lzma", "Z"} {
			all["x."+format] = file{"", compressed(format, text)}
		}
		return all
	}
	filler, own := strings.Repeat("some words\n", 40), scantest.AnthropicKey()
	for name, object := range pack([]byte(filler + toyKey + "\n" + own)) {
		want := wire.Verdict{Findings: []wire.Finding{
			{Rule: "anthropic-api-key", Fingerprint: policy.Fingerprint("anthropic-api-key", []byte(own)), Path: object.name, Line: 42},
			toyAt(object.name, 41),
		}}
		if name == "UTF-16" {
			want.Findings[1].Line = 0
		}
		got := judge(t, DefaultLimits(), name, object.data)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	for name, object := range pack([]byte(filler)) {
		if diff := cmp.Diff(wire.Verdict{}, judge(t, DefaultLimits(), name, object.data)); diff != "" {
			t.Errorf("clean %s: %s", name, diff)
		}
	}
}

func TestSecretsBesideTheEntriesAreFound(t *testing.T) {
	clean := file{"a", []byte("clean")}
	for name, object := range map[string][]byte{
		"zip comment":     zipOf(zip.FileHeader{}, toyKey, clean),
		"entry comment":   zipOf(zip.FileHeader{Comment: toyKey}, "", clean),
		"after a tar":     append(tarOf(clean), toyKey...),
		"after a gzip":    append(compressed("gz", clean.data), toyKey...),
		"entry name":      compressed("gz", tarOf(file{toyKey, nil})),
		"self-extracting": append([]byte("#!/bin/sh\n"), deflatedZip(file{"a", []byte(strings.Repeat("words ", 99) + scantest.GitHubToken())})...),
	} {
		if got := judge(t, DefaultLimits(), "", object); len(got.Findings) != 1 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAPathNeverShowsASecretOrAControlCharacter(t *testing.T) {
	key := scantest.GitHubToken()
	got := judge(t, DefaultLimits(), "", deflatedZip(
		file{key, []byte("toy_111122223333")}, file{"again/" + key, []byte("toy_444455556666")}, file{"\x1b[2J\n", []byte(toyKey)}))
	var paths []string
	for _, f := range got.Findings {
		paths = append(paths, f.Path)
	}
	if diff := cmp.Diff([]string{"", "(a name that holds a secret)", "(a name that holds a secret)", `\x1b[2J\n`}, paths); diff != "" {
		t.Error(diff)
	}
}

func TestOneValueGivesOneFinding(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for text, want := range map[string][]string{
		toyKey + " " + toyKey:                {"toy.a"},
		scantest.GitHubToken():               {"github-token"},
		scantest.New(r, "azure-storage-key"): {"azure-storage-key"},
		"X-Amz-Credential=" + scantest.AWSKeyID() + "%2F20260101%2Fus-east-1": nil,
	} {
		var got []string
		for _, f := range judge(t, DefaultLimits(), "", []byte(text)).Findings {
			got = append(got, f.Rule)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestAValueThatManyRulesFindKeepsEachFingerprintAsAnAlias(t *testing.T) {
	i := New(toy, DefaultLimits())
	must(0, i.SetRules(scan.Options{}))
	const key = toyKey + "97932384626433"
	got := must(i.Judge("", strings.NewReader("ACME_TOKEN="+key), func() {})).Findings
	want := []wire.Finding{{
		Rule: "toy.a", Fingerprint: policy.Fingerprint(scan.AnyRule, []byte(key)), Text: key, Line: 1,
		Aliases: []string{policy.Fingerprint("toy.a", []byte(key)), policy.Fingerprint("toy.b", []byte(key))},
	}}
	if !cmp.Equal(want, got) || strings.Contains(fmt.Sprintf("%v %+v %#v %s", got, got, got, got[0].Text), key) {
		t.Errorf("got %+v", got)
	}
}

// gzip reads this format too. The text outgrows each width of the codes, and the table.
func TestCompressIsReadAsGzipDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 1))
	for _, text := range []string{"", "a", strings.Repeat("a", 99_999), scantest.Fill(r, "<h999>"), scantest.Fill(r, "<a400000>")} {
		packed, gunzip := compressed("Z", []byte(text)), exec.Command("gzip", "-d")
		gunzip.Stdin = bytes.NewReader(packed)
		if want, got := must(gunzip.Output()), must(io.ReadAll(must(newCompressReader(bytes.NewReader(packed))))); string(want) != text || string(got) != text {
			t.Errorf("of %d bytes gzip reads %d, and cage %d", len(text), len(want), len(got))
		}
	}
}

func TestASecretAcrossPiecesIsFoundOnceOnItsLine(t *testing.T) {
	const long = toyKey + "97932384626433"
	for _, edge := range []int{pieceStep - pieceMargin, pieceStep, pieceStep + pieceMargin} {
		for _, before := range []int{0, 1, 20, len(long)} {
			text := bytes.Repeat([]byte("\n"), pieceStep+2*pieceMargin)
			copy(text[edge-before:], long)
			want := []wire.Finding{{Rule: "toy.a", Fingerprint: policy.Fingerprint("toy.a", []byte(long)), Line: edge - before + 1}}
			if diff := cmp.Diff(want, judge(t, DefaultLimits(), "", text).Findings); diff != "" {
				t.Errorf("%d bytes before %d: %s", before, edge, diff)
			}
		}
	}
}

func TestWhatCannotBeReadIsNamedAndFingerprinted(t *testing.T) {
	limits, text := Limits{Depth: 3, Expanded: 1 << 20, Entries: 5, Findings: 1}, bytes.Repeat([]byte("some words\n"), 500)
	half := func(data []byte) []byte { return data[:len(data)/2] }
	gz := func(data []byte) []byte { return compressed("gz", data) }
	seen := map[string]bool{"": true}
	for name, tt := range map[string]struct {
		object []byte
		want   string
	}{
		"encrypted zip":        {tarOf(file{"in.zip", zipOf(zip.FileHeader{Flags: 1}, "", file{"a", text})}), `entry "in.zip!a": it is encrypted zip data`},
		"half a zip":           {half(deflatedZip(file{"a", text})), "zip data that is damaged"},
		"half a tar":           {half(tarOf(file{"a", text})), "tar data that is damaged"},
		"half a rar":           {half(rarOf(text)), "rar data that is damaged"},
		"one rar volume":       {rarVolume(text, 1), "rar data that is damaged"},
		"rar, short header":    {[]byte("Rar!\x1a\x07\x01\x00....\x00........"), "rar data that cannot be unpacked"},
		"half a gzip":          {half(gz(text)), "gzip data that is damaged"},
		"half a bzip2":         {half(compressed("bz2", text)), "bzip2 data that is damaged"},
		"half an xz":           {half(compressed("xz", text)), "xz data that is damaged"},
		"half a zstd":          {half(compressed("zst", text)), "zstd data that is damaged"},
		"half an lz4":          {half(compressed("lz4", text)), "lz4 data that is damaged"},
		"a .Z with a bad code": {[]byte("\x1f\x9d\x90\xff\xff\xff"), "compress data that is damaged"},
		"7z, bad checksum":     {sevenZipOf(text, 1), "7z data that is damaged"},
		"lzip":                 {[]byte("LZIP\x01...."), "cannot be unpacked"},
		"too deep":             {gz(gz(gz(gz(text)))), "nested more than 3 deep"},
		"bomb":                 {gz(make([]byte, 1<<20+1)), "expands to more than 1 MiB"},
		"bomb in parts":        {deflatedZip(slices.Repeat([]file{{"a", make([]byte, 400<<10)}}, 3)...), "expands to more than 1 MiB"},
		"bomb in a binary":     {append([]byte("\x7fELF"), gz(make([]byte, 2<<20))...), "expands too far"},
		"many entries":         {tarOf(slices.Repeat([]file{{"a", nil}}, 6)...), "more than 5 entries"},
		"many secrets":         {[]byte(toyKey + " " + scantest.GitHubToken()), "more than 1 secrets"},
	} {
		got, again := judge(t, limits, "", tt.object).Unscannable, judge(t, limits, "renamed", tt.object).Unscannable
		if got == nil || !strings.Contains(got.Error(), tt.want) || seen[got.Fingerprint] || *got != *again {
			t.Errorf("%s: got %#v, want %q with a fingerprint of its own", name, got, tt.want)
			continue
		}
		seen[got.Fingerprint] = true
	}
	for name, object := range map[string][]byte{"deep enough": gz(gz(gz(text))), "breton.br": text, "text.zip": text, "empty": nil, "empty zip": deflatedZip()} {
		if diff := cmp.Diff(wire.Verdict{}, judge(t, limits, name, object)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestReadableEntriesAreSearchedBesideAnUnreadableOne(t *testing.T) {
	got := judge(t, DefaultLimits(), "", tarOf(file{"bad", []byte("PK\x03\x04")}, file{"a", compressed("gz", []byte(toyKey))}))
	if got.Unscannable == nil || !cmp.Equal(got.Findings, []wire.Finding{toyAt("a", 1)}) {
		t.Errorf("got %+v", got)
	}
}

func TestFailuresAreErrors(t *testing.T) {
	i := New(toy, DefaultLimits())
	try := func(object []byte) error {
		_, err := i.Judge("", bytes.NewReader(object), func() {})
		return err
	}
	if try(nil) == nil {
		t.Error("it judged without rules")
	}
	must(0, i.SetRules(scan.Options{}))
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	if try(compressed("gz", make([]byte, maxInMemory))) == nil {
		t.Error("it judged without room for an entry")
	}
}

func FuzzJudge(f *testing.F) {
	a := file{"a", []byte("some words")}
	for _, seed := range [][]byte{deflatedZip(a), zipOf(zip.FileHeader{}, "", a), tarOf(a), rarOf(a.data), compressed("gz", a.data), compressed("lz4", a.data), compressed("Z", a.data)} {
		f.Add(seed)
	}
	i, key := New(toy, Limits{Depth: 3, Expanded: 1 << 20, Entries: 50, Findings: 50}), scantest.AnthropicKey()
	must(0, i.SetRules(scan.Options{}))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := i.Judge("", bytes.NewReader(slices.Concat(data, []byte("\n"+key))), func() {})
		if err != nil || len(got.Findings) == 0 && got.Unscannable == nil {
			t.Fatalf("the data hid the key after it: %v", err)
		}
	})
}
