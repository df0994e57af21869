package forge

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"cage.dev/cage/e2e/world/graphql"
)

// Budget is one of a user's hourly allowances, which all their tokens share.
type Budget struct {
	Login string `json:"login"`
	// GraphQL tells it from the one for REST.
	GraphQL bool `json:"graphQL,omitempty"`
}

// Shortage leaves nothing of a budget for a time.
type Shortage struct {
	Budget
	For time.Duration `json:"for"`
}

const hourlyLimit = 5000

type allowance struct {
	used  int
	reset time.Time
}

func (f *Forge) allowance(b Budget) *allowance {
	if a := f.budgets[b]; a == nil || !time.Now().Before(a.reset) {
		f.budgets[b] = &allowance{reset: now().Add(time.Hour)}
	}
	return f.budgets[b]
}

// Exhaust spends a budget.
func (f *Forge) Exhaust(s Shortage) (None, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.budgets[s.Budget] = &allowance{hourlyLimit, now().Add(s.For)}
	return None{}, nil
}

// Used returns how much of a budget is spent.
func (f *Forge) Used(b Budget) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.allowance(b).used, nil
}

func (c *call) budget() *allowance {
	return c.allowance(Budget{c.grant.Login, c.req.URL.Path == "/graphql"})
}

// charge takes a request from the budget, unless it is free, and says what is left.
func (c *call) charge(header http.Header, free bool) {
	a, resource := c.budget(), "core"
	if !free {
		a.used = min(a.used+1, hourlyLimit)
	}
	if c.req.URL.Path == "/graphql" {
		resource = "graphql"
	}
	header.Set("X-Ratelimit-Resource", resource)
	for name, value := range map[string]int{"Limit": hourlyLimit, "Used": a.used, "Remaining": hourlyLimit - a.used, "Reset": int(a.reset.Unix())} {
		header.Set("X-Ratelimit-"+name, strconv.Itoa(value))
	}
}

// overBudget answers as GitHub does: GraphQL with status 200.
func (c *call) overBudget() (any, error) {
	message := fmt.Sprintf("API rate limit exceeded for user ID %d.", c.viewer.DatabaseID)
	if c.req.URL.Path == "/graphql" {
		return graphql.Response{Errors: []graphql.Error{{Type: "RATE_LIMITED", Message: message}}}, nil
	}
	return nil, problem{http.StatusForbidden, message}
}
