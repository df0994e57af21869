package proxy

import (
	"context"
	"sync"
	"time"

	"cage.dev/cage/egress/internal/rules"
)

// reviewInterval is how long a connection can outlive its rule. Looking at the
// clock, where a timer could be set, also works after the machine has slept.
const reviewInterval = 250 * time.Millisecond

// openRequest is a request or a raw connection that was allowed and has not ended.
type openRequest struct {
	// judge decides again, under another policy or at another time.
	judge func(*state, time.Time) rules.Decision
	// private says that it may be talking to a private address.
	private bool
	// end must not block.
	end func(rules.Decision)
}

type openRequests struct {
	mu   sync.Mutex
	open map[*openRequest]struct{}
}

// add returns the function that removes f, after which f.end is not called.
func (fs *openRequests) add(f *openRequest) func() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.open == nil {
		fs.open = map[*openRequest]struct{}{}
	}
	fs.open[f] = struct{}{}
	return func() {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		delete(fs.open, f)
	}
}

// review ends each open request that would be refused if it began now.
func (s *Server) review() {
	s.openRequests.mu.Lock()
	defer s.openRequests.mu.Unlock()
	st, now := s.state.Load(), s.options.Now()
	for f := range s.openRequests.open {
		d := f.judge(st, now)
		switch {
		case st.broken != nil:
			d = rules.Decision{Rule: rules.BadPolicy}
		case d.Allowed && f.private && !d.Private:
			d = rules.Decision{Rule: rules.PrivateAddress}
		}
		if !d.Allowed {
			delete(s.openRequests.open, f)
			f.end(d)
		}
	}
}

func (s *Server) reviewUntil(ctx context.Context) {
	ticker := time.NewTicker(reviewInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.review()
		case <-ctx.Done():
			return
		}
	}
}
