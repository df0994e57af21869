package forge

import (
	"bytes"
	"cmp"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
)

// enterprise serves the API under /api of the git host itself, and gives every address in that form.
func enterprise(web, api http.Handler) http.Handler {
	addresses := strings.NewReplacer(apiURL, "https://"+EnterpriseHost+"/api/v3", "https://"+GitHubHost, "https://"+EnterpriseHost)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		req = req.Clone(req.Context())
		route, isREST := strings.CutPrefix(req.URL.EscapedPath(), "/api/v3")
		if req.URL.Path == "/api/graphql" {
			route = "/graphql"
		} else if !isREST {
			req.Host = GitHubHost
			web.ServeHTTP(w, req)
			return
		}
		setPath(req, cmp.Or(route, "/"))
		reply := httptest.NewRecorder()
		api.ServeHTTP(reply, req)
		for name, values := range reply.Header() {
			w.Header()[name] = each(values, addresses.Replace)
		}
		w.Header().Set("X-Github-Enterprise-Version", enterpriseVersion)
		w.WriteHeader(reply.Code)
		if route == "/meta" {
			reply.Body = bytes.NewBufferString(`{"installed_version": "` + enterpriseVersion + `"}`)
		}
		_, _ = addresses.WriteString(w, reply.Body.String())
	})
}

const enterpriseVersion = "3.19.0"

func setPath(req *http.Request, escaped string) {
	req.URL.RawPath = escaped
	req.URL.Path, _ = url.PathUnescape(escaped) // It is part of a path that has been parsed.
}
