package forge

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// NewApp describes a GitHub App, which is installed on Repos.
type NewApp struct {
	Repos       []string    `json:"repos"`
	Permissions Permissions `json:"permissions"`
	// Life is that of its tokens: an hour by default.
	Life time.Duration `json:"life,omitempty"`
}

// AppKey is what the owner of an App has.
type AppKey struct {
	ID int64
	// Login is the App's account, and PEM its private key.
	Login, PEM string
}

type app struct {
	NewApp
	AppKey
	public *rsa.PublicKey
}

// AddApp registers an App.
func (f *Forge) AddApp(n NewApp) (AppKey, error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return AppKey{}, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	id := int64(100 + len(f.apps))
	text := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)})
	a := &app{n, AppKey{id, fmt.Sprintf("app-%d[bot]", id), string(text)}, &private.PublicKey}
	f.apps[fmt.Sprint(id)] = a
	return a.AppKey, nil
}

// appRoutes take a token that the App has signed itself, and no other.
func (f *Forge) appRoutes(mux *http.ServeMux) {
	for pattern, serve := range map[string]func(*call, *app) (any, error){
		"GET /app": func(_ *call, a *app) (any, error) { return object{"id": a.ID, "permissions": a.Permissions}, nil },
		"GET /repos/{owner}/{repo}/installation": func(c *call, a *app) (any, error) {
			if r := c.repos[key(c.req.PathValue("owner")+"/"+c.req.PathValue("repo"))]; r == nil || !(Grant{Repos: a.Repos}).covers(r) {
				return nil, notFound("Not Found")
			}
			return object{"id": a.ID, "app_id": a.ID, "permissions": a.Permissions}, nil
		},
		"POST /app/installations/{id}/access_tokens": (*call).mint,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body) // Half of one does not parse.
			f.mu.Lock()
			defer f.mu.Unlock()
			c := &call{session: &session{Forge: f}, req: req, body: body}
			result, err := on((*call).signer, serve)(c)
			c.reply(w, result, err)
		})
	}
}

func (c *call) signer() (a *app, err error) {
	var claims jwt.RegisteredClaims
	_, err = jwt.ParseWithClaims(strings.TrimPrefix(c.req.Header.Get("Authorization"), "Bearer "), &claims, func(*jwt.Token) (any, error) {
		if a = c.apps[claims.Issuer]; a == nil {
			return nil, errors.New("no such App")
		}
		return a.public, nil
	}, jwt.WithValidMethods([]string{"RS256"}))
	if err != nil || claims.ExpiresAt == nil || time.Until(claims.ExpiresAt.Time) > 10*time.Minute {
		return nil, problem{http.StatusUnauthorized, "A JSON web token could not be decoded"}
	}
	return a, nil
}

func (c *call) mint(a *app) (any, error) {
	in, err := input[struct {
		Repositories []string
		Permissions  Permissions
	}](c)
	if err != nil || c.number("id") != int(a.ID) {
		return nil, cmp.Or(err, notFound("Not Found"))
	}
	whole := Grant{Login: a.Login, Kind: installation, Repos: a.Repos, Permissions: a.Permissions, expires: now().Add(cmp.Or(a.Life, time.Hour))}
	g := whole
	if in.Permissions != nil {
		g.Permissions = in.Permissions
	}
	for name, level := range g.Permissions {
		if !whole.allows(name, level == "write") {
			return nil, invalid("The permissions requested are not granted to this installation.")
		}
	}
	if in.Repositories != nil {
		g.Repos = each(in.Repositories, func(name string) string { return path.Dir(a.Repos[0]) + "/" + name })
		if slices.ContainsFunc(g.Repos, func(name string) bool { return c.repos[key(name)] == nil || !whole.covers(c.repos[key(name)]) }) {
			return nil, invalid("There is at least one repository that does not exist or is not accessible to the parent installation.")
		}
	}
	part := func(size int) string { return "eyJ" + strings.Repeat(rand.Text(), size) }
	token := c.issue(fmt.Sprintf("ghs"+"_%d_%s.%s.%s", a.ID, part(1), part(10), rand.Text()), g)
	return object{"token": token, "expires_at": g.expires, "permissions": g.Permissions}, nil
}
