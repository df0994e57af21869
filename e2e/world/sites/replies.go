package sites

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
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

func anthropicReply(w http.ResponseWriter, _ *http.Request, t turn) {
	const text, tool = `{"type":"text","text":%s}`, `{"type":"tool_use","id":"toolu_%d","name":%q,"input":%s}`
	whole, start, stop := fmt.Sprintf(text, quote(FinalReply)), fmt.Sprintf(text, `""`), "end_turn"
	delta := fmt.Sprintf(`{"type":"text_delta","text":%s}`, quote(FinalReply))
	if name, input := t.call("Bash"); t.has["name=Bash"] && !t.has["type=tool_result"] {
		whole, start, stop = fmt.Sprintf(tool, len(t.Messages), name, input), fmt.Sprintf(tool, len(t.Messages), name, "{}"), "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + quote(input) + `}`
	}
	message := fmt.Sprintf(`"id":"msg_%s","type":"message","role":"assistant","model":%s,"usage":{"input_tokens":1,"output_tokens":1}`, rand.Text(), quote(t.Model))
	if !t.Stream {
		sendJSON(w, fmt.Sprintf(`{%s,"content":[%s],"stop_reason":%q}`, message, whole, stop))
		return
	}
	sendEvents(w, []string{
		`{"type":"message_start","message":{` + message + `,"content":[]}}`,
		`{"type":"content_block_start","index":0,"content_block":` + start + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}}`,
		`{"type":"message_stop"}`,
	})
}

var processState = regexp.MustCompile(`(?m)^Process (?:running with session ID ([0-9]+)|exited with code)`)

func openAIEvents(t turn) []string {
	completed := `{"type":"response.completed","response":{"id":"resp_` + rand.Text() + `"}}`
	if t.Generate != nil && !*t.Generate {
		return []string{completed}
	}
	item := `{"type":"function_call","call_id":"call_1","name":"exec_command","arguments":` + quote(`{"cmd":`+quote(t.script.Command)+`}`) + `}`
	if t.has["type=function_call_output"] || t.has["type=custom_tool_call_output"] {
		item = `{"type":"message","role":"assistant","content":[{"type":"output_text","text":` + quote(FinalReply) + `}]}`
	}
	// Codex hands back a slow command's session, and the model must wait on it.
	if states := processState.FindAllStringSubmatch(strings.Join(t.texts, "\n"), -1); len(states) > 0 && states[len(states)-1][1] != "" {
		wait := `{"session_id":` + states[len(states)-1][1] + `,"yield_time_ms":30000}`
		item = `{"type":"function_call","call_id":"call_` + rand.Text() + `","name":"write_stdin","arguments":` + quote(wait) + `}`
	}
	return []string{`{"type":"response.output_item.done","item":` + item + `}`, completed}
}

func geminiReply(w http.ResponseWriter, r *http.Request, t turn) {
	const envelope = `{"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":"STOP"}]}`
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
