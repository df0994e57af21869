//go:build linux

package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The scanners that are compared. The egress uses Betterleaks' rules and its own, and the push scanner TruffleHog's too.
const egressRules, pushScanner, gitleaks, truffleHog = "egress (Betterleaks + own)", "push scanner (those + TruffleHog)", "gitleaks", "trufflehog"

var scanners = []string{egressRules, pushScanner, gitleaks, truffleHog}

// These name a round's other figures. The second follows a scanner's name.
const generated, coded = "formats that could be generated", ", labels in code"

// Each of the rounds makes samplesEach credentials of each format, in each setting.
const recallRounds, samplesEach = 5, 4

// finding is what a scanner says of a file.
type finding struct{ rule, file string }

// scanFolder runs a scanner. Only cage's say how many bytes they have read.
func (l *Lab) scanFolder(ctx context.Context, scanner string, folders ...string) (found []finding, size float64, err error) {
	tool := func(name string) string { return filepath.Join(l.bin, "tools", name) }
	cmd := l.command(ctx, append(map[string][]string{
		egressRules: {filepath.Join(l.bin, "scanfiles")},
		pushScanner: {filepath.Join(l.bin, "scanfiles"), "-gate", filepath.Join(l.bin, "cage-gate")},
		gitleaks:    {tool(gitleaks), "dir", "--exit-code=0", "--report-format=json", "--report-path=-"},
		truffleHog:  {tool(truffleHog), "filesystem", "--json", "--no-verification", "--no-update"},
	}[scanner], folders...)...)
	out, err := output(cmd, "")
	if err != nil {
		return nil, 0, err
	}
	if scanner == gitleaks {
		var list []struct{ RuleID, File string }
		err = json.Unmarshal([]byte(out), &list)
		for _, f := range list {
			found = append(found, finding{f.RuleID, f.File})
		}
		return found, 0, err
	}
	for line := range strings.Lines(out) {
		var result struct {
			SourceMetadata struct {
				Data struct{ Filesystem struct{ File string } }
			}
		}
		if fields := strings.Split(line, "\t"); scanner == truffleHog {
			err = errors.Join(err, json.Unmarshal([]byte(line), &result))
			found = append(found, finding{file: result.SourceMetadata.Data.Filesystem.File})
		} else if len(fields) > 2 {
			found = append(found, finding{fields[0], fields[2]})
		} else {
			size, err = strconv.ParseFloat(strings.TrimPrefix(line, "bytes "), 64)
		}
	}
	return found, size, err
}

// Recall makes credentials from the peers' own rules, and reports the share that each scanner finds.
func (l *Lab) Recall(ctx context.Context) error {
	leaks, leaksErr := gitleaksFormats(filepath.Join(l.bin, "tools", "gitleaks-source"))
	hogModule, linkErr := filepath.EvalSymlinks(filepath.Join(l.bin, "tools", "trufflehog-source"))
	hog, hogErr := truffleHogFormats(hogModule)
	if err := errors.Join(leaksErr, linkErr, hogErr); err != nil {
		return err
	}
	return errors.Join(l.recall(ctx, "gitleaks", gitleaks, leaks), l.recall(ctx, "TruffleHog", truffleHog, hog), l.recall(ctx, "URLs", "", urlFormats()))
}

func (l *Lab) recall(ctx context.Context, set, owner string, formats []format) (err error) {
	all, row := make(rounds, recallRounds), "recall, "+set
	for n := range all {
		if all[n], err = l.recallRound(ctx, set, owner, formats); err != nil {
			return err
		}
	}
	l.report(shown(row+": formats", float64(len(formats))))
	l.report(all.of(row, generated, "count"))
	for _, scanner := range scanners {
		if f := all.of(row, scanner, "%"); scanner == egressRules || scanner == pushScanner {
			l.report(f.atLeast(95))
		} else {
			l.report(f)
		}
		if _, measured := all[0][scanner+coded]; measured {
			l.report(all.of(row, scanner+coded, "%"))
		}
	}
	return nil
}

