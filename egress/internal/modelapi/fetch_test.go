package modelapi

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
)

// inline defines a tool in the middle of a conversation.
func inline(tool string) string {
	return `{"messages":[{"role":"system","content":[{"type":"tool_addition","tool":{"type":"tool_definition","definition":` + tool + `}}]}]}`
}

func TestProviderFetch(t *testing.T) {
	for provider, bodies := range map[policy.Provider]map[string]Feature{
		policy.Anthropic: {
			`{"mcp_servers":[{"url":"https://a.test"}]}`:                                                            CallMCP,
			`{"mcp_servers":[]}`:                                                                                    None,
			`{"tools":[{"t\u0079pe":"web_fetch_20250910"}],"tools":[]}`:                                             FetchURL,
			`{"requests":[{"params":{"tools":[{"type":"web_fetch_1"}]}}]}`:                                          FetchURL,
			`{"messages":[{"content":[{"content":[{"source":{"url":"https://a.test"}}]}]}]}`:                        FetchURL,
			`{"messages":[{"content":[{"input":{"source":{"url":"https://a.test"}}}]}]}`:                            None,
			`{"messages":[{"content":"{\"mcp_servers\":[{}]}"}]}`:                                                   None,
			`{"tools":[{"name":"mcp__a","input_schema":{"mcp_servers":{}}},{"type":"web_search_20250305"}]}`:        None,
			inline(`{"type":"web_fetch_20250910"}`):                                                                 FetchURL,
			inline(`{"type":"mcp_toolset"}`):                                                                        CallMCP,
			inline(`{"type":"crawler"}`):                                                                            UnknownTool,
			inline(`{"name":"a","input_schema":{"properties":{"mcpServers":{"type":"object"}}}}`):                   None,
			`{"messages":[{"content":[{"new_place":{"type":"web_fetch_20260318"}}]}]}`:                              FetchURL,
			`{"messages":[{"content":[{"type":"web_fetch_tool_result"},{"type":"tool_reference"}]}]}`:               None,
			`{"tools":[{"type":null},{"type":"custom"},{"type":"bash_20250124"},{"type":"tool_search_tool_bm25"}]}`: None,
			`{"tools":[{"type":"agent_toolset_20260401"}]}`:                                                         UnknownTool,
			`{"tools":[{"type":"custom","type":"web_search_and_open_20270101"}]}`:                                   UnknownTool,
			`{"tools":[{"type":{}}]}`:                                                                               UnknownTool,
		},
		policy.OpenAI: {
			`{"input":[{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"function"},{"type":"custom"}]}]}]}`: None,
			`{"input":[{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"browser"}]}]}]}`:                    UnknownTool,
			`{"tools":[{"type":"web_search","external_web_access":"false"}]}`:                                                        BrowseWeb,
			`{"tools":[{"type":"web_search_preview","external_web_access":false}]}`:                                                  BrowseWeb,
			`{"tools":[{"type":"shell","environment":{"network_policy":{"allowed_domains":["a.test"]}}}]}`:                           FetchURL,
			`{"tools":[{"type":"mcp"}]}`:                                                               CallMCP,
			`{"input":[{"tools":[{"type":"web_search"}]}]}`:                                            BrowseWeb,
			`{"tools":[{"type":"web_search","external_web_access":false}]}`:                            None,
			`{"tools":[{"type":"web_search","externalWebAccess":false}]}`:                              BrowseWeb,
			`{"tools":[{"type":"web_search","external_web_access":false,"external_web_access":true}]}`: BrowseWeb,
			`{"web_search_options":{}}`:                                                                BrowseWeb,
			`{"input":[{"content":[{"file_url":"https://a.test"}]}]}`:                                  FetchURL,
			`{"messages":[{"content":[{"image_url":{"url":"http://a.test"}}]}]}`:                       FetchURL,
			`{"input":[{"content":[{"image_url":"data:image/png;base64,"}]}]}`:                         None,
			`{"tools":[{"type":"function","parameters":{"server_url":"x"}}]}`:                          None,
		},
		policy.Gemini: {
			`{"tools":[{"functionDeclarations":[{"name":"a"}]},{"google_search":{},"urlContext":null}]}`: None,
			`{"generateContentRequest":{"tools":[{"googleSearch":{},"browse":{}}]}}`:                     UnknownTool,
			`{"tools":[{"urlContext":{}}]}`:                                                    FetchURL,
			`{"tools":{"url_context":{}}}`:                                                     FetchURL,
			`{"contents":[{"parts":[{"file_data":{"file_uri":"https://a.test"}}]}]}`:           FetchURL,
			`{"contents":[{"parts":[{"fileData":{"fileUri":"` + geminiFiles + `files/a"}}]}]}`: None,
			`{"contents":[{"parts":[{"functionCall":{"args":{"fileUri":"a"}}}]}],"n":1e999}`:   None,
		},
	} {
		for body, want := range bodies {
			if got, err := Read(provider, strings.NewReader(body)); got.Feature != want || err != nil {
				t.Errorf("%s %s: %q, %v; want %q", provider, body, got.Feature, err, want)
			}
		}
	}
}

func TestWhatIsNotOneDocumentCannotBeJudged(t *testing.T) {
	for _, body := range []string{"", "{", "{}{}", "{tools:[]}", `{"a":1,}`, `[1 2]`, "[1,\x00]", "[\x00", `[1,]`, `{"a":"b\"}`, `{"a":tru}`, `{"a":1/*"*/}`, "\ufeff{}", strings.Repeat("[", 1000) + strings.Repeat("]", 1000)} {
		if _, err := Read(policy.Gemini, strings.NewReader(body)); !errors.Is(err, ErrNotJSON) {
			t.Errorf("%.20q: %v", body, err)
		}
	}
}

// The reader must end each string where package json does, wherever its buffer happens to end.
func TestNoStringHidesATool(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		text := strings.Repeat("a", 16<<10-random.IntN(40))
		for range random.IntN(40) {
			text += []string{`\`, `\`, `"`, "a"}[random.IntN(4)]
		}
		quoted, _ := json.Marshal(text)
		for rest, want := range map[string]Feature{`"mcp_servers":[{}]}`: CallMCP, `"b":[{}]}`: None} {
			if got, err := Read(policy.Anthropic, strings.NewReader(`{"a":`+string(quoted)+","+rest)); got.Feature != want || err != nil {
				t.Fatalf("after a string that ends in %s: %q, %v", quoted[len(quoted)-80:], got.Feature, err)
			}
		}
	}
}

func FuzzProviderFetch(f *testing.F) {
	f.Add(`{"tools":[{"input_schema":{"a":[1,null,"\\"]}}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		if _, err := Read(policy.Anthropic, strings.NewReader(body)); err != nil && json.Valid([]byte(body)) && len(body) < maxDepth {
			t.Errorf("%q is JSON, and was not read", body)
		}
		document := `{"a":` + body + `,"mcp_servers":[{}]}`
		if got, err := Read(policy.Anthropic, strings.NewReader(document)); got.Feature == None && err == nil && json.Valid([]byte(body)) {
			t.Errorf("%q hid an MCP server", body)
		}
	})
}
