package scan

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/scan/scantest"
)

// sourceText returns the source of Go's net/http, without its tests.
func sourceText() (text []byte) {
	root := strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
	for _, name := range must(filepath.Glob(filepath.Join(root, "src/net/http/*.go"))) {
		if !strings.HasSuffix(name, "_test.go") {
			text = append(text, must(os.ReadFile(name))...)
		}
	}
	return text
}

// benchmarkBytes puts a key after data, which every scan must find, unless it refuses data for its cost.
func benchmarkBytes(b *testing.B, name string, s *Scanner, data []byte) {
	b.Run(name, func(b *testing.B) {
		data := append(slices.Clip(data), " (\n"+scantest.New(seeded(2), "github-token")...)
		b.SetBytes(int64(len(data)))
		for b.Loop() {
			if found := s.Bytes(data); len(found) == 0 || found[len(found)-1].Rule != "github-token" && found[len(found)-1].Rule != Unscannable {
				b.Fatalf("found %v", found)
			}
		}
	})
}

func BenchmarkBytes(b *testing.B) {
	s, text, random := newScanner(b, Options{}), sourceText(), noise(seeded(1), 1<<20)
	benchmarkBytes(b, "source", s, text)
	benchmarkBytes(b, "JSON", s, must(json.Marshal(string(text[:400_000]))))
	benchmarkBytes(b, "JSON with a stream", s, must(json.Marshal(string(text[:400_000])+`\x1f\x8b\x08`)))
	benchmarkBytes(b, "random", s, random)
	benchmarkBytes(b, "base64", s, toBase64(random))
}

func (r rule) expression() string {
	quoted := make([]string, len(r.anchors))
	for i, anchor := range r.anchors {
		quoted[i] = regexp.QuoteMeta(anchor)
	}
	return "(?:" + strings.Join(quoted, "|") + ")" + r.tail
}

// BenchmarkOneByOne is the baseline: the same expressions in turn, with no decoding.
func BenchmarkOneByOne(b *testing.B) {
	text := append(sourceText(), scantest.GitHubToken()...)
	var all []*regexp.Regexp
	for _, r := range rules() {
		all = append(all, regexp.MustCompile(r.expression()))
	}
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		found := 0
		for _, expr := range all {
			found += len(expr.FindAllIndex(text, -1))
		}
		if found == 0 {
			b.Fatal("found nothing")
		}
	}
}

// BenchmarkWorstCase is linear if the rate is the same at both sizes. The last inputs join two others, so that
// each of their 31 decodings holds the slow part again. They are numbered, since a repeat is searched only once.
func BenchmarkWorstCase(b *testing.B) {
	const escapes = `#%25255c\\\\u0025%5cx2541\\\\\\\\x41%25252541`
	s := newScanner(b, Options{})
	var anchors, cutShort string
	for _, a := range builtInAnchors() {
		if a.rule != nil {
			anchors, cutShort = anchors+a.text, cutShort+a.text[:min(len(a.text)-1, 7)]
		}
	}
	for _, unit := range [][2]string{
		{"all anchors", anchors}, {"one anchor", "sk-proj-"}, {"short anchor", "SG."}, {"near miss", "ghp_" + letters[:35] + " "},
		{"labels", "API_KEY=a1b2c3d4e5f6g7h8_example "}, {"vendors", "amplitudeKEY"},
		{"armor", "-----BEGIN PRIVATE KEY-----\n"}, {"backslashes", `\\`}, {"all escapes", `%2525\\\\u005c%5c4141`}, {"hex", "3333"},
		{"line breaks", "a\n"}, {"zeros", "\x00"}, {"long word", "sk-proj-humblingwaltz"}, {"base64 of zeros", "AAAA"},
		{"zlib headers", " x\x9c"}, {"xz headers", "\xfd7zXZ\x00"}, {"bzip2 headers", "BZh91AY&SY"},
		{"long words and escapes", strings.Repeat("sk-proj-humblingwaltz", 100) + escapes},
		{"hex and escapes", strings.Repeat("3", 2000) + escapes}, {"half anchors and escapes", cutShort + escapes},
	} {
		for _, size := range []int{128, 1024} {
			var data []byte
			for len(data) < size<<10 {
				data = append(data, strings.Replace(unit[1], "#", strconv.Itoa(len(data)), 1)...)
			}
			benchmarkBytes(b, unit[0]+"/"+strconv.Itoa(size)+"KiB", s, data)
		}
	}
}

func BenchmarkMaskJSON(b *testing.B) {
	s, document := newScanner(b, Options{}), must(json.Marshal(strings.Split(string(sourceText()), "\nfunc ")))
	b.SetBytes(int64(len(document)))
	for b.Loop() {
		if _, _, err := s.MaskJSON(policy.Anthropic, document); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkLargestBody reports the most heap that was in use while 256 MiB went by.
func BenchmarkLargestBody(b *testing.B) {
	s, text := newScanner(b, Options{}), sourceText()
	for header, unit := range map[string][]byte{"identity": text, "gzip": compress("gzip", text)} {
		b.Run(header, func(b *testing.B) {
			var peak uint64
			b.SetBytes(DefaultMaxBytes)
			for b.Loop() {
				var units []io.Reader
				for range DefaultMaxBytes / len(text) {
					units = append(units, bytes.NewReader(unit), meter{strings.NewReader(""), func(int) error {
						var stats runtime.MemStats
						runtime.ReadMemStats(&stats)
						peak = max(peak, stats.HeapInuse)
						return nil
					}})
				}
				must(s.Stream(b.Context(), io.MultiReader(units...), Body{ContentEncoding: header}))
			}
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}
