package github

import (
	"encoding/json"
	"fmt"
	"strings"

	"cage.dev/cage/dispatcher/internal/github/graph"
)

// scrub returns a REST answer without credentials, and with null in place of
// every private repository but own: a fork's parent, a pull request's head.
func scrub(answer []byte, own string) ([]byte, error) {
	var value any
	if err := graph.Decode(answer, &value); err != nil {
		return nil, fmt.Errorf("read GitHub's answer: %w", err)
	}
	return json.Marshal(scrubValue(value, own))
}

func scrubValue(value any, own string) any {
	switch v := value.(type) {
	case []any:
		for i, item := range v {
			v[i] = scrubValue(item, own)
		}
	case map[string]any:
		if name, ok := v["full_name"].(string); ok && !strings.EqualFold(name, own) && v["private"] != false {
			return nil
		}
		delete(v, "temp_clone_token")
		if address, ok := v["download_url"].(string); ok {
			v["download_url"], _, _ = strings.Cut(address, "?")
		}
		for key, child := range v {
			v[key] = scrubValue(child, own)
		}
	}
	return value
}
