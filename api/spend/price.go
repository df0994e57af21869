package spend

import (
	"cmp"
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Price is a model's, in dollars for a million tokens.
type Price struct {
	// Model is the name that the agent asks for, or one that "cage usage" shows.
	// +kubebuilder:validation:MaxLength=128
	Model string `json:"model"`
	// Input is for the tokens of a prompt.
	Input Rate `json:"input"`
	// Output is for those of a reply.
	Output Rate `json:"output"`
	// CacheRead is for those read from the provider's cache. Default: as Input.
	// +optional
	CacheRead Rate `json:"cacheRead,omitempty"`
	// CacheWrite is for those written to it. Default: as Input.
	// +optional
	CacheWrite Rate `json:"cacheWrite,omitempty"`
}

// Rate is a number of dollars, such as 0.25.
//
// +kubebuilder:validation:Pattern=`^[0-9]{1,6}(\.[0-9]{1,6})?$`
type Rate string

func (r Rate) of(tokens int64) float64 {
	dollars, _ := strconv.ParseFloat(string(r), 64) // The schema has checked it.
	return dollars * float64(tokens) / 1e6
}

// Prices are a user's own, which come before cage's.
type Prices []Price

//go:embed prices.txt
var priceList string

type listed struct {
	Price
	// above is the size of prompt past which a long rate holds.
	above int64
}

var builtIn = sync.OnceValue(func() map[string]listed {
	all := map[string]listed{}
	for line := range strings.Lines(priceList) {
		if name, rates, _ := strings.Cut(line, ";"); !strings.HasPrefix(name, "#") {
			var l listed
			_, _ = fmt.Sscan(rates, &l.Input, &l.Output, &l.CacheRead, &l.CacheWrite, &l.above) // Most have no last number.
			all[name] = l
		}
	}
	return all
})

// Local is the rate of a model on the user's own machine, which costs nothing.
const Local = "local"

func (p Prices) own(model string) int {
	return slices.IndexFunc(p, func(price Price) bool { return price.Model == model })
}

// Of returns a model's price, if that is known.
func (p Prices) Of(model string) (Price, bool) {
	if i := p.own(model); i >= 0 {
		return p[i], true
	}
	l, known := builtIn()[model]
	return l.Price, known || strings.HasSuffix(model, " ("+Local+")")
}

var (
	plainName = regexp.MustCompile(`^[\w./:@-]{1,100}$`)
	// A reseller's name for a model has its maker in front, and a date or a version behind.
	wrapping = regexp.MustCompile(`^(.*/)?(([a-z-]+\.)?anthropic\.)?|([-@]20[0-9]{2}-?[0-9]{2}-?[0-9]{2})?(-v[0-9](:[0-9])?)?$`)
)

// Name says under which name a call is counted. The provider's word for the model
// comes first, unless the user has priced what the agent asked for. rate may be empty.
func (p Prices) Name(asked, answered, rate string, prompt int64) string {
	name := cmp.Or(answered, asked)
	if p.own(asked) >= 0 {
		name = asked
	}
	if _, known := p.Of(name); !known && rate != Local {
		short := wrapping.ReplaceAllString(name, "")
		if strings.HasPrefix(short, "claude") {
			short = strings.ReplaceAll(short, ".", "-")
		}
		if _, known := p.Of(short); known {
			name = short
		}
	}
	if !plainName.MatchString(name) {
		name = Other
	}
	if long, has := builtIn()[name+" (long)"]; has && rate == "" && prompt > long.above && p.own(name) < 0 {
		rate = "long"
	}
	if rate != "" {
		name += " (" + rate + ")"
	}
	return name
}

// Sum is some uses together.
//
// +kubebuilder:object:generate=false
type Sum struct {
	Tokens int64
	// Dollars leaves out the models in Unpriced.
	Dollars   float64
	Unpriced  []string
	Estimated bool
}

// Sum adds up uses, and prices them.
func (p Prices) Sum(uses ...Use) (s Sum) {
	for _, u := range uses {
		s.Tokens, s.Estimated = s.Tokens+u.Prompt()+u.Output, s.Estimated || u.Estimated > 0
		price, known := p.Of(u.Model)
		if !known {
			s.Unpriced = append(s.Unpriced, u.Model)
			continue
		}
		s.Dollars += price.Input.of(u.Input+2*u.HourWrite) + price.Output.of(u.Output) + cmp.Or(price.CacheRead, price.Input).of(u.CacheRead) +
			cmp.Or(price.CacheWrite, price.Input).of(u.CacheWrite-u.HourWrite) + float64(u.Searches)/100
	}
	return s
}

// Plus adds another sum.
func (s Sum) Plus(o Sum) Sum {
	return Sum{s.Tokens + o.Tokens, s.Dollars + o.Dollars, slices.Concat(s.Unpriced, o.Unpriced), s.Estimated || o.Estimated}
}

// Cost is the sum's, in words. A tilde marks an estimate.
func (s Sum) Cost() string {
	cost := fmt.Sprintf("%s$%.2f", s.mark(), s.Dollars)
	switch {
	case s.Unpriced != nil && s.Dollars == 0:
		return "unknown"
	case s.Unpriced != nil:
		return cost + " + unknown"
	case s.Dollars > 0 && s.Dollars < 0.01:
		return s.mark() + "<$0.01"
	}
	return cost
}

// Count is the sum's tokens, in few letters.
func (s Sum) Count() string {
	switch n := float64(s.Tokens); {
	case n >= 1e6:
		return fmt.Sprintf("%s%.1fM", s.mark(), n/1e6)
	case n >= 1e3:
		return fmt.Sprintf("%s%.1fk", s.mark(), n/1e3)
	}
	return fmt.Sprint(s.mark(), s.Tokens)
}

func (s Sum) mark() string { return map[bool]string{true: "~"}[s.Estimated] }

func (s Sum) String() string { return s.Count() + " tokens, cost " + s.Cost() }
