package modelapi

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func TestTrouble(t *testing.T) {
	now := time.Unix(1e9, 0)
	window := func(status string) http.Header {
		return http.Header{"Anthropic-Ratelimit-Unified-Status": {status}, "Anthropic-Ratelimit-Unified-Reset": {"1000007200"}, "Retry-After": {"60"}}
	}
	for _, tt := range []struct {
		status int
		header http.Header
		body   string
		want   string
	}{
		{400, nil, `{"error":{"message":"prompt is too long"}}`, ""},
		{529, http.Header{"Retry-After": {"5"}}, "", ""},
		{400, nil, `{"error":{"message":"Your credit balance is too low to access the API."}}`, "OutOfCredit"},
		{429, nil, `{"error":{"code":"insufficient_quota"}}`, "OutOfCredit"},
		{401, nil, "", "Failed"},
		{429, nil, "", "RateLimited"},
		{429, http.Header{"Retry-After": {"4000000000"}}, "", "RateLimited"},
		{429, window("allowed"), "", "RateLimited 1m0s"},
		{429, window("rejected"), "", "RateLimited 2h0m0s"},
		{429, nil, `{"details":[{"retryDelay": "34.5s"}]}`, "RateLimited 34s"},
	} {
		got := ""
		if trouble := Trouble(tt.status, tt.header, []byte(tt.body), now); trouble != nil {
			if got = string(trouble.State); !trouble.Until.IsZero() {
				got += fmt.Sprint(" ", trouble.Until.Sub(now))
			}
		}
		if got != tt.want {
			t.Errorf("%d %v %s: got %q, want %q", tt.status, tt.header, tt.body, got, tt.want)
		}
	}
}
