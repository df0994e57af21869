package modelapi

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/spend"
)

// What is assumed where a call does not say.
const (
	maxContext, maxOutput = 1 << 20, 128 << 10
	// hiddenRate is more tokens a second than a model thinks unseen, and lag how long it may go on once its stream is cut.
	hiddenRate, lag = 500, 2 * time.Second
)

// Request is what matters of one.
type Request struct {
	Feature Feature
	Model   string
	// Background says that the provider would answer before it has done the work.
	Background bool

	size, limit, choices int64
	// stored says that its prompt is partly with the provider, and whole that its reply comes at once.
	streams, whole, stored bool
}

// take notes one of the request's own members. Where a provider might read another, it keeps the dearer.
func (r *Request) take(spelled, key, text string, first byte) {
	number, _ := strconv.ParseInt(text, 10, 32) // What is no number sets no limit.
	switch given := text != "null" && text != "false" || first == '"'; {
	case spelled == "model":
		r.Model = text
	case spelled == "stream":
		r.streams, r.whole = true, r.whole || text != "true"
	case key == "background":
		r.Background = r.Background || given
	case key == "previousresponseid", key == "conversation", key == "cachedcontent", key == "prompt":
		r.stored = r.stored || given
	case key == "n", key == "candidatecount":
		r.choices = max(r.choices, min(number, 128))
	case slices.Contains([]string{"max_tokens", "max_output_tokens", "max_completion_tokens", "maxOutputTokens"}, spelled):
		r.limit = max(r.limit, cmp.Or(max(number, 0), maxOutput))
	}
}

// At completes the request with what its path says.
func (r Request) At(call policy.ModelCall) Request {
	r.Model, r.streams = cmp.Or(call.Model, r.Model), call.Streams || r.streams && !r.whole && call.Model == ""
	return r
}

// Most returns the most that the call can use. No token is shorter than a byte.
func (r Request) Most() spend.Use {
	most := spend.Use{Calls: 1, Estimated: 1, Input: min(cmp.Or(r.size, maxContext), maxContext), Output: cmp.Or(r.limit, maxOutput) * max(r.choices, 1)}
	if r.stored {
		most.Input = maxContext
	}
	return most
}
