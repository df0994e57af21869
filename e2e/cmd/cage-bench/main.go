//go:build linux

// Command cage-bench measures the programs beside it against their peers, or
// soaks the egress. It prints the figures, and leaves them in bench.json or soak.json.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"cage.dev/cage/e2e/bench"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cage-bench: error:", err)
		os.Exit(1)
	}
}

const (
	scannerRow, operatorRow = "scanner", "operator"
	soakVerb                = "soak"
)

// row is a measurement in a place: the lab, or an instance.
type row[Place any] struct {
	name    string
	measure func(Place, context.Context) error
}

func labRows() []row[*bench.Lab] {
	return []row[*bench.Lab]{
		{"requests", (*bench.Lab).Requests}, {"download", (*bench.Lab).Download},
		{"model-call", (*bench.Lab).ModelCall}, {"memory", (*bench.Lab).Memory},
		{"recall", (*bench.Lab).Recall}, {"false-alarms", (*bench.Lab).FalseAlarms},
	}
}

func podRows() []row[*bench.Pods] {
	return []row[*bench.Pods]{
		{"idle", (*bench.Pods).Idle}, {"create", (*bench.Pods).Create}, {"push", (*bench.Pods).Push},
		{"start", (*bench.Pods).Start}, {"50mb", (*bench.Pods).Repository}, {"500mb", (*bench.Pods).LargeRepository},
		{"warm", (*bench.Pods).Warm}, {"events", (*bench.Pods).Events}, {"lfs", (*bench.Pods).LFS}, {"engine", (*bench.Pods).Engine},
	}
}

// picked returns the rows that are named, or all if none is.
func picked[Place any](rows []row[Place], names []string) []row[Place] {
	return slices.DeleteFunc(rows, func(r row[Place]) bool { return len(names) > 0 && !slices.Contains(names, r.name) })
}

func namesOf[Place any](rows []row[Place]) (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

func measureAll[Place any](ctx context.Context, place Place, rows []row[Place]) error {
	for _, r := range rows {
		if err := r.measure(place, ctx); err != nil {
			return err
		}
	}
	return nil
}

func run(ctx context.Context, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	bin := filepath.Dir(self)
	known := slices.Concat([]string{scannerRow, operatorRow}, namesOf(labRows()), namesOf(podRows()))
	switch {
	case len(args) == 1 && args[0] == bench.GoproxyRole:
		return bench.ServeGoproxy()
	case len(args) > 0 && args[0] == labRole:
		return beLab(ctx, bin, args[1:])
	case os.Geteuid() != 0:
		return errors.New(`it needs root; "make bench" asks for that`)
	case len(args) == 2 && args[0] == soakVerb:
		return soak(ctx, bin, args[1])
	case slices.ContainsFunc(args, func(name string) bool { return !slices.Contains(known, name) }):
		return fmt.Errorf("usage: cage-bench [ROW]... | soak DURATION; the rows are %s", strings.Join(known, ", "))
	}
	// A missed target is a result, and only a measurement that went wrong is an error.
	_, err = collect(filepath.Join(bin, "bench.json"), func(report bench.Report) error { return measure(ctx, bin, args, report) })
	return err
}

func measure(ctx context.Context, bin string, names []string, report bench.Report) error {
	if len(names) == 0 || slices.Contains(names, scannerRow) {
		if err := bench.Scanner(ctx, bin, report); err != nil {
			return err
		}
	}
	if len(names) == 0 || slices.Contains(names, operatorRow) {
		if err := bench.Operator(ctx, bin, report); err != nil {
			return err
		}
	}
	if rows := picked(labRows(), names); len(rows) > 0 {
		if err := inLab(ctx, bin, namesOf(rows), report); err != nil {
			return err
		}
	}
	rows := picked(podRows(), names)
	if len(rows) == 0 {
		return nil
	}
	dir := fmt.Sprintf("/var/lib/cage-tests/bench-%.4x", sha256.Sum256([]byte(bin)))
	return bench.WithPods(ctx, bin, dir, report, func(p *bench.Pods) error { return measureAll(ctx, p, rows) })
}

func soak(ctx context.Context, bin, length string) error {
	if _, err := time.ParseDuration(length); err != nil {
		return fmt.Errorf("read the soak's length, such as 10m: %w", err)
	}
	missed, err := collect(filepath.Join(bin, "soak.json"), func(report bench.Report) error {
		return inLab(ctx, bin, []string{soakVerb, length}, report)
	})
	if err == nil && missed > 0 {
		return errors.New("the egress grew")
	}
	return err
}

// collect prints figures as they come. It stores them only if every measurement and control went through.
func collect(file string, produce func(bench.Report) error) (missed int, err error) {
	if err := os.RemoveAll(file); err != nil {
		return 0, err
	}
	var figures []bench.Figure
	var targets int
	if err := produce(func(f bench.Figure) {
		fmt.Println(f)
		if figures = append(figures, f); f.Target != nil {
			targets++
		}
		if f.Missed() {
			missed++
		}
	}); err != nil {
		return 0, err
	}
	var document strings.Builder
	encoder := json.NewEncoder(&document)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(figures); err != nil {
		return 0, fmt.Errorf("encode the figures: %w", err)
	}
	fmt.Printf("\n%d of %d targets met. The figures are in %s.\n", targets-missed, targets, file)
	return missed, os.WriteFile(file, []byte(document.String()), 0o644)
}
