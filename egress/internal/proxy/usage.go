package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/spend"
	"cage.dev/cage/egress/internal/meter"
	"cage.dev/cage/egress/internal/modelapi"
	"cage.dev/cage/egress/internal/rules"
)

// modelCall is one that is being counted.
type modelCall struct {
	modelapi.Reply
	// sent says that the provider has the request, and declined that it has turned that down.
	sent     atomic.Bool
	declined bool
	// cut says that the provider has broken its reply off.
	cut bool
	end func()
}

// Usage returns the totals of the sandbox's model calls.
func (s *Server) Usage() *spend.Usage { return new(s.usage.Totals()) }

// beginModelCall holds a write to a model API to the budget.
func (x *exchange) beginModelCall(ctx context.Context) error {
	p := x.server.state.Load().policy
	api, isModel := rules.ModelOf(x.state.policy, x.request)
	if !isModel || !x.request.Writes() {
		return nil
	}
	call, known := api.Call(x.request.Path)
	counted := known && !x.asked.Background && x.in.Method == http.MethodPost && len(x.request.Overrides) == 0
	searches := rules.MayBeUnder(x.request.Path, api.PathPrefix+policy.OpenAISearch)
	switch {
	case searches && p.Mode != policy.Open:
		return &denial{rule: rules.ProviderFetch, detail: string(modelapi.FetchURL)}
	case counted && call.Free, !counted && p.Budget == spend.Budget{} && (searches || x.decision.Rule == rules.AllowRule || x.ownToken()):
		return nil
	case !counted:
		return &denial{rule: rules.Unmetered}
	}
	asked, local := x.asked.At(call), map[bool]string{true: spend.Local}[api.Local]
	most := asked.Most()
	most.Model = p.Prices.Name(asked.Model, "", local, most.Prompt())
	if _, priced := p.Prices.Of(most.Model); !priced && p.Budget.InDollars() {
		why := fmt.Sprintf("the budget is in dollars, and %s has no price", most.Model)
		x.server.noteTrouble(&report.ModelTrouble{State: report.AgentFailed, Reason: why})
		return &denial{rule: rules.Budget, detail: why}
	}
	record, err := x.server.usage.Begin(ctx, most, func() (spend.Budget, spend.Prices) {
		p := x.server.state.Load().policy
		return p.Budget, p.Prices
	})
	if spent, ok := errors.AsType[*meter.Spent](err); ok {
		x.server.noteTrouble(&report.ModelTrouble{State: report.AgentOverBudget, Reason: spent.Why, Until: spent.Until})
	}
	if err != nil {
		return &denial{rule: rules.Budget, detail: err.Error()}
	}
	began := time.Now()
	x.call = &modelCall{end: sync.OnceFunc(func() {
		if !x.call.sent.Load() || x.call.declined {
			record(nil)
			return
		}
		used, rate := x.call.Used(asked, time.Since(began))
		used.Model = p.Prices.Name(asked.Model, used.Model, cmp.Or(local, rate), used.Prompt())
		if record(&used); used.Estimated > 0 && ctx.Err() == nil && x.replying && (x.call.cut || x.call.Malformed()) {
			why := "the model's last reply " + map[bool]string{true: "was cut off", false: "is malformed"}[x.call.cut]
			x.server.noteTrouble(&report.ModelTrouble{State: report.AgentFailed, Reason: why})
		}
	})}
	return nil
}

// ownToken reports whether the request carries a token of the user's for other things, and no model's key.
func (x *exchange) ownToken() bool {
	return len(x.swaps) > 0 && !slices.ContainsFunc(x.swaps, func(s rules.Swap) bool { return s.Credential.IsModelKey() })
}

// traced tells the call once the provider has its request.
func (c *modelCall) traced(out *http.Request) *http.Request {
	return out.WithContext(httptrace.WithClientTrace(out.Context(), &httptrace.ClientTrace{WroteHeaders: func() { c.sent.Store(true) }}))
}

// reads returns the body to read in place of a reply's. A gateway that has timed out does not know what its provider has done.
func (c *modelCall) reads(reply *http.Response, body io.Reader) io.Reader {
	c.declined = reply.StatusCode/100 != 2 && reply.StatusCode != http.StatusGatewayTimeout
	c.Framed = reply.Header.Get("Content-Type") == "application/vnd.amazon.eventstream"
	return io.TeeReader(body, c)
}
