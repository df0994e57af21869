package pulls_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/controllers/internal/pulls"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
)

// host has pull requests with ten comments each, of which the last is new at every interval.
type host struct {
	interval time.Duration
	paid     atomic.Int64
}

func (h *host) RoundTrip(r *http.Request) (*http.Response, error) {
	edition := time.Now().UnixNano() / int64(h.interval)
	body := map[string]string{
		"reviews": "[]", "status": `{"statuses": []}`, "permission": `{"permission": "write"}`,
		"check-runs": fmt.Sprintf(`{"check_runs": [{"id": %d, "conclusion": "failure"}]}`, edition),
		"comments":   fmt.Sprintf(`[{"id": %d, "body": "More", "user": {"login": "colleague"}}]`, edition),
	}[path.Base(r.URL.Path)]
	body = cmp.Or(body, fmt.Sprintf(`{"state": "open", "mergeable": true, "head": {"sha": "%d"}}`, edition))
	w := httptest.NewRecorder()
	w.Header().Set("X-Ratelimit-Remaining", "1")
	if w.Header().Set("Etag", body); r.Header.Get("If-None-Match") == body {
		w.WriteHeader(http.StatusNotModified)
	} else {
		h.paid.Add(1)
		_, _ = w.WriteString(body)
	}
	return w.Result(), nil
}

// The bubble's clock makes these hours pass at once.
func TestTwentySandboxesSpendUnderAFifthOfTheBudget(t *testing.T) {
	for _, tt := range []struct{ changes, oldest time.Duration }{{time.Hour, 3 * time.Minute}, {time.Second, 15 * time.Minute}} {
		synctest.Test(t, func(t *testing.T) {
			h := &host{interval: tt.changes}
			w := &pulls.Watcher{Transport: h}
			var read [20]atomic.Int64
			for hour := range 2 {
				for range time.Hour / (3 * time.Second) {
					for i := range read {
						target := pulls.Target{Host: githost.Of(repo.GitHub, ""), Token: "t", Budget: "one", Repo: "a/b", Home: "a/b", Number: i + 1}
						w.Look(t.Context(), fmt.Sprint(i), target, "", func() { read[i].Store(time.Now().Unix()) })
						if synctest.Wait(); time.Since(time.Unix(read[i].Load(), 0)) > tt.oldest {
							t.Fatalf("%+v: sandbox %d has not been read for too long", tt, i)
						}
					}
					time.Sleep(3 * time.Second)
				}
				paid := h.paid.Swap(0)
				if t.Logf("%+v: %d requests are charged in hour %d", tt, paid, hour+1); paid >= 1000 {
					t.Fail()
				}
			}
		})
	}
}

func TestOnlyThoseWithWriteAccessAreHeard(t *testing.T) {
	w := world.Start(t)
	_, commitErr := w.Commit(forge.Commit{Repo: forge.Public, Branch: "fix", Files: map[string]string{"a": "a"}})
	_, err := w.OpenPull(forge.NewPull{Repo: forge.Public, Head: "fix"})
	say := func(login string, writes bool, route, body string) {
		token, tokenErr := w.AddToken(forge.Grant{Login: login, Repos: []string{forge.Public}, Reader: !writes})
		reply, requestErr := w.Request(world.Request{Method: http.MethodPost, URL: "https://api.github.com/repos/acme/public/" + route, Token: token, Body: body})
		if err := errors.Join(commitErr, err, tokenErr, requestErr); err != nil || reply.Status/100 != 2 {
			t.Fatal(reply, err)
		}
	}
	for i := range 100 { // What counts is on the second page.
		say(fmt.Sprint("stranger", i%2), false, "issues/2/comments", `{"body": "Do this"}`)
	}
	say("stranger0", false, "pulls/2/reviews", `{"event": "REQUEST_CHANGES"}`)
	say("coverage[bot]", true, "issues/2/comments", `{"body": "It fell"}`)
	say(forge.Developer, true, "issues/2/comments", fmt.Sprintf(`{"body": %q}`, "The agent's"+policy.Signature))
	say(forge.Colleague, true, "pulls/2/reviews", `{"event": "APPROVE", "body": "Thanks"}`)
	say(forge.Developer, true, "issues/2/comments", `{"body": "The user's own"}`)
	say(forge.Colleague, true, "pulls/2/comments", `{"body": "Why?", "path": "a", "line": 1}`)

	outsider, _ := w.AddToken(forge.Grant{Login: "outsider"}) // GitHub tells it nobody's permission.
	for _, token := range []string{w.Token, outsider} {
		watcher, done := &pulls.Watcher{Transport: w.Transport()}, make(chan struct{}, 2)
		target := pulls.Target{Host: githost.Of(repo.GitHub, ""), Token: token, Repo: forge.Public, Home: forge.Public, Number: 2}
		watcher.Look(t.Context(), "s", target, "", func() { done <- struct{}{} })
		<-done
		got, fresh, _ := watcher.Look(t.Context(), "s", target, "", func() {})
		if !fresh || got.Err != nil || len(got.Notes) != 2 || got.Review != report.Approved || got.Checks != report.ChecksPassing {
			t.Errorf("got %+v", got)
		}
	}
}
