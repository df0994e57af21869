package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/oauth2"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/credential/oauth"
)

// planScope lets a token use the user's ChatGPT plan.
const planScope = "chatgpt.tokens.use.direct"

// SignIn makes a login by "Sign in with ChatGPT". It calls show with the address that the user must open, and waits for their browser.
func SignIn(ctx context.Context, client *http.Client, show func(address string)) (credential.Credential, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return credential.Credential{}, fmt.Errorf("listen for the browser: %w", err)
	}
	config := oauth2.Config{
		ClientID: "dynamic_agent_client", RedirectURL: "http://" + listener.Addr().String() + "/auth/callback",
		Endpoint: oauth2.Endpoint{AuthURL: "https://auth.openai.com/api/accounts/authorize", TokenURL: credential.ChatGPTTokenURL, AuthStyle: oauth2.AuthStyleInParams},
		Scopes:   []string{"openid", "profile", "email", "offline_access", "resource.invoke", planScope},
	}
	state, verifier, answers := rand.Text(), oauth2.GenerateVerifier(), make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintln(w, "cage has the answer. You can go back to the terminal.")
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go server.Serve(listener)                         //nolint:errcheck // It ends with the sign-in.
	defer server.Shutdown(context.WithoutCancel(ctx)) //nolint:errcheck // It only lets the page arrive.

	host, _ := os.Hostname() // With the user's ID, it tells this installation from their others.
	resource := oauth2.SetAuthURLParam("resource", credential.ChatGPTResource)
	show(config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), resource, oauth2.SetAuthURLParam("nonce", rand.Text()),
		oauth2.SetAuthURLParam("agent_name_hint", "cage"),
		oauth2.SetAuthURLParam("ext_agent_host_id", uuid.NewSHA1(uuid.NameSpaceDNS, fmt.Append(nil, host, os.Getuid())).URN())))
	var answer url.Values
	select {
	case answer = <-answers:
	case <-ctx.Done():
		return credential.Credential{}, ctx.Err()
	}
	if config.ClientID = answer.Get("client_id"); answer.Get("code") == "" || config.ClientID == "" {
		return credential.Credential{}, fmt.Errorf("the sign-in did not succeed: %s", cmp.Or(answer.Get("error_description"), answer.Get("error"), "OpenAI gave no code"))
	}
	token, err := config.Exchange(context.WithValue(ctx, oauth2.HTTPClient, client), answer.Get("code"), oauth2.VerifierOption(verifier), resource)
	if err != nil {
		return credential.Credential{}, fmt.Errorf("finish the sign-in: %w", err)
	}
	if granted, _ := token.Extra("scope").(string); !slices.Contains(strings.Fields(granted), planScope) {
		return credential.Credential{}, errors.New("the account may not use its plan in other tools, which takes Plus or Pro, and your consent")
	}
	value, _ := json.Marshal(credential.Login{ClientID: config.ClientID, RefreshToken: token.RefreshToken}) // It holds only text.
	return credential.Credential{Value: string(value), Access: oauth.AccessOf(token, time.Now())}, nil
}
