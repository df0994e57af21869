package auth

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"cage.dev/cage/api/credential"
)

type issuer http.HandlerFunc

func (serve issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	serve(reply, r)
	return reply.Result(), nil
}

func TestSignIn(t *testing.T) {
	for _, tt := range []struct{ answer, scope, failure string }{
		{"code=good&client_id=oaiapp_1", "openid " + planScope, ""},
		{"code=good&client_id=oaiapp_1", "openid", "Plus or Pro"},
		{"code=bad&client_id=oaiapp_1", planScope, "finish the sign-in"},
		{"error=access_denied", planScope, "access_denied"},
	} {
		var asked url.Values
		access, refresh, earliest := rand.Text(), rand.Text(), time.Now().Add(50*time.Minute).Unix()
		client := &http.Client{Transport: issuer(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if r.URL.String() != credential.ChatGPTTokenURL || r.PostFormValue("code") != "good" || r.PostFormValue("client_id") != "oaiapp_1" ||
				oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) != asked.Get("code_challenge") {
				w.WriteHeader(http.StatusBadRequest)
			}
			fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q,"expires_in":3600,"earliest_refresh_at":%d,"scope":%q}`, access, refresh, earliest, tt.scope)
		})}
		got, err := SignIn(t.Context(), client, func(address string) {
			_, query, _ := strings.Cut(address, "?")
			asked, _ = url.ParseQuery(query)
			for _, answer := range []string{"state=forged&code=theirs&client_id=theirs", "state=" + asked.Get("state") + "&" + tt.answer} {
				reply, err := http.Get(asked.Get("redirect_uri") + "?" + answer)
				if err != nil {
					t.Fatal(err)
				}
				reply.Body.Close()
			}
		})
		if tt.failure != "" {
			if !strings.Contains(fmt.Sprint(err), tt.failure) {
				t.Errorf("%+v: %v", tt, err)
			}
		} else if got.Login() != (credential.Login{ClientID: "oaiapp_1", RefreshToken: refresh}) || got.Access.Token != access || got.Access.RenewAt.Unix() != earliest {
			t.Errorf("the login is %+v, %v", got, err)
		}
	}
}
