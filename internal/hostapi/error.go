package hostapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"cage.dev/cage/api/plain"
)

// Error is an answer that is no success.
type Error struct {
	Host   string
	Status int
	// Message is the host's own, on one line and without the token.
	Message string
	// Until is set for a rate limit, to the time at which it ends.
	Until time.Time
	// SSO says that the token has yet to be authorized for an organization's single sign-on.
	SSO bool
}

func (e *Error) Error() string {
	switch {
	case !e.Until.IsZero():
		return fmt.Sprintf("the token's rate limit on %s is spent until %s", e.Host, e.Until.UTC().Format("15:04 UTC"))
	case e.SSO:
		return fmt.Sprintf("the token is not authorized for the organization's single sign-on at %s", e.Host)
	case e.Status == http.StatusUnauthorized:
		return fmt.Sprintf("%s rejects the token", e.Host)
	}
	return strings.TrimSpace(fmt.Sprintf("%s answered %d %s", e.Host, e.Status, e.Message))
}

// Failure reads an answer that is no success. GraphQL's rate limit has status 200, and the same headers.
func (c *Client) Failure(response *http.Response, body []byte) *Error {
	var said struct{ Message string }
	_ = json.Unmarshal(body, &said) // The status says enough without a message.
	if c.Token != "" {
		said.Message = strings.ReplaceAll(said.Message, c.Token, "[token]")
	}
	header, status := response.Header, response.StatusCode
	e := &Error{Host: c.Host.Name, Status: status, Message: plain.Clip(said.Message, 200), SSO: strings.HasPrefix(header.Get("X-Github-Sso"), "required")}
	seconds, noPause := strconv.Atoi(header.Get("Retry-After"))
	reset, noReset := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64)
	switch {
	case status != http.StatusOK && status != http.StatusForbidden && status != http.StatusTooManyRequests:
	case noPause == nil:
		e.Until = time.Now().Add(time.Duration(min(seconds, 3600)) * time.Second)
	case noReset == nil && header.Get("X-Ratelimit-Remaining") == "0":
		e.Until = time.Unix(min(reset, time.Now().Unix()+3600), 0)
	case status != http.StatusForbidden || strings.Contains(said.Message, "rate limit"):
		e.Until = time.Now().Add(time.Minute)
	}
	return e
}

// Answered reports whether err is an answer with one of these statuses, and no rate limit.
func Answered(err error, statuses ...int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Until.IsZero() && slices.Contains(statuses, e.Status)
}

// Denied reports whether err is an answer that asking again will not change.
func Denied(err error) bool {
	return Answered(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusGone)
}

// LimitedUntil returns when the rate limit that err reports ends, or the zero time.
func LimitedUntil(err error) time.Time {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Until
	}
	return time.Time{}
}

// Cause words an error without addresses and ports, so that it stays the same while its cause does.
func Cause(err error) string {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		if lookup, ok := errors.AsType[*net.DNSError](err); ok {
			return "cannot look up " + lookup.Name
		}
		return "the git host cannot be reached: " + network.Err.Error()
	}
	return err.Error()
}
