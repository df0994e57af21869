package bench

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"cage.dev/cage/e2e/rig"
)

var restingCost = regexp.MustCompile(`([0-9.]+) %core-at-rest`)

// Operator measures the operator with 1,000 simulated sandboxes, by its own benchmark, which bin holds as reconciler.test.
func Operator(ctx context.Context, bin string, report Report) error {
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "reconciler.test"), "-test.run=^$", "-test.bench=Converge/1000", "-test.benchtime=1x")
	cmd.Dir = filepath.Join(bin, "../controllers/internal/reconciler")
	result := rig.Run(cmd, "")
	match := restingCost.FindStringSubmatch(result.Stdout)
	if result.Err() != nil || match == nil {
		return fmt.Errorf("run the operator's benchmark: %s", result.Output())
	}
	percent, err := strconv.ParseFloat(match[1], 64)
	report(shown("operator: 1,000 sandboxes at rest (% of a core)", percent).below(5))
	return err
}
