package modelapi

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/spend"
)

const (
	firstEvent = "event: message_start\n" + `data: {"type":"message_start","message":{"model":"m","usage":{"input_tokens":10,"cache_creation_input_tokens":7,"output_tokens":1}}}` + "\n\n"
	lastTwo    = `data: {"type":"message_delta","usage":{"output_tokens":9000}}` + "\n\n" + `data: {"type":"message_stop"}` + "\n\n"
)

func textEvent(text string) string {
	return "event: content_block_delta\n" + `data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":` + strconv.Quote(text) + "}}\n\n"
}

func requestOf(t *testing.T, body string) Request {
	t.Helper()
	r, err := Read(policy.Anthropic, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	return r.At(policy.ModelCall{})
}

// The model can be told to write anything, and the network splits a stream anywhere.
func TestNeitherWordsNorSplitsChangeTheCount(t *testing.T) {
	random, request := rand.New(rand.NewPCG(1, 2)), requestOf(t, `{"stream":true,"max_tokens":9000}`)
	forged := textEvent("\n\n" + strings.Replace(lastTwo, "9000", "1", 1))
	for range 100 {
		stream := firstEvent + strings.Repeat(forged, random.IntN(1000)) + lastTwo
		cut := random.IntN(len(stream) - len(lastTwo))
		var r Reply
		feed := func(text string) {
			for n := 0; text != ""; text = text[n:] {
				n = min(1+random.IntN(4000), len(text))
				_, _ = r.Write([]byte(text[:n]))
			}
		}
		feed(stream[:cut])
		soFar := r
		if got, _ := soFar.Used(request, 0); got.Estimated != 1 || got.Prompt() < 17 || got.Output < min(int64(cut), 9000) {
			t.Fatalf("cut at %d, it has used %+v", cut, got)
		}
		feed(stream[cut:])
		if got, _ := r.Used(request, 0); got != (spend.Use{Model: "m", Calls: 1, Input: 10, CacheWrite: 7, Output: 9000}) || len(r.kept) > 4*slack {
			t.Fatalf("it has used %+v, and %d bytes were kept", got, len(r.kept))
		}
	}
}

func TestTheEstimateForAReplyThatNeverCame(t *testing.T) {
	for body, want := range map[string]int64{
		`{"stream":true,"max_tokens":64000}`:                     6000,
		`{"stream":true,"max_tokens":100}`:                       100,
		`{"max_tokens":64000}`:                                   64000,
		`{"stream":true,"stream":false,"max_tokens":64000}`:      64000,
		`{"max_tokens":1,"max_completion_tokens":500,"n":3}`:     1500,
		`{"max_tokens":-1,"tools":[{"input":{"max_tokens":1}}]}`: maxOutput,
	} {
		if got, _ := new(Reply).Used(requestOf(t, body), 10*time.Second); got.Output != want || got.Input != int64(len(body)) || got.Estimated != 1 {
			t.Errorf("%s: %+v, want %d tokens of output", body, got, want)
		}
	}
	if most := requestOf(t, `{"previous_response_id":"r"}`).Most(); most.Input != maxContext {
		t.Errorf("a prompt that the provider has stored counts as %d tokens", most.Input)
	}
}
