// Package spend counts what model calls use, prices it, and holds it to a budget.
//
// +kubebuilder:object:generate=true
package spend

import (
	"slices"
	"time"
)

// Use is what the calls to one model have used.
type Use struct {
	// Model is its name. A rate other than the usual one follows in parentheses: long, fast, priority or local.
	Model string `json:"model"`
	// Calls counts those that the provider took.
	Calls int64 `json:"calls"`
	// Estimated counts the calls among them that ended before the provider said what they used. Their tokens are an upper bound.
	// +optional
	Estimated int64 `json:"estimated,omitempty"`
	// Input counts the tokens of prompts, apart from those read from or written to the provider's cache.
	Input int64 `json:"input"`
	// Output counts the tokens of replies, with those of thinking.
	Output int64 `json:"output"`
	// CacheRead counts the tokens read from the cache.
	CacheRead int64 `json:"cacheRead"`
	// CacheWrite counts the tokens written to it.
	CacheWrite int64 `json:"cacheWrite"`
	// HourWrite counts those among them that are kept for an hour, at twice the price of input.
	// +optional
	HourWrite int64 `json:"hourWrite,omitempty"`
	// Searches counts Anthropic's web searches, at a cent each.
	// +optional
	Searches int64 `json:"searches,omitempty"`
}

// Prompt counts all the tokens that were sent.
func (u Use) Prompt() int64 { return u.Input + u.CacheRead + u.CacheWrite }

// Plus adds the counts of another use.
func (u Use) Plus(o Use) Use {
	return Use{
		u.Model, u.Calls + o.Calls, u.Estimated + o.Estimated, u.Input + o.Input, u.Output + o.Output,
		u.CacheRead + o.CacheRead, u.CacheWrite + o.CacheWrite, u.HourWrite + o.HourWrite, u.Searches + o.Searches,
	}
}

// Usage is all that a sandbox has used.
type Usage struct {
	// Total is by model, over the life of the workspace.
	// +optional
	// +listType=atomic
	Total []Use `json:"total,omitempty"`
	// Day is the last day with a call, in UTC.
	// +optional
	Day string `json:"day,omitempty"`
	// OnDay is the part of Total from that day.
	// +optional
	// +listType=atomic
	OnDay []Use `json:"onDay,omitempty"`
	// Lost is set if earlier totals could not be read. It is the budget of that time, which counts as spent.
	// +optional
	Lost *Budget `json:"lost,omitempty"`
}

// Other stands for the models past the first maxModels, and for one whose name is none.
const (
	Other     = "other"
	maxModels = 64
)

// With returns the usage after a call at that time.
func (u Usage) With(use Use, now time.Time) Usage {
	return Usage{Total: Merge(u.Total, []Use{use}), Day: max(u.Day, day(now)), OnDay: Merge(u.Today(now), []Use{use}), Lost: u.Lost}
}

// Merge returns two lists of uses as one, by model.
func Merge(uses, more []Use) []Use {
	uses = slices.Clone(uses)
	for _, use := range more {
		named := func(o Use) bool { return o.Model == use.Model }
		if len(uses) >= maxModels && !slices.ContainsFunc(uses, named) {
			use.Model = Other
		}
		if i := slices.IndexFunc(uses, named); i >= 0 {
			uses[i] = uses[i].Plus(use)
		} else {
			uses = append(uses, use)
		}
	}
	return uses
}

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// Today returns what has been used since midnight, in UTC.
func (u Usage) Today(now time.Time) []Use {
	if u.Day < day(now) {
		return nil
	}
	return u.OnDay
}

// Since returns what has been used since the totals were as in earlier.
func Since(earlier, uses []Use) (added []Use) {
	for _, u := range uses {
		for _, e := range earlier {
			if e.Model == u.Model {
				u = u.Plus(Use{"", -e.Calls, -e.Estimated, -e.Input, -e.Output, -e.CacheRead, -e.CacheWrite, -e.HourWrite, -e.Searches})
			}
		}
		if u.Calls > 0 {
			added = append(added, u)
		}
	}
	return added
}
