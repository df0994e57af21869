package meter

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cage.dev/cage/api/spend"
	"cage.dev/cage/egress/internal/must"
)

func within(b spend.Budget) func() (spend.Budget, spend.Prices) {
	return func() (spend.Budget, spend.Prices) { return b, nil }
}

func TestAKillLosesNoCall(t *testing.T) {
	dir, budget, most := t.TempDir(), spend.Budget{Total: "1M tokens"}, spend.Use{Model: "m", Calls: 1, Estimated: 1, Output: 500}
	m := Open(dir, budget, time.Now)
	must.Get(m.Begin(t.Context(), most, within(budget)))(t)(&spend.Use{Model: "m", Calls: 1, Output: 7})
	must.Get(m.Begin(t.Context(), most, within(budget)))(t)(nil)
	must.Get(m.Begin(t.Context(), most, within(budget)))(t)
	for range 2 {
		if got := Open(dir, budget, time.Now).Totals().Total; len(got) != 1 || got[0] != (spend.Use{Model: "m", Calls: 2, Estimated: 1, Output: 507}) {
			t.Errorf("the totals are %+v", got)
		}
	}
}

func TestTheFirstFormatOpens(t *testing.T) {
	dir := t.TempDir()
	must.Do(t, os.WriteFile(filepath.Join(dir, fileName), []byte(`{"version":1,"total":[{"model":"m","calls":2,"input":3,"output":4,"cacheRead":5,"cacheWrite":6}]}`), 0o600))
	if got := Open(dir, spend.Budget{}, time.Now).Totals().Total; len(got) != 1 || got[0] != (spend.Use{Model: "m", Calls: 2, Input: 3, Output: 4, CacheRead: 5, CacheWrite: 6}) {
		t.Errorf("the totals are %+v", got)
	}
}

func TestABudgetFailsClosed(t *testing.T) {
	dir, budget := t.TempDir(), spend.Budget{Total: "$5"}
	must.Do(t, os.WriteFile(filepath.Join(dir, fileName), []byte("{"), 0o600))
	m, most := Open(dir, budget, time.Now), spend.Use{Model: "claude-opus-5"}
	if _, err := m.Begin(t.Context(), most, within(budget)); !errors.As(err, new(*Spent)) {
		t.Errorf("with the totals lost: %v", err)
	}
	budget.Total = "$6"
	must.Get(m.Begin(t.Context(), most, within(budget)))(t)(nil)
	if _, err := Open(filepath.Join(dir, "gone"), budget, time.Now).Begin(t.Context(), most, within(budget)); err == nil {
		t.Error("a call began that could not be recorded")
	}
}

func TestTheFileGrowsAndShrinks(t *testing.T) {
	dir := t.TempDir()
	m := Open(dir, spend.Budget{}, time.Now)
	var ends []func(*spend.Use)
	check := func() {
		if got := Open(dir, spend.Budget{}, time.Now).Totals(); got.Lost != nil || (spend.Prices{}).Sum(got.Total...).Tokens != int64(len(ends)) {
			t.Fatalf("with %d calls under way the file has %+v", len(ends), got)
		}
	}
	for range 100 {
		ends = append(ends, must.Get(m.Begin(t.Context(), spend.Use{Model: "m", Output: 1}, within(spend.Budget{})))(t))
		check()
	}
	for len(ends) > 0 {
		ends[0](nil)
		ends = ends[1:]
		check()
	}
}
