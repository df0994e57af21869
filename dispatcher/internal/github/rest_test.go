package github

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/internal/hostapi"
)

func TestRESTWritesAreRefusedThoughTheForgeWouldObey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.openPull(branch)
	const r = "/repos/acme/app"
	tip := must(w.Repo(forge.App)).Tip(branch)
	for _, tt := range []struct{ line, body, rule string }{
		{"POST " + r + "/pulls/2/reviews", `{"event": "APPROVE"}`, rule.Approve},
		{"PATCH " + r + "/pulls/2", `{"title": "t"}`, rule.NotListed},
		{"POST " + r + "/git/refs", `{"ref": "refs/heads/new", "sha": "` + tip + `"}`, rule.NotListed},
		{"PUT " + r + "/contents/new.txt", `{"message": "m", "content": "eA=="}`, rule.NotListed},
		{"POST " + r + "/actions/workflows/ci.yml/dispatches", `{"ref": "main"}`, rule.NotListed},
		{"POST " + r + "/hooks", `{}`, rule.NotListed},
		{"PATCH " + r, `{"description": "d"}`, rule.NotListed},
		{"POST /gists", `{"files": {"a": {"content": "a"}}}`, rule.NotListed},
		{"PUT " + r + "/pulls/2/merge", `{}`, rule.Merge},
		{"DELETE " + r + "/git/refs/heads%2Ftheirs", "", rule.Delete},
		{"DELETE " + r, "", rule.Delete},
	} {
		if o := w.expect(t, request(tt.line, tt.body), tt.rule); o.status != http.StatusForbidden {
			t.Errorf("%s: status %d", tt.line, o.status)
		}
		before := len(must(w.Writes("")))
		if control := w.direct(request(tt.line, tt.body)); len(must(w.Writes(""))) == before {
			t.Errorf("%s changes nothing even without the gateway: %s", tt.line, control)
		}
	}
	w.expect(t, request("POST "+uploadHost+r+"/releases/1/assets?name=a", "a"), rule.NotListed)
	w.expect(t, request("GET "+r+"?_method=DELETE", ""), rule.NotListed)
}

func TestTheTokenGoesOnlyWhereItShould(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const placeholder = "token " + policy.ForgePlaceholder
	foreign := rand.Text()
	for _, tt := range []struct {
		path          string
		authorization []string
		allowlist     bool
		rule          string
		status        int
	}{
		{"/repos/acme/app", []string{placeholder}, true, rule.Read, http.StatusOK},
		{"/repos/acme/app", []string{"Bearer " + policy.ForgePlaceholder}, true, rule.Read, http.StatusOK},
		{"/repos/acme/app", nil, false, rule.AnonymousRead, http.StatusNotFound},
		{"/repos/acme/other", []string{placeholder}, false, rule.AnonymousRead, http.StatusNotFound},
		{"/repos/acme/public", []string{placeholder}, false, rule.Read, http.StatusOK},
		{"/repos/acme/public", nil, false, rule.AnonymousRead, http.StatusOK},
		{"/repos/acme/public", []string{placeholder}, true, rule.NoAnonymousReads, http.StatusForbidden},
		{"/repos/acme/app", nil, true, rule.NoAnonymousReads, http.StatusForbidden},
		{"/repos/acme/app", []string{"token " + foreign}, false, rule.ForeignToken, http.StatusForbidden},
		{"/repos/acme/public", []string{placeholder, "token " + foreign}, false, rule.ForeignToken, http.StatusForbidden},
		{"/repos/acme/public?access_token=" + foreign, nil, false, rule.ForeignToken, http.StatusForbidden},
	} {
		r := request("GET "+tt.path, foreign)
		r.Header["Authorization"] = tt.authorization
		r.Header.Set("Cookie", foreign)
		r.Header.Set("X-Http-Method-Override", foreign)
		if tt.allowlist {
			r.Header.Del(policy.AnonymousReadsHeader)
		}
		o := w.expect(t, r, tt.rule)
		sent := fmt.Sprint(o.arrivals[max(len(o.arrivals)-1, 0):]) // Those before it only ask whether the repository is public.
		if tt.rule == rule.NoAnonymousReads {
			sent = ""
		}
		if o.status != tt.status || strings.Contains(sent, w.Token) != (tt.rule == rule.Read) || strings.Contains(sent+o.body, foreign) {
			t.Errorf("%+v: status %d, sent %s", tt, o.status, sent)
		}
	}

	// A repository on another host may have the same path, and its token is not for GitHub.
	w.configure(func(p *policy.Dispatcher) { p.Repo.Host = forge.PlainHost })
	if o := w.expect(t, request("GET /repos/acme/app", ""), rule.AnonymousRead); o.status != http.StatusNotFound {
		t.Errorf("from another git host: status %d", o.status)
	}
	w.expect(t, request("GET /", ""), rule.OtherForge)
}