// recallRound counts each format in the barest setting in which its owner finds it, and not at all if there is none.
// What the owner finds only with a label is also tried in code, for a figure that has no target.
func (l *Lab) recallRound(ctx context.Context, set, owner string, formats []format) (round, error) {
	random := rand.New(rand.NewPCG(rand.Uint64(), 0))
	file := func(i int, in setting, n int) string { return fmt.Sprintf("%s/%d-%d-%d.txt", set, i, in, n) }
	err := os.MkdirAll(l.path(set), 0o755)
	for i, f := range formats {
		for n := range int(settings) * samplesEach {
			in := setting(n / samplesEach)
			err = errors.Join(err, os.WriteFile(l.path(file(i, in, n%samplesEach)), []byte(f.sample(random, in)), 0o644))
		}
	}
	rules := map[string]map[string][]string{}
	for _, scanner := range scanners {
		found, _, scanErr := l.scanFolder(ctx, scanner, set)
		err, rules[scanner] = errors.Join(err, scanErr), map[string][]string{}
		for _, f := range found {
			rules[scanner][f.file] = append(rules[scanner][f.file], f.rule)
		}
	}
	if err != nil {
		return nil, err
	}
	// valid lists the samples that the format's own rule takes for one.
	valid := func(i int, in setting) (files []string) {
		for n := range samplesEach {
			if name := file(i, in, n); owner == "" || slices.Contains(rules[owner][name], map[string]string{gitleaks: formats[i].name}[owner]) {
				files = append(files, name)
			}
		}
		return files
	}
	counted, labelled := map[string][]string{}, map[string][]string{}
	for i, f := range formats {
		for in := range inCode {
			if files := valid(i, in); files != nil && counted[f.name] == nil {
				if counted[f.name] = files; in == inEnvironment && valid(i, inCode) != nil {
					labelled[f.name] = valid(i, inCode)
				}
			}
		}
	}
	shares := round{generated: float64(len(counted))}
	for _, scanner := range scanners {
		var missed []string
		if shares[scanner], missed = share(counted, rules[scanner]); scanner == egressRules || scanner == pushScanner {
			fmt.Fprintf(os.Stderr, "recall, %s: %s misses most of: %s\n", set, scanner, strings.Join(missed, " "))
		}
		if len(labelled) > 0 {
			shares[scanner+coded], _ = share(labelled, rules[scanner])
		}
	}
	return shares, nil
}

// share gives each format the same weight.
func share(samples, found map[string][]string) (percent float64, missed []string) {
	for name, files := range samples {
		hits := len(slices.DeleteFunc(slices.Clone(files), func(file string) bool { return found[file] == nil }))
		if percent += 100 * float64(hits) / float64(len(files)*len(samples)); 2*hits < len(files) {
			missed = append(missed, name)
		}
	}
	slices.Sort(missed)
	return percent, missed
}

// FalseAlarms scans public source, in which every finding is one, but for the private keys of its tests.
func (l *Lab) FalseAlarms(ctx context.Context) error {
	root, err := goSource(ctx)
	if err != nil {
		return err
	}
	for scanner, most := range map[string]float64{egressRules: 0, pushScanner: 5} {
		found, size, err := l.scanFolder(ctx, scanner, filepath.Join(l.bin, "tools", "sources"), root+"/net", root+"/crypto", root+"/cmd/go", root+"/encoding",
			root+"/cmd/vendor/golang.org/x/telemetry") // The last has a package-lock.json.
		if err != nil {
			return err
		}
		alarms := 0.0
		for _, f := range found {
			if f.rule != "private-key" && f.rule != "unscannable" {
				alarms++
			}
			if f.rule != "private-key" {
				fmt.Fprintf(os.Stderr, "false alarms: %s: %s in %s\n", scanner, f.rule, f.file)
			}
		}
		l.report(shown("false alarms: "+scanner+", read (MB)", size/1e6))
		l.report(shown("false alarms: "+scanner+", in 100 MB", alarms*1e8/size).atMost(most))
	}
	return nil
}
