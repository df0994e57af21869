package proxy

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/dial"
	"cage.dev/cage/egress/internal/modelapi"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/internal/spool"
	"cage.dev/cage/egress/scan"
)

// exchange is one request on its way through. Each step fills in more of it.
type exchange struct {
	server *Server
	state  *state
	client *client
	w      http.ResponseWriter
	in     *http.Request

	about     subject
	request   rules.Request
	websocket bool
	decision  rules.Decision
	// guarded says that the host has a credential bound to it, or is a model API.
	guarded bool
	swaps   []rules.Swap
	// pullToken goes out in place of its credential's value.
	pullToken pullToken

	// body is what was scanned and will go out. What the push scanner reads instead has none.
	body   *spool.Body
	masked []scan.Finding
	// asked is what a body asks of a model, and call is set once that is being counted.
	asked  modelapi.Request
	isJSON bool
	call   *modelCall
	// notFetch says that it only calls itself a git fetch.
	notFetch bool
	// anonymous is the decision on a request to the git host, should it be for none of the sandbox's repositories.
	anonymous rules.Decision
	// header is what goes out, and charged says that the allowance has paid for the request.
	header  http.Header
	charged bool
	route   *dial.Route

	// replying says that the origin's reply has begun, so that no other can be sent.
	replying bool
	replyErr error
	// interrupted says that the connection's deadlines have been spent.
	interrupted bool
}

func (s *Server) serveHTTP(serving context.Context, w http.ResponseWriter, r *http.Request) {
	x := &exchange{server: s, state: s.state.Load(), client: r.Context().Value(clientKey{}).(*client), w: w, in: r}
	var err error
	if r.Method == http.MethodConnect {
		if err = s.connect(serving, x); err != nil {
			x.about = subject{action: r.Method, host: x.state.safe(r.Host)}
		}
	} else {
		err = x.run()
	}
	if err == nil {
		return
	}
	if x.replying || errors.Is(err, context.Canceled) {
		if d, ok := errors.AsType[*denial](err); ok {
			s.recordDenial(x.about, x.withNeeds(d))
		}
		panic(http.ErrAbortHandler) // The client must see an error, not a clean end.
	}
	x.deliver(x.answerTo(err))
}

// run takes the steps in order. Nothing reaches the network, not even a name, before the last.
func (x *exchange) run() error {
	if err := x.readHead(); err != nil {
		return err
	}
	select {
	case x.server.requests <- struct{}{}:
		defer func() { <-x.server.requests }()
	default:
		return &denial{rule: rules.Busy, detail: "too many requests are open"}
	}
	defer func() {
		if x.body != nil {
			x.body.Close()
		}
		if x.call != nil {
			x.call.end()
		}
	}()
	if x.request.Host == report.InsideHost {
		return x.serveInside(x.in.Context())
	}
	if err := x.judge(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(x.in.Context())
	defer cancel(nil)
	defer x.server.openRequests.add(&openRequest{judge: x.judgeAgain, private: x.decision.Private, end: func(d rules.Decision) {
		cancel(denied(d))
		x.interrupt()
	}})()

	err := x.inspectBody(ctx)
	if err == nil {
		err = x.settle()
	}
	if err == nil && x.decision.Rule == rules.Read {
		err = x.charge()
	}
	if err == nil {
		err = x.beginModelCall(ctx)
	}
	if err == nil {
		err = x.findRoute(ctx)
	}
	if err == nil {
		err = x.forward(ctx)
		if x.toForge() { // The dispatcher may have a refusal, a push or a pull request to report.
			x.server.announce()
		}
	}
	if ctx.Err() != nil {
		x.interrupted = true
		return context.Cause(ctx)
	}
	return err
}

// judge applies the host rules and the credentials' scope.
func (x *exchange) judge() error {
	p, now := x.state.policy, x.server.options.Now()
	if x.decision = rules.Decide(p, x.request, now); !x.decision.Allowed {
		return denied(x.decision)
	}
	if isGRPC(x.in.Header.Get("Content-Type")) {
		return &denial{rule: rules.GRPC}
	}
	x.guarded = !x.toForge() && rules.Guarded(p, x.request.Host)
	if x.websocket && (x.guarded || x.toForge() || rules.ToolLimits(p, x.request) != nil) {
		return &denial{rule: rules.Upgrade, detail: "a git host, a model API and a host with a credential take no WebSocket"}
	}
	if !x.guarded {
		return nil
	}
	var headers []rules.Field
	for name, values := range x.in.Header {
		for _, value := range values {
			headers = append(headers, rules.Field{Name: name, Value: value})
		}
	}
	var d rules.Decision
	if x.swaps, d = rules.DecideKeys(p, x.request, headers, x.in.URL.RawQuery, now); !d.Allowed {
		if _, isModel := rules.ModelOf(p, x.request); isModel && d.Rule == rules.CredentialExpired {
			x.server.noteTrouble(&report.ModelTrouble{State: report.AgentFailed, Reason: "the model's credential has expired: run cage auth set " + d.Name})
		}
		return denied(d)
	}
	return nil
}

// settle makes the last decision, now that the body is in: a slow one must not keep a rule that has since ended.
func (x *exchange) settle() error {
	st, now := x.server.state.Load(), x.server.options.Now()
	if x.body != nil {
		if x.request.Git == rules.Fetch {
			content, err := x.content()
			x.notFetch = err != nil || !rules.IsFetch(content)
		}
		d := x.judgeAs(x.settled(), st, now)
		if d.Allowed && x.decision.Private && !d.Private {
			d = rules.Decision{Rule: rules.PrivateAddress}
		}
		if !d.Allowed {
			return denied(d)
		}
		x.decision = d
	}
	if x.toForge() {
		x.anonymous = rules.DecideAnonymous(st.policy, x.settled(), now)
	}
	x.header = x.outboundHeader()
	return nil
}

// settled is the request as its body has shown it to be.
func (x *exchange) settled() rules.Request {
	r := x.request
	if x.notFetch {
		r.Git = rules.NotGit
	}
	return r
}

func (x *exchange) judgeAgain(st *state, now time.Time) rules.Decision {
	return x.judgeAs(x.request, st, now)
}

func (x *exchange) judgeAs(r rules.Request, st *state, now time.Time) rules.Decision {
	for _, swap := range x.swaps {
		if d := rules.DecideUse(st.policy, swap.Credential, r, now); !d.Allowed {
			return d
		}
	}
	return rules.Decide(st.policy, r, now)
}

func (x *exchange) toForge() bool { return x.decision.Rule == rules.Forge }

// interrupt wakes a handler that waits for the client, leaving time to send a refusal.
func (x *exchange) interrupt() {
	control := http.NewResponseController(x.w)
	// Both fail only on a connection that has already ended.
	_ = control.SetReadDeadline(time.Now())
	_ = control.SetWriteDeadline(time.Now().Add(time.Second))
}

func (x *exchange) findRoute(ctx context.Context) error {
	if x.toForge() {
		x.server.tally.handedOver.Add(1)
		return nil
	}
	line := audit.Record{Verdict: audit.Allowed, Rule: string(x.decision.Rule), Detail: x.decision.Name}
	for _, swap := range x.swaps {
		line.Detail = strings.TrimSpace(line.Detail + " with credential " + swap.Credential.Name)
	}
	if len(x.masked) > 0 {
		findings := listed("the body", x.masked)
		line = audit.Record{Verdict: audit.Masked, Rule: string(rules.SecretMasked), Detail: describe(findings), Findings: findings}
	}
	var err error
	x.route, err = x.server.route(ctx, x.state, x.request.Endpoint, x.decision, x.about, line)
	return err
}
