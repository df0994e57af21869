// Package pulls reads the state of the sandboxes' pull requests, within a share of each token's budget.
package pulls

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/internal/hostapi"
)

// The pause between two looks is a tenth of the time for which nothing has changed, within these bounds.
const minPause, maxPause = 3 * time.Second, time.Minute

// All the sandboxes of one credential share these requests. A fifth of GitHub's 5,000 an hour then leaves room for their pushes.
const (
	paidPerHour, paidBurst = 500, 200
	// freePerPaid weighs the requests that are not charged, which a git host limits too.
	freePerPaid = 40
)

// Target is a pull request, and the means to read it.
type Target struct {
	Host            githost.Host
	Token, Username string
	// Budget names the credential.
	Budget string
	// Home has the pull request, which comes from Repo.
	Repo, Home string
	Number     int
}

// Watcher is safe for concurrent use.
type Watcher struct {
	Transport http.RoundTripper

	mu      sync.Mutex
	watches map[string]*watch
	budgets map[string]*rate.Limiter
}

type watch struct {
	reader *reader
	busy   bool
	// last was read for the cause readFor.
	last    *Reading
	readFor string
	// It is read again at due or, for a new cause, at allowed.
	changed, due, allowed time.Time
}

// Look returns at once with the last reading for a sandbox, or nil, and how soon to look again. fresh says that the reading was
// begun since cause took its value. If another is due, Look starts it, and calls done when that has ended.
func (w *Watcher) Look(ctx context.Context, sandbox string, t Target, cause string, done func()) (last *Reading, fresh bool, next time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watches == nil {
		w.watches, w.budgets = map[string]*watch{}, map[string]*rate.Limiter{}
	}
	it := w.watches[sandbox]
	if it == nil || it.reader.Target != t {
		client := &hostapi.Client{Host: t.Host, Token: t.Token, Username: t.Username, Transport: w.Transport}
		it = &watch{reader: &reader{Target: t, client: client}}
		w.watches[sandbox] = it
	}
	due := it.due
	if fresh = it.last != nil && it.readFor == cause; !fresh {
		due = it.allowed
	}
	if !it.busy && !time.Now().Before(due) {
		it.busy = true
		go func() {
			w.read(ctx, it, cause)
			done()
		}()
	}
	return it.last, fresh, max(time.Until(due), minPause)
}

// Forget drops what is known of a sandbox's pull request.
func (w *Watcher) Forget(sandbox string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.watches, sandbox)
}

func (w *Watcher) read(ctx context.Context, it *watch, cause string) {
	reading, err := it.reader.read(ctx)
	if err != nil {
		reading = Reading{Err: err}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if it.last == nil || it.readFor != cause || fmt.Sprint(*it.last) != fmt.Sprint(reading) {
		it.changed = now
	}
	if it.allowed = now.Add(w.charge(it.reader)); hostapi.LimitedUntil(err).After(it.allowed) {
		it.allowed = hostapi.LimitedUntil(err)
	}
	pause := max(min(now.Sub(it.changed)/10, maxPause), minPause, it.allowed.Sub(now))
	it.last, it.readFor, it.due, it.busy = &reading, cause, now.Add(pause), false
}

// charge takes what a look has cost from its budget, and returns how long the next must wait. So the sandboxes take turns.
func (w *Watcher) charge(r *reader) (wait time.Duration) {
	budget := w.budgets[r.Budget]
	if budget == nil {
		budget = rate.NewLimiter(rate.Every(time.Hour/(paidPerHour*freePerPaid)), paidBurst*freePerPaid)
		w.budgets[r.Budget] = budget
	}
	for cost := int(r.client.Paid.Swap(0)*freePerPaid + r.client.Free.Swap(0)); cost > 0; cost -= budget.Burst() {
		wait = budget.ReserveN(time.Now(), min(cost, budget.Burst())).Delay()
	}
	return wait
}