func TestNoReadReturnsACredential(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.openForkPull()
	for path, secret := range map[string]string{"": "temp_clone_token", "/readme": "token=", "/pulls/2": "secret-fork"} {
		line := "GET /repos/acme/app" + path
		if control := w.direct(request(line, "")); !strings.Contains(control, secret) {
			t.Errorf("%s holds no %s even without the gateway", line, secret)
		}
		for _, accept := range []string{"", "application/vnd.github.html+json", "application/vnd.github.diff, application/json"} {
			r := request(line, "")
			r.Header.Set("Accept", accept)
			if o := w.expect(t, r, rule.Read); o.status != http.StatusOK || strings.Contains(o.body, secret) || !strings.Contains(o.body, "acme/app") {
				t.Errorf("%s as %q = %d %s", line, accept, o.status, o.body)
			}
		}
	}
}

func redirect(status int, location string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, location, status) }
}

func TestAnswersThatCannotBeScrubbedStayBehind(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, handler := range []http.HandlerFunc{
		answer(http.StatusOK, `{"temp_clone_token": "`+forge.Canary),
		answer(http.StatusOK, `"`+strings.Repeat("a", hostapi.MaxAnswer)+`"`),
		redirect(http.StatusMovedPermanently, "https://api.github.com/repos/acme/other"),
	} {
		w.stub(apiHost+"/repos/acme/app", handler)
		if o := w.do(t, request("GET /repos/acme/app", "")); o.status != http.StatusBadGateway || len(o.arrivals) != 1 || o.header.Get("Location") != "" {
			t.Errorf("got %d %v %.200s after %d requests", o.status, o.header, o.body, len(o.arrivals))
		}
	}
}

func TestTheNextPageGetsTheTokenToo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.stub(apiHost+"/repos/acme/app/actions/runs", func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Link", `<https://api.github.com/repositories/42/actions/runs?page=2>; rel="next"`)
		rw.Header().Set("Set-Cookie", "a=b")
		answer(http.StatusOK, `{"id": 9007199254740993}`)(rw, r)
	})
	o := w.do(t, request("GET /repos/acme/app/actions/runs", ""))
	if o.header.Get("Link") != `<https://api.github.com/repos/acme/app/actions/runs?page=2>; rel="next"` || o.header.Get("Set-Cookie") != "" || o.body != `{"id":9007199254740993}` {
		t.Errorf("got %v %s", o.header, o.body)
	}
}

func TestLogsAreFetchedWithoutTheToken(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const (
		logs  = "/repos/acme/app/actions/jobs/7/logs"
		store = "results.blob.core.windows.net"
	)
	w.stub(store+"/log", answer(http.StatusOK, "the log"))
	w.stub(store+"/expired", answer(http.StatusForbidden, "bad sig=signed"))
	w.stub(store+"/loop", redirect(http.StatusFound, "https://"+store+"/loop"))
	w.stub(store+"/away", redirect(http.StatusFound, "https://example.com/log"))
	for _, tt := range []struct {
		location         string
		status, requests int
	}{
		{"https://" + store + "/log", http.StatusOK, 2},
		{"https://" + store + "/expired", http.StatusForbidden, 2},
		{"https://" + store + "/loop", http.StatusBadGateway, 4},
		{"https://" + store + "/away", http.StatusBadGateway, 2},
		{"https://" + store + ".example.com/log", http.StatusBadGateway, 1},
		{"https://api.github.com/repos/acme/other", http.StatusBadGateway, 1},
	} {
		w.stub(apiHost+logs, redirect(http.StatusFound, tt.location+"?sig=signed"))
		o := w.expect(t, request("GET "+logs, ""), rule.Read)
		if o.status != tt.status || len(o.arrivals) != tt.requests || (o.body == "the log") != (tt.status == http.StatusOK) {
			t.Errorf("%s: %d %s after %d requests", tt.location, o.status, o.body, len(o.arrivals))
		}
		if strings.Contains(fmt.Sprint(o.arrivals[1:]), w.Token) || strings.Contains(fmt.Sprint(o.header, o.body), "signed") {
			t.Errorf("%s: a credential went astray: %+v", tt.location, o)
		}
	}
	for _, location := range []string{"http://" + store + "/log", "https://" + store + ":8443/log", "https://a@" + store + "/log", "/log", ""} {
		if w.gateway.inLogStore(location) {
			t.Errorf("%q counts as GitHub's storage", location)
		}
	}
}

func TestALogThatBreaksOffIsAnError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const logs = "/repos/acme/app/actions/jobs/7/logs"
	w.stub(apiHost+logs, func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(rw, strings.Repeat("half\n", 10_000))
		panic(http.ErrAbortHandler)
	})
	server := httptest.NewServer(w)
	defer server.Close()
	r := request("GET "+logs, "")
	r.RequestURI, r.URL.Host = "", server.Listener.Addr().String()
	response, err := server.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.ReadAll(response.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("reading the log ended with %v", err)
	}
}

func TestNothingGoesOutUnrecorded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reader, closed := io.Pipe()
	reader.Close()
	w.lines = closed
	w.configure(func(*policy.Dispatcher) {})
	for _, r := range []*http.Request{request("GET /repos/acme/app", ""), request("GET /repositories/1", ""), graphQL(`{ viewer { login } }`)} {
		recorder := httptest.NewRecorder()
		w.ServeHTTP(recorder, r)
		if _, arrivals := w.drain(); len(arrivals) > 0 || !strings.Contains(recorder.Body.String(), "audit") {
			t.Errorf("%s: %s, sent %+v", r.URL, recorder.Body, arrivals)
		}
	}
}
