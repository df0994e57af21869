// Package renew gets short-lived tokens for the credentials whose own value stays with the operator.
package renew

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/oauth2/google"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/credential/oauth"
)

const (
	timeout = 10 * time.Second
	// A failure that may pass is tried again soon, and one that needs the user seldom.
	retryPause, deniedPause = 10 * time.Second, time.Hour
)

// Renew returns c with a new Access, and with a new value if its issuer has replaced that.
// If it fails, the last token stays for as long as it is good.
func Renew(ctx context.Context, transport http.RoundTripper, c credential.Credential) credential.Credential {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport, Timeout: timeout})
	token, err := fetch(ctx, c)
	if err != nil {
		c.Access.Failure, c.Access.RenewAt = "its issuer cannot be reached, or has failed", time.Now().Add(retryPause)
		if denied, ok := errors.AsType[*oauth2.RetrieveError](err); ok && slices.Contains([]int{400, 401, 403}, denied.Response.StatusCode) {
			c.Access.Failure, c.Access.RenewAt = Ended, time.Now().Add(deniedPause)
		}
		return c
	}
	if login := c.Login(); login.RefreshToken != "" && token.RefreshToken != "" && c.Provider() == credential.ChatGPT {
		login.RefreshToken = token.RefreshToken
		value, _ := json.Marshal(login) // It holds only text.
		c.Value = string(value)
	}
	c.Access = oauth.AccessOf(token, time.Now())
	return c
}

// Ended is the Failure of a credential that its issuer rejects.
const Ended = "the login has expired, or was revoked"

func fetch(ctx context.Context, c credential.Credential) (*oauth2.Token, error) {
	if login := c.Login(); c.Provider() == credential.ChatGPT {
		request := clientcredentials.Config{ // The usual refresh cannot name a resource.
			ClientID: login.ClientID, TokenURL: credential.ChatGPTTokenURL, AuthStyle: oauth2.AuthStyleInParams,
			EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {login.RefreshToken}, "resource": {credential.ChatGPTResource}},
		}
		return request.Token(ctx)
	}
	account, err := google.CredentialsFromJSONWithType(ctx, []byte(c.Value), google.CredentialsType(c.GoogleType()), "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return nil, err
	}
	return account.TokenSource.Token()
}
