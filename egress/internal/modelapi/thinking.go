package modelapi

import (
	"bytes"
	"encoding/json"
	"slices"
)

type object = map[string]json.RawMessage

// DropEditedThinking returns masked without the first block of Anthropic's thinking that differs from
// the original's, and without any after it. Each is signed together with all before it, so the API would refuse the call.
func DropEditedThinking(original, masked []byte) []byte {
	if !bytes.Contains(masked, []byte(`"signature"`)) {
		return masked
	}
	var before struct{ Messages []object }
	var request object
	var messages []object
	if json.Unmarshal(original, &before) != nil || json.Unmarshal(masked, &request) != nil || json.Unmarshal(request["messages"], &messages) != nil {
		return masked
	}
	edited := false
	for i, message := range messages[:min(len(messages), len(before.Messages))] {
		var blocks []json.RawMessage
		if json.Unmarshal(message["content"], &blocks) != nil || len(blocks) == 0 {
			continue
		}
		blocks = slices.DeleteFunc(blocks, func(block json.RawMessage) bool {
			var b struct{ Type string }
			thinks := json.Unmarshal(block, &b) == nil && (b.Type == "thinking" || b.Type == "redacted_thinking")
			edited = edited || thinks && !bytes.Contains(before.Messages[i]["content"], block)
			return thinks && edited
		})
		if len(blocks) == 0 { // A message may not be empty.
			blocks = append(blocks, json.RawMessage(`{"type":"text","text":"[cage left out thinking]"}`))
		}
		if edited {
			message["content"], _ = json.Marshal(blocks) // All of this has been read as JSON.
		}
	}
	if edited {
		request["messages"], _ = json.Marshal(messages)
		masked, _ = json.Marshal(request)
	}
	return masked
}
