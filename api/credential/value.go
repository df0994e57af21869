package credential

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"cage.dev/cage/api/policy"
)

// Access is the short-lived token of a credential that is renewed. Only the operator writes a later one.
type Access struct {
	Version int       `json:"version"`
	Token   string    `json:"token,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	RenewAt time.Time `json:"renewAt,omitzero"`
	// Failure says why the last renewal failed.
	Failure string `json:"failure,omitempty"`
}

// Renewed reports whether the value stays with the operator, which gets tokens for it.
func (s Scope) Renewed() bool { return s.Provider() == ChatGPT || s.Provider() == Vertex }

// Login is the value of a ChatGPT credential.
type Login struct {
	ClientID     string `json:"clientID"`
	RefreshToken string `json:"refreshToken"`
}

// Where a Login is made and renewed, and what it is for.
const (
	ChatGPTTokenURL = "https://auth.openai.com/api/accounts/oauth/token"
	ChatGPTResource = "https://api.openai.com/v1"
)

// document has what is read of a value in JSON: a Login, what "aws configure export-credentials" prints, or a file of Google's.
type document struct {
	Login
	AccessKeyID, SecretAccessKey, SessionToken string
	Expiration                                 time.Time
	Type                                       string
	TokenURI                                   string `json:"token_uri"`
}

func (c Credential) document() (d document) {
	_ = json.Unmarshal([]byte(c.Value), &d) // A plain key has none of it.
	return d
}

// Login is that of a ChatGPT credential.
func (c Credential) Login() Login { return c.document().Login }

// GoogleType is the kind of file that a Vertex credential is.
func (c Credential) GoogleType() string { return c.document().Type }

func (c Credential) checkDocument() error {
	const googleTokenURL = "https://oauth2.googleapis.com/token"
	switch d, provider := c.document(), c.Provider(); {
	case provider == ChatGPT && (d.ClientID == "" || d.RefreshToken == ""):
		return errors.New("the value is not a login that cage has made")
	case provider == Vertex && (d.Type != "service_account" && d.Type != "authorized_user" || cmp.Or(d.TokenURI, googleTokenURL) != googleTokenURL):
		return errors.New("the value is neither a service account's key nor gcloud's application_default_credentials.json")
	case provider == Bedrock && strings.HasPrefix(c.Value, "{") && (d.AccessKeyID == "" || len(d.SecretAccessKey) < MinValue):
		return errors.New(`the value is neither a Bedrock API key nor what "aws configure export-credentials" prints`)
	}
	return nil
}

// Swaps returns the credential as the egress holds it: once for each header in which it may go, and not while it waits for its first token.
func (c Credential) Swaps() (swaps []policy.Credential) {
	swap := policy.Credential{Name: c.Name, Placeholder: c.Placeholder(), Value: c.Value, Hosts: c.Hosts, Routes: c.Routes, ExpiresAt: c.ExpiresAt}
	headers := []string{c.Header}
	swap.ForModel = c.Endpoint != nil
	endAt := func(t time.Time) {
		if swap.ExpiresAt.IsZero() || !t.IsZero() && t.Before(swap.ExpiresAt) {
			swap.ExpiresAt = t
		}
	}
	switch d, provider := c.document(), c.Provider(); {
	case c.Renewed():
		swap.Value, swap.Login = c.Access.Token, policy.Digest([]byte(cmp.Or(d.ClientID, c.Value)))
		endAt(c.Access.Expires)
		if swap.Value == "" && c.Access.Failure != "" { // The egress then says that it has expired, and sends nothing.
			swap.Value, swap.ExpiresAt = swap.Login, time.Unix(1, 0).UTC()
		}
	case provider == Bedrock && d.AccessKeyID != "":
		swap.Value, swap.Login, swap.AWS = d.SecretAccessKey, c.SecretName(), &policy.AWSKey{ID: d.AccessKeyID, SessionToken: d.SessionToken, Region: c.Endpoint.Region}
		endAt(d.Expiration)
	case c.Endpoint != nil && provider != Bedrock: // Each dialect has its own.
		headers, swap.PlainHTTP = append(headers, "X-Api-Key", "Api-Key", "X-Goog-Api-Key"), provider == Ollama
	}
	for _, swap.Header = range headers {
		if swap.Value != "" {
			swaps = append(swaps, swap)
		}
	}
	return swaps
}
