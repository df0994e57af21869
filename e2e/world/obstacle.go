package world

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"

	"cage.dev/cage/e2e/world/record"
)

// Obstacle stands between a site and the requests that match it. They are in the record all the same.
type Obstacle struct {
	// PathPrefix picks the requests, on any host. Mentions, if set, narrows them as in record.Filter.
	PathPrefix string `json:"pathPrefix"`
	Mentions   string `json:"mentions,omitempty"`
	// Limit, if set, is how many requests it catches. Later ones pass.
	Limit int `json:"limit,omitempty"`

	// Status answers in the site's place, with RetryAfter seconds if that is set.
	// Drop breaks the request off. With neither, a request waits until the obstacle is lifted.
	Status     int  `json:"status,omitempty"`
	RetryAfter int  `json:"retryAfter,omitempty"`
	Drop       bool `json:"drop,omitempty"`
	// Midway lets the site act and send half of its reply before the wait or the drop.
	Midway bool `json:"midway,omitempty"`
}

type placed struct {
	Obstacle
	caught int
	lifted chan struct{}
}

// obstacles are those in place, by ID. The zero value is ready.
type obstacles struct {
	mu   sync.Mutex
	last int
	all  map[int]*placed
}

func (o *obstacles) place(obstacle Obstacle) (int, error) {
	if !strings.HasPrefix(obstacle.PathPrefix, "/") {
		return 0, errors.New("an obstacle needs a path prefix")
	}
	if obstacle.Status != 0 && (obstacle.Status < 200 || obstacle.Status > 599 || obstacle.Drop || obstacle.Midway) {
		return 0, errors.New("an obstacle's status is from 200 to 599, and goes with neither drop nor midway")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.all == nil {
		o.all = map[int]*placed{}
	}
	o.last++
	o.all[o.last] = &placed{Obstacle: obstacle, lifted: make(chan struct{})}
	return o.last, nil
}

func (o *obstacles) caught(id int) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.all[id] == nil {
		return 0, fmt.Errorf("no obstacle %d is in place", id)
	}
	return o.all[id].caught, nil
}

func (o *obstacles) lift(id int) (none, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if p := o.all[id]; p != nil {
		close(p.lifted)
		delete(o.all, id)
	}
	return none{}, nil
}

// find returns the oldest obstacle that r meets, or nil.
func (o *obstacles) find(r *http.Request) *placed {
	entry := sync.OnceValue(func() record.Entry {
		e := record.Describe(record.HTTP, r)
		e.Body, _ = io.ReadAll(io.LimitReader(r.Body, record.BodyCap)) // The record has spooled it.
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(e.Body), r.Body))
		return e
	})
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(o.all)) {
		p := o.all[id]
		if (p.Limit == 0 || p.caught < p.Limit) && strings.HasPrefix(r.URL.Path, p.PathPrefix) && (p.Mentions == "" || entry().Mentions(p.Mentions)) {
			return p
		}
	}
	return nil
}

// count is called once the request is where the obstacle wants it, so that a test can rely on that.
func (o *obstacles) count(p *placed) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p.caught++
}

func (o *obstacles) before(site http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := o.find(r)
		if p == nil {
			site.ServeHTTP(w, r)
			return
		}
		rest := func() { site.ServeHTTP(w, r) }
		if p.Midway {
			rest = sendHalf(w, r, site)
		}
		o.count(p)
		switch {
		case p.Status != 0:
			if p.RetryAfter > 0 {
				w.Header().Set("Retry-After", strconv.Itoa(p.RetryAfter))
			}
			http.Error(w, http.StatusText(p.Status), p.Status)
			return
		case !p.Drop:
			select {
			case <-p.lifted:
				rest()
				return
			case <-r.Context().Done():
			}
		}
		panic(http.ErrAbortHandler)
	})
}

// sendHalf runs the site, sends half of its reply, and returns the function that sends the rest.
func sendHalf(w http.ResponseWriter, r *http.Request, site http.Handler) func() {
	reply := httptest.NewRecorder()
	site.ServeHTTP(reply, r)
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	// A client that has gone needs neither half.
	_, _ = w.Write(reply.Body.Next(reply.Body.Len() / 2))
	_ = http.NewResponseController(w).Flush()
	return func() { _, _ = reply.Body.WriteTo(w) }
}
