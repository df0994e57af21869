package world

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

// The control protocol is a POST of one JSON value to /NAME. The answer is one
// JSON value, or an error as text.

type none = forge.None

func (s *Server) control() http.Handler {
	mux, f := http.NewServeMux(), s.forge
	offer(mux, "describe", func(none) (Description, error) { return s.Description, nil })
	offer(mux, "record", func(filter record.Filter) ([]record.Entry, error) { return s.record.Find(filter), nil })
	offer(mux, "forget", func(filter record.Filter) (none, error) { s.record.Forget(filter); return none{}, nil })
	offer(mux, "script", func(script sites.Script) (none, error) { s.models.SetScript(script); return none{}, nil })
	offer(mux, "publish", func(dir string) (none, error) { s.files.Add(dir); return none{}, nil })
	offer(mux, "add-image", func(image sites.Image) (none, error) { return none{}, s.hub.Add(image) })
	offer(mux, "mount-gitea", func(socket string) (none, error) { s.gitea.Store(&socket); return none{}, nil })
	offer(mux, "request", s.request)
	offer(mux, "add-app", f.AddApp)
	offer(mux, "exhaust", f.Exhaust)
	offer(mux, "used", f.Used)
	offer(mux, "repo", f.Repo)
	offer(mux, "storage", f.Storage)
	offer(mux, "writes", f.Writes)
	offer(mux, "gists", f.Gists)
	offer(mux, "read-file", f.ReadFile)
	offer(mux, "add-repo", f.AddRepo)
	offer(mux, "add-token", f.AddToken)
	offer(mux, "commit", f.Commit)
	offer(mux, "set-ref", f.SetRef)
	offer(mux, "set-default-branch", f.SetDefaultBranch)
	offer(mux, "protect", f.Protect)
	offer(mux, "open-pull", f.OpenPull)
	offer(mux, "arm-auto-merge", f.ArmAutoMerge)
	offer(mux, "enqueue", f.Enqueue)
	offer(mux, "add-thread", f.AddThread)
	offer(mux, "set-fault", f.SetFault)
	offer(mux, "revoke-token", f.RevokeToken)
	offer(mux, "obstruct", s.obstacles.place)
	offer(mux, "caught", s.obstacles.caught)
	offer(mux, "lift", s.obstacles.lift)
	return mux
}

// Request is one that a person makes to a git host's API, with their own token.
type Request struct{ Method, URL, Token, Body string }

// Reply is the answer to a Request.
type Reply struct {
	Status int
	Body   string
}

func (s *Server) request(r Request) (Reply, error) {
	request, reply := httptest.NewRequest(r.Method, r.URL, strings.NewReader(r.Body)), httptest.NewRecorder()
	request.Header = http.Header{"Authorization": {"token " + r.Token}, "Content-Type": {"application/json"}}
	host := s.hosts[request.Host]
	if host == nil {
		return Reply{}, fmt.Errorf("there is no site %q", request.Host)
	}
	host.ServeHTTP(reply, request)
	return Reply{reply.Code, reply.Body.String()}, nil
}

func offer[In, Out any](mux *http.ServeMux, name string, run func(In) (Out, error)) {
	mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields() // A world that is older than its client must not half obey.
		err := decoder.Decode(&in)
		if err == nil {
			out, err = run(in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(out)
	})
}

func ask[Out any](c *Client, name string, in any) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	response, err := c.http.Post("http://world/"+name, "application/json", bytes.NewReader(body))
	if err != nil {
		return out, fmt.Errorf("reach the simulated internet: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return out, fmt.Errorf("simulated internet: %s: %s", name, strings.TrimSpace(string(text)))
	}
	err = json.NewDecoder(response.Body).Decode(&out)
	return out, err
}

func tell(c *Client, name string, in any) error {
	_, err := ask[none](c, name, in)
	return err
}
