package spend

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Budget limits what a sandbox's model calls may use.
type Budget struct {
	// Total is for the life of the workspace, such as 20usd, $20 or 5M tokens. Default: no limit.
	// +optional
	Total Amount `json:"total,omitempty"`
	// Daily is for each day, from midnight in UTC. Default: no limit.
	// +optional
	Daily Amount `json:"daily,omitempty"`
}

// Amount is dollars or tokens.
//
// +kubebuilder:validation:Pattern=`^(\$[0-9]{1,7}(\.[0-9]{1,6})?|[0-9]{1,12}(\.[0-9]{1,6})?( ?(usd|USD)|[kMB]|[kMB]? tokens))$`
type Amount string

var amount = regexp.MustCompile(`^(?:\$([0-9]{1,7}(?:\.[0-9]{1,6})?)|([0-9]{1,12}(?:\.[0-9]{1,6})?)(?:\$|usd|dollars?)|([0-9]{1,12}(?:\.[0-9]{1,6})?)(?:([kmb])(?:tokens?)?|tokens?))$`)

// parse reads an amount as people type it. The unit is "$", or what multiplies a number of tokens. The number is "" for what is no amount.
func (a Amount) parse() (number, unit string) {
	switch m := amount.FindStringSubmatch(strings.ToLower(strings.Join(strings.Fields(string(a)), ""))); {
	case m == nil:
		return "", ""
	case m[3] == "":
		return m[1] + m[2], "$"
	default:
		return m[3], strings.NewReplacer("m", "M", "b", "B").Replace(m[4])
	}
}

// Set takes one limit as people type it: 20usd, $20, 5M or "5M tokens", or none. With /day after it, it is the daily one.
func (b *Budget) Set(text string) error {
	typed, daily := strings.CutSuffix(strings.ToLower(strings.Join(strings.Fields(text), "")), "/day")
	limit := map[bool]*Amount{false: &b.Total, true: &b.Daily}[daily]
	switch number, unit := Amount(typed).parse(); {
	case typed == "none":
		*limit = ""
	case number == "":
		return fmt.Errorf("%q is neither dollars, as in 20usd, nor tokens, as in 5M; add /day for a day's (a shell takes $20 for a variable)", text)
	case unit == "$":
		*limit = Amount(unit + number)
	default:
		*limit = Amount(number + unit + " tokens")
	}
	return nil
}

func (b Budget) String() string {
	if b.Daily == "" {
		return cmp.Or(string(b.Total), "none")
	}
	return strings.TrimPrefix(fmt.Sprintf("%s, and %s a day", b.Total, b.Daily), ", and ")
}

// InDollars reports whether a limit needs prices.
func (b Budget) InDollars() bool { return b.Total.inDollars() || b.Daily.inDollars() }

func (a Amount) inDollars() bool {
	_, unit := a.parse()
	return unit == "$"
}

// reached also holds for an amount that cannot be read.
func (a Amount) reached(s Sum) bool {
	number, unit := a.parse()
	limit, _ := strconv.ParseFloat(number+map[string]string{"k": "e3", "M": "e6", "B": "e9"}[unit], 64)
	if unit == "$" {
		return s.Dollars >= limit || s.Unpriced != nil
	}
	return a != "" && float64(s.Tokens) >= limit
}

// Spent says why no further call may begin, or is "". If only the day's limit is reached, until is when that ends.
func (b Budget) Spent(u Usage, p Prices, now time.Time) (why string, until time.Time) {
	words := func(limit Amount, period string, s Sum) string {
		if limit.inDollars() && s.Unpriced != nil {
			return fmt.Sprintf("the budget of %s%s cannot be kept: %s has no price", limit, period, s.Unpriced[0])
		}
		return fmt.Sprintf("the budget of %s%s is spent", limit, period)
	}
	switch total, today := p.Sum(u.Total...), p.Sum(u.Today(now)...); {
	case u.Lost != nil && *u.Lost == b && b != Budget{}:
		return "the earlier totals cannot be read, so the budget counts as spent until it is changed", until
	case b.Total.reached(total):
		return words(b.Total, "", total), until
	case b.Daily.reached(today):
		return words(b.Daily, " a day", today), now.UTC().Truncate(24 * time.Hour).Add(24 * time.Hour)
	}
	return "", until
}
