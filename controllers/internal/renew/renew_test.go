package renew

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

// issuers reach the hosts that they have, and no other.
type issuers map[string]http.Handler

func (hosts issuers) RoundTrip(r *http.Request) (*http.Response, error) {
	if hosts[r.Host] == nil {
		return nil, errors.New("no route")
	}
	reply := httptest.NewRecorder()
	hosts[r.Host].ServeHTTP(reply, r)
	return reply.Result(), nil
}

func TestALoginIsRenewed(t *testing.T) {
	models := sites.NewModels(new(record.Log))
	first := credential.Credential{Value: fmt.Sprintf(`{"clientID":"c","refreshToken":%q}`, models.Keys.Other)}
	first.Endpoint = &credential.Endpoint{Provider: credential.ChatGPT}
	online := issuers(models.Hosts())

	second := Renew(t.Context(), online, first)
	if a := second.Access; a.Token == "" || a.Failure != "" || !a.RenewAt.Before(a.Expires) || second.Value == first.Value || second.Login().ClientID != "c" {
		t.Fatalf("the first renewal gave %+v", a)
	}
	offline := Renew(t.Context(), issuers{}, second)
	if a := offline.Access; a.Token != second.Access.Token || offline.Value != second.Value || a.Failure == "" || a.Failure == Ended || time.Until(a.RenewAt) > retryPause {
		t.Errorf("an outage gave %+v", a)
	}
	if a := Renew(t.Context(), online, offline).Access; a.Token == second.Access.Token || a.Failure != "" {
		t.Errorf("after the outage: %+v", a)
	}
	if a := Renew(t.Context(), online, first).Access; a.Failure != Ended {
		t.Errorf("a refresh token that was used gave %+v", a)
	}
}
