// Package bench measures the built programs beside their peers, and judges the
// figures against cage's targets. Each measurement checks that the work it timed
// was done, and that cage still refuses a key. All but the arithmetic needs root.
package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Figure is one entry of bench.json. Target and Met are null for a figure that is only shown.
type Figure struct {
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Target *string `json:"target"`
	Met    *bool   `json:"met"`
	// Spread is the first and the third quartile of the rounds, for a figure that is their median.
	Spread []float64 `json:"spread,omitempty"`
}

// Report takes each figure as soon as it is known.
type Report func(Figure)

func shown(name string, value float64) Figure { return Figure{Name: name, Value: value} }

func (f Figure) atLeast(bound float64) Figure {
	return f.judged(">=", bound, func(v float64) bool { return v >= bound })
}

func (f Figure) atMost(bound float64) Figure {
	return f.judged("<=", bound, func(v float64) bool { return v <= bound })
}

func (f Figure) above(bound float64) Figure {
	return f.judged(">", bound, func(v float64) bool { return v > bound })
}

func (f Figure) below(bound float64) Figure {
	return f.judged("<", bound, func(v float64) bool { return v < bound })
}

// judged wants the whole spread to clear the bound, and lets no ratio to a missing figure do so.
func (f Figure) judged(relation string, bound float64, clears func(float64) bool) Figure {
	missed := slices.ContainsFunc(append([]float64{f.Value}, f.Spread...), func(v float64) bool { return !clears(v) || math.IsInf(v, 0) })
	f.Target, f.Met = new(fmt.Sprint(relation, " ", bound)), new(!missed)
	return f
}

// Missed reports whether f has a target and falls short of it.
func (f Figure) Missed() bool { return f.Met != nil && !*f.Met }

// String is a line of the printed table, with at least three digits of the value.
func (f Figure) String() string {
	decimals := 0
	for size := math.Abs(f.Value); size > 0 && size < 100 && decimals < 3; size *= 10 {
		decimals++
	}
	line := fmt.Sprintf("%-62s %9s", f.Name, strconv.FormatFloat(f.Value, 'f', decimals, 64))
	if f.Spread != nil {
		line += fmt.Sprintf(" (%.*f to %.*f)", decimals, f.Spread[0], decimals, f.Spread[1])
	}
	switch {
	case f.Met == nil:
		return line
	case *f.Met:
		return fmt.Sprintf("%s   %-8s met", line, *f.Target)
	default:
		return fmt.Sprintf("%s   %-8s MISSED", line, *f.Target)
	}
}

// median is not a number for no samples, which meets no target.
func median(samples []float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// contender is one of the things that a row compares.
type contender struct {
	name    string
	measure func() (float64, error)
	// slow ones sit out two rounds in three.
	slow bool
}

// round holds what each contender has measured in one, by name.
type round map[string]float64

type rounds []round

// race lets each contender take that many turns in each of count rounds, and starts each turn one further on,
// so that noise and the order fall on all alike. A round has the mean of its turns. It reports the medians.
func race(report Report, row, unit string, count, turns int, contenders []contender) (rounds, error) {
	all := make(rounds, count)
	for turn := range count * turns {
		n := turn / turns
		if all[n] == nil {
			all[n] = round{}
		}
		for i := range contenders {
			c := contenders[(turn+i)%len(contenders)]
			if c.slow && n%3 != 0 {
				continue
			}
			value, err := c.measure()
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", row, c.name, err)
			}
			all[n][c.name] += value / float64(turns)
		}
	}
	for _, c := range contenders {
		report(all.of(row, c.name, unit))
	}
	return all, nil
}

// figure sums up what value makes of each round that has the contenders.
func (all rounds) figure(name string, value func(round) float64, contenders ...string) Figure {
	var values []float64
	for _, r := range all {
		if !slices.ContainsFunc(contenders, func(name string) bool { _, measured := r[name]; return !measured }) {
			values = append(values, value(r))
		}
	}
	f := shown(name, median(values))
	if slices.Sort(values); len(values) > 1 {
		quarter := (len(values) - 1) / 4
		f.Spread = []float64{values[quarter], values[len(values)-1-quarter]}
	}
	return f
}

func (all rounds) of(row, name, unit string) Figure {
	return all.figure(fmt.Sprintf("%s: %s (%s)", row, name, unit), func(r round) float64 { return r[name] }, name)
}

func (all rounds) ratio(row, over, under string) Figure {
	return all.figure(fmt.Sprintf("%s: %s / %s", row, over, under), func(r round) float64 { return r[over] / r[under] }, over, under)
}
