package spend

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestABudgetAsPeopleTypeIt(t *testing.T) {
	for typed, want := range map[string]string{
		"20usd": "$20", "$0.50": "$0.50", "20 USD": "$20", "20$": "$20", "5M": "5M tokens", "1.5k tokens": "1.5k tokens", "900 tokens": "900 tokens",
		"5usd/day": "$5 a day", "none": "none",
		// A shell makes 0 of $20, and a bare number could be either.
		"0": "", "20": "", "": "", "-5usd": "", "1,000 tokens": "", "5usd/week": "", "1e9usd": "",
	} {
		var b Budget
		if err := b.Set(typed); (err != nil) != (want == "") || err == nil && b.String() != want {
			t.Errorf("%q is %s, %v; want %q", typed, b, err, want)
		}
	}
}

func TestEveryListedPriceIsWhole(t *testing.T) {
	for name, l := range builtIn() {
		if l.Input.of(1)*l.Output.of(1)*l.CacheRead.of(1)*l.CacheWrite.of(1) == 0 || strings.HasSuffix(name, "(long)") != (l.above > 0) {
			t.Errorf("%s: %+v", name, l)
		}
	}
}

func TestTheNameOfACall(t *testing.T) {
	own := Prices{{Model: "our-deployment", Input: "1", Output: "2"}}
	for _, tt := range []struct {
		asked, answered, rate string
		prompt                int64
		want                  string
	}{
		{asked: "us.anthropic.claude-haiku-4-5-20251001-v1:0", want: "claude-haiku-4-5"},
		{asked: "claude-opus-4-5@20251101", want: "claude-opus-4-5"},
		{asked: "anthropic/claude-sonnet-4.6", want: "claude-sonnet-4-6"},
		{asked: "claude-haiku-4-5", answered: "claude-opus-5", want: "claude-opus-5"},
		{asked: "our-deployment", answered: "claude-opus-5", want: "our-deployment"},
		{asked: "claude-haiku-5-5", prompt: 100_001, want: "claude-haiku-5-5 (long)"},
		{asked: "claude-opus-5", rate: "fast", want: "claude-opus-5 (fast)"},
		{asked: "free (local)", want: Other},
		{asked: "\x1b[2J", want: Other},
	} {
		if got := own.Name(tt.asked, tt.answered, tt.rate, tt.prompt); got != tt.want {
			t.Errorf("%+v is counted as %q", tt, got)
		}
	}
}

func TestCost(t *testing.T) {
	opus := Use{Model: "claude-opus-5", Input: 1e6, Output: 1e6, CacheRead: 1e6, CacheWrite: 2e6, HourWrite: 1e6, Searches: 100}
	for want, sum := range map[string]Sum{
		"$47.75":           Prices{}.Sum(opus), // 5 + 25 + 0.50 + 6.25 + 10 + 1
		"$47.75 + unknown": Prices{}.Sum(opus, Use{Model: "new", Input: 1}),
		"unknown":          Prices{}.Sum(Use{Model: "new", Input: 1}),
		"$8.00":            Prices{{Model: opus.Model, Input: "1", Output: "2"}}.Sum(opus),
		"~<$0.01":          Prices{}.Sum(Use{Model: opus.Model, Input: 1, Estimated: 1}),
		"$0.00":            Prices{}.Sum(Use{Model: "qwen (local)", Input: 1e6}),
	} {
		if sum.Cost() != want {
			t.Errorf("got %s, want %s", sum.Cost(), want)
		}
	}
}

func TestWhenABudgetIsSpent(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	used := Usage{}.With(Use{Model: "claude-opus-5", Input: 1e6}, noon)
	unpriced := used.With(Use{Model: "new", Input: 1}, noon)
	for _, tt := range []struct {
		budget Budget
		used   Usage
		later  time.Duration
		want   string
	}{
		{Budget{}, unpriced, 0, ""},
		{Budget{Total: "$5.01", Daily: "1.1M tokens"}, used, 0, ""},
		{Budget{Total: "$5"}, used, 24 * time.Hour, "$5 is spent"},
		{Budget{Daily: "1M tokens"}, used, 11 * time.Hour, "a day is spent"},
		{Budget{Daily: "1M tokens"}, used, 12 * time.Hour, ""},
		{Budget{Total: "5.01 USD", Daily: "1.1M"}, used, 0, ""},
		{Budget{Total: "5usd"}, used, 0, "5usd is spent"},
		{Budget{Total: "1M"}, used, 0, "1M is spent"},
		{Budget{Total: "$99"}, unpriced, 0, "new has no price"},
		{Budget{Total: "$99"}, Usage{Lost: &Budget{Total: "$99"}}, 0, "cannot be read"},
		{Budget{Total: "$100"}, Usage{Lost: &Budget{Total: "$99"}}, 0, ""},
	} {
		why, until := tt.budget.Spent(tt.used, nil, noon.Add(tt.later))
		if !strings.Contains(why, tt.want) || (why == "") != (tt.want == "") || until.Equal(noon.Add(12*time.Hour)) != strings.Contains(why, "a day") {
			t.Errorf("%+v: %q, until %v", tt, why, until)
		}
	}
}

func TestInventedModelsDoNotGrowTheTotals(t *testing.T) {
	var u Usage
	for i := range 500 {
		u = u.With(Use{Model: fmt.Sprint("m", i), Input: 1}, time.Now())
	}
	if len(u.Total) != maxModels+1 || (Prices{}).Sum(u.Total...).Tokens != 500 {
		t.Errorf("the totals are %v", u.Total)
	}
}
