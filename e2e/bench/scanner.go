package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"cage.dev/cage/e2e/rig"
)

// The benchmarks of egress/scan that are compared. Each first checks that its scanner finds a key.
const (
	sourceRate   = "Bytes/source"
	oneByOneRate = "OneByOne"
	// A crafted input is named "WorstCase/NAME/SIZE".
	craftedRates         = "WorstCase/"
	smallSize, largeSize = "/128KiB", "/1024KiB"
)

var benchmarkLine = regexp.MustCompile(`(?m)^Benchmark(\S+)\s.*?([0-9.]+) MB/s`)

// Scanner measures egress/scan on one core, by that package's own benchmarks, which bin holds as scan.test.
func Scanner(ctx context.Context, bin string, report Report) error {
	var runs []string
	for range 5 {
		cmd := exec.CommandContext(ctx, filepath.Join(bin, "scan.test"), "-test.run=^$", "-test.bench=^Benchmark(Bytes|OneByOne|WorstCase)$", "-test.benchtime=100ms", "-test.cpu=1")
		cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
		result := rig.Run(cmd, "")
		if err := result.Err(); err != nil {
			return fmt.Errorf("run the scanner's benchmarks: %w", err)
		}
		runs = append(runs, result.Stdout)
	}
	figures, err := scannerFigures(runs...)
	for _, f := range figures {
		report(f)
	}
	return err
}

// scannerFigures takes the output of each run as a round.
func scannerFigures(runs ...string) ([]Figure, error) {
	const slowest, steepest = "slowest crafted input", "steepest"
	var all rounds
	var names []string
	for _, output := range runs {
		r := round{}
		names = nil
		for _, line := range benchmarkLine.FindAllStringSubmatch(output, -1) {
			name := strings.TrimSuffix(line[1], largeSize)
			r[name], _ = strconv.ParseFloat(line[2], 64) // The expression allows only a number.
			if strings.HasPrefix(name, craftedRates) {
				r[slowest], r[steepest] = min(cmp.Or(r[slowest], r[name]), r[name]), max(r[steepest], r[name+smallSize]/r[name])
			}
			if !strings.HasSuffix(name, smallSize) {
				names = append(names, name)
			}
		}
		if r[sourceRate] == 0 || r[oneByOneRate] == 0 || r[steepest] == 0 {
			return nil, errors.New("some of the scanner's benchmarks did not run")
		}
		all = append(all, r)
	}
	var figures []Figure
	for _, name := range names {
		figures = append(figures, all.of("scanner", name, "MB/s"))
	}
	return append(figures,
		all.figure("scanner: source / one by one", func(r round) float64 { return r[sourceRate] / r[oneByOneRate] }).atLeast(20),
		all.figure("scanner: source / "+slowest, func(r round) float64 { return r[sourceRate] / r[slowest] }).atMost(20),
		// At eight times the size, quadratic work would make this 8.
		all.figure("scanner: time per byte at 8 x the size, steepest", func(r round) float64 { return r[steepest] }).atMost(1.5),
	), nil
}
