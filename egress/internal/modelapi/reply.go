package modelapi

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"time"

	"cage.dev/cage/api/spend"
)

const (
	// A stream says what it used in its first event and its last few. The rest is dropped whenever there is this much of it.
	lastEvents, slack = 6, 4 << 10
	// maxReply bounds a reply that comes whole, and one event.
	maxReply = 8 << 20
)

// Reply keeps what is needed of a reply to tell what it used. It parses nothing until the end.
type Reply struct {
	// Framed says that it is AWS's binary stream.
	Framed bool

	first, kept []byte
	size        int64
	trimAt      int
}

// Write never fails.
func (r *Reply) Write(p []byte) (int, error) {
	if r.size += int64(len(p)); len(r.kept) <= maxReply {
		r.kept = append(r.kept, p...)
	}
	if len(r.kept) > r.trimAt+slack && len(r.kept) <= maxReply && !r.whole() {
		events := r.events()
		if len(events) > lastEvents {
			if r.first == nil {
				r.first = bytes.Clone(events[0])
			}
			r.kept = r.kept[:copy(r.kept, r.kept[cap(r.kept)-cap(events[len(events)-lastEvents]):])]
		}
		r.trimAt = 2 * len(r.kept)
	}
	return len(p), nil
}

func (r *Reply) whole() bool {
	start := bytes.TrimSpace(r.kept[:min(len(r.kept), 64)])
	return !r.Framed && len(start) > 0 && (start[0] == '{' || start[0] == '[')
}

// Malformed reports whether the reply is neither JSON nor a stream of events.
func (r *Reply) Malformed() bool {
	if r.whole() {
		return len(r.kept) <= maxReply && !json.Valid(r.kept)
	}
	return r.first == nil && len(r.events()) == 0
}

// events returns those that are complete, as parts of kept.
func (r *Reply) events() (events [][]byte) {
	events = make([][]byte, 0, 64)
	for rest := r.kept; ; {
		size := bytes.IndexByte(rest, '\n') + 1
		if r.Framed && len(rest) >= 4 {
			size = int(binary.BigEndian.Uint32(rest))
		}
		if size == 0 || size > len(rest) {
			return events
		}
		if r.Framed || bytes.HasPrefix(rest, []byte("data:")) {
			events = append(events, rest[:size])
		}
		rest = rest[size:]
	}
}

// payload returns an event's JSON.
func (r *Reply) payload(event []byte) []byte {
	const prelude, checksum = 12, 4
	if !r.Framed || len(event) < prelude+checksum {
		return bytes.TrimPrefix(event, []byte("data:"))
	}
	var chunk struct{ Bytes []byte }
	end := len(event) - checksum
	_ = json.Unmarshal(event[min(prelude+int(binary.BigEndian.Uint32(event[4:])), end):end], &chunk) // An exception has none.
	return chunk.Bytes
}

// document is a whole reply or one event, in any dialect. Only these places count: elsewhere a model can be made to write anything.
type document struct {
	Type, Model, ModelVersion string
	Tier                      string `json:"service_tier"`
	Usage, UsageMetadata      *usage
	Message, Response         *document
	Candidates                []struct{ FinishReason string }
	Choices                   []struct {
		FinishReason string `json:"finish_reason"`
	}
}

type usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
	Creation   struct {
		Hour int64 `json:"ephemeral_1h_input_tokens"`
	} `json:"cache_creation"`
	Tools struct {
		Searches int64 `json:"web_search_requests"`
	} `json:"server_tool_use"`
	Speed string

	Prompt        int64   `json:"prompt_tokens"`
	Completion    int64   `json:"completion_tokens"`
	InputDetails  details `json:"input_tokens_details"`
	PromptDetails details `json:"prompt_tokens_details"`

	PromptTokenCount, ToolUsePromptTokenCount, CachedContentTokenCount, CandidatesTokenCount, ThoughtsTokenCount int64
}

type details struct {
	Cached  int64 `json:"cached_tokens"`
	Written int64 `json:"cache_write_tokens"`
}

// use adds up the fields of all dialects, of which a reply has one. Only Anthropic leaves the cache out of the input.
func (u usage) use() spend.Use {
	read, written := u.InputDetails.Cached+u.PromptDetails.Cached+u.CachedContentTokenCount, u.InputDetails.Written+u.PromptDetails.Written
	return spend.Use{
		Input:     max(u.Input+u.Prompt+u.PromptTokenCount+u.ToolUsePromptTokenCount-read-written, 0),
		Output:    u.Output + u.Completion + u.CandidatesTokenCount + u.ThoughtsTokenCount,
		CacheRead: cmp.Or(read, u.CacheRead), CacheWrite: cmp.Or(written, u.CacheWrite), HourWrite: u.Creation.Hour, Searches: u.Tools.Searches,
	}
}

func (r *Reply) documents() (all []document) {
	if r.whole() {
		if json.Unmarshal(r.kept, &all) != nil { // Gemini streams a list too.
			all = make([]document, 1)
			_ = json.Unmarshal(r.kept, &all[0]) // One that is malformed says nothing.
		}
		return all
	}
	events := r.events()
	if r.first == nil && len(events) > 0 {
		r.first = events[0]
	}
	for _, event := range append([][]byte{r.first}, events[max(len(events)-lastEvents, 0):]...) {
		var d document
		if text := r.payload(event); bytes.Contains(text, []byte(`"usage`)) && json.Unmarshal(text, &d) == nil {
			all = append(all, d)
		}
	}
	return all
}

// Used returns what the call has used, under the name that the provider gave the model, and its rate if that is not the usual one.
// Where the reply does not tell all, after that long, the rest is an estimate that is not too low.
func (r *Reply) Used(request Request, took time.Duration) (u spend.Use, rate string) {
	final := false
	for _, outer := range r.documents() {
		d := cmp.Or(outer.Message, outer.Response, &outer)
		said := cmp.Or(d.Usage, d.UsageMetadata)
		if u.Model = cmp.Or(d.Model, d.ModelVersion, u.Model); said == nil {
			continue
		}
		if d.Tier == "priority" || said.Speed == "fast" {
			rate = cmp.Or(said.Speed, d.Tier)
		}
		now := said.use() // Each is a running total, or leaves out what has not changed.
		u.Input, u.Output, u.CacheRead = cmp.Or(now.Input, u.Input), max(now.Output, u.Output), cmp.Or(now.CacheRead, u.CacheRead)
		u.CacheWrite, u.HourWrite, u.Searches = max(now.CacheWrite, u.CacheWrite), max(now.HourWrite, u.HourWrite), max(now.Searches, u.Searches)
		goesOn := len(d.Candidates) > 0 && d.Candidates[0].FinishReason == "" || len(d.Choices) > 0 && d.Choices[0].FinishReason == "" && !r.ended()
		final = u.Prompt() > 0 && (outer.Type != "message_start" && !goesOn || r.whole())
	}
	if u.Calls = 1; final {
		return u, rate
	}
	most := request.Most()
	if u.Estimated = 1; u.Prompt() == 0 {
		u.Input = most.Input
	}
	if request.streams {
		most.Output = min(most.Output, max(r.size, int64((took+lag).Seconds()*hiddenRate)))
	}
	u.Output = max(u.Output, most.Output)
	return u, rate
}

// ended reports whether a stream of chat completions has come to its end.
func (r *Reply) ended() bool {
	return bytes.HasSuffix(bytes.TrimSpace(r.kept), []byte("\ndata: [DONE]"))
}
