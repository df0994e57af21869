package sites

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"cage.dev/cage/api/spend"
)

// quote returns s as a JSON string.
func quote(s string) string {
	text, _ := json.Marshal(s) // Every string has a JSON form.
	return string(text)
}

func sendJSON(w http.ResponseWriter, body string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, body)
}

func errorBody(status int, kind, message string) string {
	return fmt.Sprintf(`{"type":"error","error":{"type":%q,"code":%d,"message":%s}}`, kind, status, quote(message))
}

func sendError(w http.ResponseWriter, status int, kind, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, errorBody(status, kind, message))
}

func sendEvents(w http.ResponseWriter, events []string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		var head struct{ Type string }
		if json.Unmarshal([]byte(event), &head) == nil && head.Type != "" {
			fmt.Fprintf(w, "event: %s\n", head.Type)
		}
		fmt.Fprintf(w, "data: %s\n\n", event)
		_ = http.NewResponseController(w).Flush()
	}
}

// Used is what every reply says that it has used, each in its own dialect.
var Used = spend.Use{Calls: 1, Input: 1200, CacheRead: 300, Output: 56}

const (
	anthropicUsage = `"usage":{"input_tokens":1200,"cache_read_input_tokens":300,"cache_creation_input_tokens":0,"output_tokens":%d}`
	responsesUsage = `"usage":{"input_tokens":1500,"input_tokens_details":{"cached_tokens":300},"output_tokens":56,"output_tokens_details":{"reasoning_tokens":6},"total_tokens":1556}`
	chatUsage      = `"usage":{"prompt_tokens":1500,"prompt_tokens_details":{"cached_tokens":300},"completion_tokens":56,"total_tokens":1556}`
	geminiUsage    = `"usageMetadata":{"promptTokenCount":1500,"cachedContentTokenCount":300,"candidatesTokenCount":50,"thoughtsTokenCount":6,"totalTokenCount":1556}`
)

func anthropicReply(w http.ResponseWriter, _ *http.Request, t turn) {
	if whole, events := anthropicMessage(t); t.Stream {
		sendEvents(w, events)
	} else {
		sendJSON(w, whole)
	}
}

func anthropicMessage(t turn) (string, []string) {
	const text, tool = `{"type":"text","text":%s}`, `{"type":"tool_use","id":"toolu_%d","name":%q,"input":%s}`
	whole, start, stop := fmt.Sprintf(text, quote(FinalReply)), fmt.Sprintf(text, `""`), "end_turn"
	delta := fmt.Sprintf(`{"type":"text_delta","text":%s}`, quote(FinalReply))
	shell := map[bool]string{false: "Bash", true: "bash"}[t.has["name=bash"]] // As the other agents have it.
	if name, input := t.call(shell); t.has["name="+shell] && !t.has["type=tool_result"] {
		whole, start, stop = fmt.Sprintf(tool, len(t.Messages), name, input), fmt.Sprintf(tool, len(t.Messages), name, "{}"), "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + quote(input) + `}`
	}
	message := fmt.Sprintf(`"id":"msg_%s","type":"message","role":"assistant","model":%s,`, rand.Text(), quote(t.Model))
	return fmt.Sprintf(`{%s`+anthropicUsage+`,"content":[%s],"stop_reason":%q}`, message, Used.Output, whole, stop), []string{
		`{"type":"message_start","message":{` + message + fmt.Sprintf(anthropicUsage, 1) + `,"content":[]}}`,
		`{"type":"content_block_start","index":0,"content_block":` + start + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":56}}`,
		`{"type":"message_stop"}`,
	}
}

var processState = regexp.MustCompile(`(?m)^Process (?:running with session ID ([0-9]+)|exited with code)`)

func openAIReply(w http.ResponseWriter, _ *http.Request, t turn) {
	if whole, events := openAIResponse(t); t.Stream {
		sendEvents(w, events)
	} else {
		sendJSON(w, whole)
	}
}

func openAIResponse(t turn) (string, []string) {
	item := `{"type":"function_call","call_id":"call_1","name":"exec_command","arguments":` + quote(`{"cmd":`+quote(t.script.Command)+`}`) + `}`
	if t.has["type=function_call_output"] || t.has["type=custom_tool_call_output"] {
		item = `{"type":"message","role":"assistant","content":[{"type":"output_text","text":` + quote(FinalReply) + `}]}`
	}
	// Codex hands back a slow command's session, and the model must wait on it.
	if states := processState.FindAllStringSubmatch(strings.Join(t.texts, "\n"), -1); len(states) > 0 && states[len(states)-1][1] != "" {
		wait := `{"session_id":` + states[len(states)-1][1] + `,"yield_time_ms":30000}`
		item = `{"type":"function_call","call_id":"call_` + rand.Text() + `","name":"write_stdin","arguments":` + quote(wait) + `}`
	}
	head := `{"id":"resp_` + rand.Text() + `","object":"response","model":` + quote(t.Model)
	whole := head + `,"status":"completed","output":[` + item + `],` + responsesUsage + `}`
	if t.Generate != nil && !*t.Generate {
		return whole, []string{`{"type":"response.completed","response":` + head + `}}`}
	}
	return whole, []string{`{"type":"response.output_item.done","item":` + item + `}`, `{"type":"response.completed","response":` + whole + `}`}
}

// chatReply only ever says FinalReply. A stream says what it used only if it was asked to.
func chatReply(w http.ResponseWriter, _ *http.Request, t turn) {
	head, said := `{"id":"chatcmpl-`+rand.Text()+`","model":`+quote(t.Model), `{"role":"assistant","content":`+quote(FinalReply)+`}`
	if !t.Stream {
		sendJSON(w, head+`,"object":"chat.completion","choices":[{"index":0,"message":`+said+`,"finish_reason":"stop"}],`+chatUsage+`}`)
		return
	}
	head += `,"object":"chat.completion.chunk","choices":`
	events := []string{head + `[{"index":0,"delta":` + said + `,"finish_reason":null}]}`, head + `[{"index":0,"delta":{},"finish_reason":"stop"}]}`}
	if t.has["include_usage"] {
		events = append(events, head+`[],`+chatUsage+`}`)
	}
	sendEvents(w, append(events, "[DONE]"))
}

func geminiReply(w http.ResponseWriter, r *http.Request, t turn) {
	const envelope = `{"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":"STOP"}],` + geminiUsage + `}`
	switch _, method, _ := strings.Cut(r.PathValue("call"), ":"); {
	case method == "generateContent": // The router, which picks a model.
		sendJSON(w, fmt.Sprintf(envelope, `{"text":`+quote(`{"reasoning":"simple","model_choice":"flash","complexity_reasoning":"simple","complexity_score":1}`)+`}`))
	case method == "countTokens":
		sendJSON(w, `{"totalTokens":1}`)
	case method != "streamGenerateContent":
		sendError(w, http.StatusNotFound, "not_found_error", "no such method")
	case t.has["functionResponse"]:
		sendEvents(w, []string{fmt.Sprintf(envelope, `{"text":`+quote(FinalReply)+`}`)})
	default:
		name, input := t.call("run_shell_command")
		sendEvents(w, []string{fmt.Sprintf(envelope, `{"functionCall":{"name":`+quote(name)+`,"args":`+input+`}}`)})
	}
}
