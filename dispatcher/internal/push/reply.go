package push

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/wire"
)

// keepAliveEvery is the longest silence while a push is examined. It is git's own default.
const keepAliveEvery = 5 * time.Second

// verdict is what the agent is told of a push.
type verdict struct {
	// rule is empty if nothing was refused.
	rule     string
	text     string
	statuses []wire.Status
}

// reply is the answer to one push request.
type reply struct {
	w       http.ResponseWriter
	request wire.Push
	stop    chan struct{}
}

// progress counts the objects of a scan.
type progress struct{ scanned, total atomic.Int64 }

// worthShowing is the number of objects from which a scan shows its progress.
const worthShowing = 200

// keepAlive shows the client that the push goes on, and how far a long scan is, until finish.
func (r *reply) keepAlive(scan *progress) {
	stop := make(chan struct{})
	r.stop = stop
	go func() {
		ended := false
		show := func() {
			if scanned, total := scan.scanned.Load(), scan.total.Load(); total >= worthShowing && !ended {
				ended = scanned == total
				r.write(r.request.Progress(fmt.Sprintf("cage: scanning for secrets: %d%% (%d/%d)%s",
					100*scanned/total, scanned, total, map[bool]string{false: "\r", true: ", done.\n"}[ended])))
			}
		}
		for seconds, alive := time.Tick(time.Second), time.Tick(keepAliveEvery); ; {
			select {
			case <-stop:
				show()
				stop <- struct{}{}
				return
			case <-seconds:
				show()
			case <-alive:
				r.write(r.request.KeepAlive())
			}
		}
	}()
}

// stopKeepAlive returns when no keep-alive is being written, or will be.
func (r *reply) stopKeepAlive() {
	if r.stop != nil {
		r.stop <- struct{}{}
		<-r.stop
		r.stop = nil
	}
}

func (r *reply) finish(v verdict) {
	r.stopKeepAlive()
	if v.rule != "" {
		r.w.Header().Set(refusal.RuleHeader, v.rule) // Too late after a keep-alive, but the text names it too.
	}
	if v.rule != "" && !r.request.Report {
		// Such a client would take any 200 for success.
		http.Error(r.w, v.text, http.StatusForbidden)
		return
	}
	r.write(r.request.Reply(v.text, v.statuses))
}

// write fails only if the agent has gone, which ends the request's context.
func (r *reply) write(data string) {
	r.w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
	r.w.Header().Set("Cache-Control", "no-cache")
	if data != "" {
		_, _ = io.WriteString(r.w, data)
		_ = http.NewResponseController(r.w).Flush()
	}
}
