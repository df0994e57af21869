package gateway

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

var byID = regexp.MustCompile(`^(?:/api/v3)?/repositories/([0-9]+)`)

// scrub returns a REST answer without credentials, and with null in place of every private
// repository that the sandbox may not read: a fork's parent, a pull request's head.
func (b *Base) scrub(response *http.Response, answer []byte) ([]byte, error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(answer))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, fmt.Errorf("read the git host's answer: %w", err)
	}
	var renamed json.Number // The repository that was asked for, if the client had to follow it.
	if id := byID.FindStringSubmatch(response.Request.URL.Path); id != nil {
		renamed = json.Number(id[1])
	}
	return json.Marshal(b.scrubValue(value, renamed))
}

func (b *Base) scrubValue(value any, renamed json.Number) any {
	switch v := value.(type) {
	case []any:
		for i, item := range v {
			v[i] = b.scrubValue(item, renamed)
		}
	case map[string]any:
		name, _ := v["full_name"].(string) // On Gitea a user has one too.
		owner, _ := v["owner"].(map[string]any)
		hidden := v["private"] != false || v["internal"] == true || owner["visibility"] != nil && owner["visibility"] != "public"
		if name != "" && v["login"] == nil && hidden && b.Granted(name) == "" && v["id"] != renamed {
			return nil
		}
		delete(v, "temp_clone_token")
		delete(v, "parent_issue_url")
		if address, ok := v["download_url"].(string); ok {
			v["download_url"], _, _ = strings.Cut(address, "?")
		}
		for key, child := range v {
			v[key] = b.scrubValue(child, renamed)
		}
	}
	return value
}
