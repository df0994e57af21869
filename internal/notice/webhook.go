package notice

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const postTimeout = 10 * time.Second

// CheckURL returns an error if address cannot be a webhook's. It does not repeat it: whoever knows one can post there.
func CheckURL(address string) error {
	if u, err := url.Parse(address); err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return errors.New("the webhook's address is not an http or https URL")
	}
	return nil
}

// Post sends text once, in a form that both Slack and ntfy take. It follows no redirect.
func Post(ctx context.Context, transport http.RoundTripper, address, text string) error {
	if err := CheckURL(address); err != nil {
		return err
	}
	// Slack reads "text", in which these three would start a link or a mention. ntfy reads the field that the headers name.
	body, _ := json.Marshal(struct { // It holds only text.
		Text    string `json:"text"`
		Message string `json:"message"`
	}{strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text), text})
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body)) // The address is checked.
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Template": {"yes"}, "X-Title": {"cage"}, "X-Message": {"{{.message}}"}}
	client := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("reach the webhook: %w", errors.Unwrap(err)) // The outer error holds the address.
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the webhook answered with status %d", response.StatusCode)
	}
	return nil
}
