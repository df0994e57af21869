package upstream

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// slowForge takes and sends one byte at a time, each after its pause.
type slowForge struct{ take, answer, send time.Duration }

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f slowForge) RoundTrip(r *http.Request) (*http.Response, error) {
	var echo []byte
	for b := make([]byte, 1); ; echo = append(echo, b...) {
		if n, _ := r.Body.Read(b); n == 0 {
			break
		}
		if err := pause(r.Context(), f.take); err != nil {
			return nil, err
		}
	}
	if err := pause(r.Context(), f.answer); err != nil {
		return nil, err
	}
	from, to := io.Pipe()
	go func() {
		var err error
		for i := 0; i < len(echo) && err == nil; i++ {
			if err = pause(r.Context(), f.send); err == nil {
				_, err = to.Write(echo[i : i+1])
			}
		}
		to.CloseWithError(err)
	}()
	return &http.Response{Body: from}, nil
}

func TestOnlySilenceEndsARequest(t *testing.T) {
	const slow, hung = StallTimeout - time.Second, time.Hour
	for name, tt := range map[string]struct {
		forge  slowForge
		reader time.Duration
		ends   bool
	}{
		"slow at every step":  {forge: slowForge{slow, slow, slow}},
		"a slow reader":       {reader: hung},
		"takes nothing":       {forge: slowForge{take: hung}, ends: true},
		"never answers":       {forge: slowForge{answer: hung}, ends: true},
		"stops in its answer": {forge: slowForge{send: hung}, ends: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { // Its clock is simulated.
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://forge.test", strings.NewReader("pack"))
				var got []byte
				response, err := WithStallTimeout(tt.forge, StallTimeout).RoundTrip(request)
				if err == nil {
					defer response.Body.Close()
					time.Sleep(tt.reader)
					got, err = io.ReadAll(response.Body)
				}
				if ended := err != nil && strings.Contains(err.Error(), "silent for 1m30s"); ended != tt.ends || (!tt.ends && string(got) != "pack") {
					t.Errorf("got %q, %v", got, err)
				}
			})
		})
	}
}
