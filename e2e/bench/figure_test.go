package bench

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func missed(figures []Figure) (names []string) {
	for _, f := range figures {
		if f.Missed() {
			names = append(names, f.Name)
		}
	}
	return names
}

func TestVerdicts(t *testing.T) {
	// Each string has a letter for atLeast, atMost, above and below 1.
	for _, tt := range []struct {
		value float64
		want  string
	}{{0.99, "nyny"}, {1, "yynn"}, {1.01, "ynyn"}, {math.NaN(), "nnnn"}, {math.Inf(1), "nnnn"}} {
		f, got := shown("f", tt.value), ""
		for _, judged := range []Figure{f.atLeast(1), f.atMost(1), f.above(1), f.below(1)} {
			got += map[bool]string{false: "y", true: "n"}[judged.Missed()]
		}
		if got != tt.want {
			t.Errorf("%v: got %s, want %s", tt.value, got, tt.want)
		}
	}
}

func TestAFigureAsPrintedAndStored(t *testing.T) {
	figures := []Figure{shown("a", 10503.4), shown("b", 0.7334).atLeast(0.85), shown("c", 12.34).atMost(40)}
	var lines []string
	for _, f := range figures {
		lines = append(lines, strings.Join(strings.Fields(f.String()), " "))
	}
	if diff := cmp.Diff([]string{"a 10503", "b 0.733 >= 0.85 MISSED", "c 12.3 <= 40 met"}, lines); diff != "" {
		t.Error(diff)
	}
	const want = `[{"name":"a","value":10503.4,"target":null,"met":null},{"name":"b","value":0.7334,"target":"\u003e= 0.85","met":false}]`
	if got, err := json.Marshal(figures[:2]); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestARaceTakesTurnsAndMedians(t *testing.T) {
	var order string
	player := func(name string, slow bool, values ...float64) contender {
		return contender{name, func() (value float64, _ error) {
			order, value, values = order+name, values[0], values[1:]
			return value, nil
		}, slow}
	}
	var reported []Figure
	got, err := race(func(f Figure) { reported = append(reported, f) }, "row", "ms", 4, 1,
		[]contender{player("a", false, 900, 1, 4, 2), player("b", false, 6, 6, 6, 6), player("c", true, 10, 20)})
	if err != nil || order != "abc"+"ba"+"ab"+"abc" {
		t.Errorf("order %s, %v", order, err)
	}
	spread := func(name string, low, value, high float64) Figure {
		return Figure{Name: name, Value: value, Spread: []float64{low, high}}
	}
	want := []Figure{spread("row: a (ms)", 1, 3, 900), spread("row: b (ms)", 6, 6, 6), spread("row: c (ms)", 10, 15, 20), spread("row: a / c", 0.1, 45.05, 90)}
	if diff := cmp.Diff(want, append(reported, got.ratio("row", "a", "c"))); diff != "" {
		t.Error(diff)
	}
	order = ""
	got, err = race(func(Figure) {}, "row", "ms", 1, 2, []contender{player("a", false, 1, 3), player("b", false, 4, 8)})
	if diff := cmp.Diff(rounds{{"a": 2, "b": 6}}, got); diff != "" || err != nil || order != "ab"+"ba" {
		t.Errorf("with two turns: order %s, %v, %s", order, err, diff)
	}
}

func TestATargetIsMetOnlyIfTheSpreadClearsIt(t *testing.T) {
	var all rounds
	for _, value := range []float64{0.1, 0.84, 0.9, 1.06, 9} {
		all = append(all, round{"a": value, "b": 1})
	}
	f := all.ratio("row", "a", "b")
	if got := strings.Join(strings.Fields(f.atLeast(0.85).String()), " "); got != "row: a / b 0.900 (0.840 to 1.060) >= 0.85 MISSED" || f.atLeast(0.84).Missed() {
		t.Errorf("got %s", got)
	}
}

func TestASampleMatchesItsExpression(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, expression := range []string{`(?i)acme.{0,9}?\b([a-f0-9]{32})\b`, `\b(ak_(?:live|test)_\w{20,40}={0,2})(?:\s|$)`, `x[^"]+y\d{3,}`} {
		f := format{vendor: "acme", parts: []part{{expression: expression}}}
		for range 50 {
			if sample := f.sample(r, inEnvironment); !regexp.MustCompile(strings.Replace(expression, ",9}", ",20}", 1)).MatchString(strings.ReplaceAll(sample, `"`, " ")) {
				t.Fatalf("%s gave %q", expression, sample)
			}
		}
	}
}

func TestAFailedRequestGivesNoFigure(t *testing.T) {
	refused := errors.New("refused")
	_, err := race(func(f Figure) { t.Errorf("reported %v", f) }, "row", "ms", 3, 1, []contender{{name: "a", measure: func() (float64, error) { return 1, refused }}})
	if !errors.Is(err, refused) {
		t.Errorf("got %v", err)
	}
}

func TestGrowth(t *testing.T) {
	const rounds = 600
	for name, tt := range map[string]struct {
		at   func(round float64) sample
		want []string
	}{
		"caches that fill":      {at: func(r float64) sample { return sample{10 + min(r, 100)/5, 20, 30} }},
		"a spike in ten rounds": {at: func(r float64) sample { return sample{10 + 50*math.Floor(math.Mod(r, 10)/9), 20, 30} }},
		"8 KiB a round":         {func(r float64) sample { return sample{10 + r/128, 20, 30} }, []string{"soak: memory (MiB), growth"}},
		"one in 100 rounds": {
			func(r float64) sample { return sample{10, 20 + math.Floor(r/100), 30 + math.Floor(r/100)} },
			[]string{"soak: goroutines, growth", "soak: descriptors, growth"},
		},
	} {
		var samples []sample
		for round := range rounds {
			samples = append(samples, tt.at(float64(round)))
		}
		figures, err := growth(samples)
		if diff := cmp.Diff(tt.want, missed(figures)); err != nil || diff != "" {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}
	if _, err := growth(make([]sample, fewestSamples-1)); err == nil {
		t.Error("too few samples gave a verdict")
	}
}

func TestScannerFigures(t *testing.T) {
	const source = "BenchmarkBytes/source \t 20\t 5 ns/op\t 400.00 MB/s\n"
	const oneByOne = "BenchmarkOneByOne \t 1\t 9 ns/op\t 2.00 MB/s\n"
	const crafted = `BenchmarkWorstCase/flat/128KiB 1 9 ns/op 40.00 MB/s
BenchmarkWorstCase/flat/1024KiB 1 9 ns/op 40.00 MB/s
BenchmarkWorstCase/steep/128KiB 1 9 ns/op 80.00 MB/s
BenchmarkWorstCase/steep/1024KiB 1 9 ns/op 10.00 MB/s
`
	got, err := scannerFigures(source + oneByOne + crafted + "PASS\n")
	if diff := cmp.Diff([]Figure{
		shown("scanner: Bytes/source (MB/s)", 400), shown("scanner: OneByOne (MB/s)", 2),
		shown("scanner: WorstCase/flat (MB/s)", 40), shown("scanner: WorstCase/steep (MB/s)", 10),
		shown("scanner: source / one by one", 200).atLeast(20),
		shown("scanner: source / slowest crafted input", 40).atMost(20),
		shown("scanner: time per byte at 8 x the size, steepest", 8).atMost(1.5),
	}, got); err != nil || diff != "" {
		t.Errorf("%v %s", err, diff)
	}
	got, err = scannerFigures(source+oneByOne+crafted, strings.Replace(source, "400", "100", 1)+oneByOne+crafted)
	if err != nil || !cmp.Equal(got[5].Spread, []float64{10, 40}) {
		t.Errorf("of two runs: got %v, %v", got, err)
	}
	for _, partial := range []string{source + oneByOne, source + crafted, oneByOne + crafted} {
		if _, err := scannerFigures(partial); err == nil {
			t.Errorf("no error for:\n%s", partial)
		}
	}
}
