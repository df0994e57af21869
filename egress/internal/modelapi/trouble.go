package modelapi

import (
	"net/http"
	"regexp"
	"strconv"
	"time"

	"cage.dev/cage/api/report"
)

// maxWait is longer than any provider's window. A time past it is taken for none.
const maxWait = 32 * 24 * time.Hour

var (
	// Anthropic says so with status 400, and OpenAI and Gemini with 429.
	noCredit = regexp.MustCompile(`credit balance is too low|"billing_error"|"insufficient_quota"|"usage_not_included"|credits are depleted`)
	// Gemini and OpenAI's plans give the time in the body.
	delayInBody = regexp.MustCompile(`"(?:retryDelay|resets_in_seconds)":\s*"?([0-9]{1,8})`)
)

// Trouble reads a model API's answer, of which body is the start. It is nil unless the account or the key stands in the way.
func Trouble(status int, header http.Header, body []byte, now time.Time) *report.ModelTrouble {
	switch {
	case status == http.StatusUnauthorized:
		return &report.ModelTrouble{State: report.AgentFailed}
	case status == http.StatusPaymentRequired, noCredit.Match(body):
		return &report.ModelTrouble{State: report.AgentOutOfCredit}
	case status != http.StatusTooManyRequests:
		return nil
	}
	limit := &report.ModelTrouble{State: report.AgentRateLimited}
	consider := func(t time.Time) {
		if t.After(now) && t.After(limit.Until) && t.Before(now.Add(maxWait)) {
			limit.Until = t.UTC()
		}
	}
	seconds := func(text string) int64 {
		n, _ := strconv.ParseUint(text, 10, 32) // What is no number gives no time.
		return int64(n)
	}
	consider(now.Add(time.Duration(seconds(header.Get("Retry-After"))) * time.Second))
	if match := delayInBody.FindSubmatch(body); match != nil {
		consider(now.Add(time.Duration(seconds(string(match[1]))) * time.Second))
	}
	if header.Get("Anthropic-Ratelimit-Unified-Status") == "rejected" { // A subscription's window comes with every answer.
		consider(time.Unix(seconds(header.Get("Anthropic-Ratelimit-Unified-Reset")), 0))
	}
	return limit
}
