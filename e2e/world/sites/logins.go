package sites

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// The hosts that trade a refresh token for an access token.
const (
	// OpenAILoginHost takes each refresh token once, and gives another.
	OpenAILoginHost = "auth.openai.com"
	GoogleLoginHost = "oauth2.googleapis.com"
)

// issuer hands out tokens for a host.
func (m *Models) issuer(path, host string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		refresh, life := r.PostFormValue("refresh_token"), time.Hour
		_, used := m.issued[refresh]
		if used || r.PostFormValue("grant_type") != "refresh_token" || !strings.HasPrefix(refresh, m.Keys.Other) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error":"invalid_grant"}`)
			return
		}
		next, access := refresh, "access-"+rand.Text()
		if host == OpenAIHost { // The real ones last an hour too, which no test can wait for.
			m.issued[refresh], next, life = time.Time{}, m.Keys.Other+rand.Text(), 40*time.Second
		}
		m.issued[host+" "+access] = time.Now().Add(life)
		sendJSON(w, fmt.Sprintf(`{"token_type":"Bearer","access_token":%q,"refresh_token":%q,"expires_in":%.0f}`, access, next, life.Seconds()))
	})
	return mux
}

func (m *Models) lives(host, token string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Now().Before(m.issued[host+" "+token])
}
