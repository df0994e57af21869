package modelapi

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
)

func TestAResentCallReadsAsANewOneDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	plain := func() string {
		return `{"role":"user","content":"` + strings.Repeat(pick("a", `\"`, `\\`), random.IntN(markGap)) + `"}`
	}
	var all Conversations
	var clean []string
	resumed, spared, seen := 0, 0, map[Feature]bool{}
	for range 100 {
		provider := policy.Provider(pick(string(policy.Anthropic), string(policy.OpenAI), string(policy.Gemini)))
		head, messages := pick(`{"model":"a","messages":[`, `{"stream":true,"input":[`, `{"contents":[`, `{"tools":[`, `{"a":{"messages":[`), []string{plain()}
		for range 20 {
			messages = append(messages, plain())
			sent := slices.Clone(messages)
			if random.IntN(2) == 0 {
				sent[len(sent)-1-random.IntN(1+random.IntN(len(sent)))] = pick(`{"image_url":"http://a"}`, `{"generationConfig":{"candidateCount":3}}`, `{"tools":[{"type":"x"}]}`, `{"a"}`, "1")
			}
			if random.IntN(20) == 0 {
				provider = policy.OpenAI
			}
			body := head + strings.Join(sent, ",") + pick("]}", "]}", `],"max_tokens":5,"model":"b"}`, `],"mcp_servers":[{}]}`, `],"input":[{"server_url":"a"}]}`, "]}}", ",]}", "")
			if slices.ContainsFunc(all.latest, func(c conversation) bool { return 2*len(c.shared(provider, []byte(body))) > len(c.marks) }) {
				resumed++
			}
			want, wantErr := Read(provider, strings.NewReader(body))
			isClean := func(known int) bool {
				if spared += known; known > 0 && !slices.ContainsFunc(clean, func(earlier string) bool { return strings.HasPrefix(earlier, body[:known]) }) {
					t.Fatalf("%d bytes of %.20s … passed for the start of a clean call", known, body)
				}
				if random.IntN(3) == 0 {
					return false
				}
				clean = append(clean, body)
				return true
			}
			if got, _, err := all.Read(provider, []byte(body), isClean); got != want || (err == nil) != (wantErr == nil) {
				t.Fatalf("%s, %.20s … %s: got %+v, %v; want %+v, %v", provider, body, body[max(len(body)-50, 0):], got, err, want, wantErr)
			}
			seen[want.Feature] = true
		}
	}
	if resumed < 200 || spared < 200*markGap || len(seen) < 4 || len(all.latest) > maxConversations {
		t.Errorf("%d calls were resumed, with %d clean bytes and the features %v, and %d conversations are kept", resumed, spared, seen, len(all.latest))
	}
}

func TestANumberMayGrowWhereACallWasMarked(t *testing.T) {
	var all Conversations
	for _, last := range []string{"1", "12"} {
		if _, _, err := all.Read(policy.OpenAI, []byte(`{"input":[`+strings.Repeat(" ", markGap)+last+"]}"), func(int) bool { return true }); err != nil {
			t.Errorf("%s: %v", last, err)
		}
	}
}

func TestALongCallIsCleanOnlyIfItIsJSONAndWasJudgedSo(t *testing.T) {
	long := `{"input":["` + strings.Repeat("a", worthACore) + `"]`
	for _, tt := range []struct {
		end          string
		judged, want bool
	}{{"}", true, true}, {"}", false, false}, {"", true, false}} {
		if _, clean, err := new(Conversations).Read(policy.OpenAI, []byte(long+tt.end), func(int) bool { return tt.judged }); clean != tt.want {
			t.Errorf("%+v gave %t, %v", tt, clean, err)
		}
	}
}
