package forge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"cage.dev/cage/e2e/world/record"
)

// The hooks turn down the refs in $REFUSED, and list in $OUTCOME what happened to each ref.
const (
	updateHook = `#!/bin/sh
if [ "$WORKFLOWS" = false ] && [ "$3" != ` + zeroOID + ` ]; then
	old=$2
	[ "$old" != ` + zeroOID + ` ] || old=$(git merge-base HEAD "$3")
	git diff --quiet "$old" "$3" -- .github/workflows || {
		printf 'refusing to allow a Personal Access Token to create or update workflow without \140workflow\140 scope\n' >&2
		exit 1
	}
fi
printf '%s' "$REFUSED" | while read -r ref message; do
	[ "$ref" = "$1" ] || [ "$ref" = '*' ] || continue
	printf '%s\n' "$message" >&2
	echo "refused $1" >>"$OUTCOME"
	exit 1
done
`
	postReceiveHook = `#!/bin/sh
while read -r old new ref; do
	echo "moved $ref $old $new" >>"$OUTCOME"
done
echo "The git host took the push."
`
)

func writeHooks(dir string) error {
	// A child forked while a hook is open for writing would make it too busy to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return errors.Join(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "update"), []byte(updateHook), 0o700),
		os.WriteFile(filepath.Join(dir, "post-receive"), []byte(postReceiveHook), 0o700),
	)
}

// serveGit serves git's smart protocol and the LFS batch API.
func (f *Forge) serveGit(w http.ResponseWriter, req *http.Request) {
	for _, service := range []string{"/info/refs", "/git-upload-pack", "/git-receive-pack", "/info/lfs/objects/batch"} {
		name, ok := strings.CutSuffix(req.URL.Path, service)
		if !ok {
			continue
		}
		name = record.HostName(req.Host) + strings.TrimSuffix(name, ".git")
		push := service == "/git-receive-pack" || req.URL.Query().Get("service") == "git-receive-pack"
		s, r, err := f.admit(req, name, push)
		switch {
		case err != nil:
			refuseGit(w, err)
		case service == "/info/lfs/objects/batch":
			s.serveBatch(w, req, r)
		case service == "/git-receive-pack":
			s.receive(w, req, r)
		default:
			r.serveBackend(w, req, service)
		}
		return
	}
	http.NotFound(w, req)
}

func refuseGit(w http.ResponseWriter, err error) {
	p := asProblem(err)
	if p.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
	}
	http.Error(w, p.message, p.status)
}

// admit answers as GitHub does: without a token, a private repository looks the same as a missing one.
func (f *Forge) admit(req *http.Request, name string, push bool) (*session, *repository, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s, err := f.authenticate(req)
	if err != nil {
		return nil, nil, err
	}
	r := f.repos[key(name)]
	found := r != nil && s.sees(r)
	switch {
	case s.viewer == nil && (push || !found):
		return nil, nil, problem{http.StatusUnauthorized, "Authentication required."}
	case !found:
		return nil, nil, notFound("Repository not found.")
	case s.grant.NoSSO && r.IsPrivate:
		return nil, nil, problem{http.StatusForbidden, ssoMessage}
	case push && s.mayWrite(r) != nil || s.needs(r, "contents", push) != nil:
		return nil, nil, problem{http.StatusForbidden, fmt.Sprintf("Permission to %s.git denied to %s.", r.NameWithOwner, s.grant.Login)}
	}
	if fault := r.fault(OnFetch, ""); fault != nil && !push {
		return nil, nil, problem{fault.Status, fault.Message}
	}
	return s, r, nil
}

// backend runs git http-backend, which writes a CGI response to out.
func (r *repository) backend(req *http.Request, service string, out io.Writer, env ...string) error {
	ctx, cancel := context.WithTimeout(req.Context(), gitTimeout)
	defer cancel()
	cmd := r.command(ctx, "http-backend")
	cmd.Stdin, cmd.Stdout = req.Body, out
	cmd.Env = append(append(cmd.Env, env...),
		"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT="+r.dir, "PATH_INFO="+service,
		"REQUEST_METHOD="+req.Method, "QUERY_STRING="+req.URL.RawQuery, "CONTENT_TYPE="+req.Header.Get("Content-Type"),
		"HTTP_CONTENT_ENCODING="+req.Header.Get("Content-Encoding"), "GIT_PROTOCOL="+req.Header.Get("Git-Protocol"))
	return cmd.Run()
}

func (r *repository) serveBackend(w http.ResponseWriter, req *http.Request, service string) {
	from, to := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		to.CloseWithError(r.backend(req, service, to))
	}()
	relayCGI(w, io.TeeReader(from, tally{&r.served}))
	from.Close()
	<-done
}

func relayCGI(w http.ResponseWriter, response io.Reader) {
	body := bufio.NewReader(response)
	header, err := textproto.NewReader(body).ReadMIMEHeader()
	if err != nil {
		http.Error(w, "git http-backend: "+err.Error(), http.StatusInternalServerError)
		return
	}
	code, _, _ := strings.Cut(header.Get("Status"), " ")
	status, _ := strconv.Atoi(code)
	header.Del("Status")
	maps.Copy(w.Header(), header)
	w.WriteHeader(cmp.Or(status, http.StatusOK))
	_, _ = body.WriteTo(w) // git's own framing shows the client a reply that broke off.
}

// receive takes a push, and answers only once the git host's state shows it.
func (s *session) receive(w http.ResponseWriter, req *http.Request, r *repository) {
	outcome, err := os.CreateTemp(s.dir, "push")
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer os.Remove(outcome.Name())
	defer outcome.Close()
	var response bytes.Buffer
	_ = r.backend(req, "/git-receive-pack", &response, "OUTCOME="+outcome.Name(), "REFUSED="+s.refusedRefs(r),
		fmt.Sprint("WORKFLOWS=", s.grant.allows("workflows", true))) // The response says how it failed.
	if err := s.settle(r, outcome); err != nil {
		refuseGit(w, err)
		return
	}
	relayCGI(w, &response)
}

func (s *session) refusedRefs(r *repository) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var b strings.Builder
	for _, fault := range r.faults {
		if fault.On == OnPush {
			ref := heads + fault.Branch
			if fault.Branch == "" {
				ref = "*"
			}
			fmt.Fprintln(&b, ref, strings.ReplaceAll(fault.Message, "\n", " "))
		}
	}
	return b.String()
}

// settle records what the hooks saw, and merges the pull requests that were waiting for the push.
func (s *session) settle(r *repository, outcome io.Reader) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := r.sync()
	for lines := bufio.NewScanner(outcome); lines.Scan(); {
		verdict, detail, _ := strings.Cut(lines.Text(), " ")
		ref, _, _ := strings.Cut(detail, " ")
		if verdict == "refused" {
			if fault := r.fault(OnPush, strings.TrimPrefix(ref, heads)); fault != nil && fault.Status != 0 {
				err = problem{fault.Status, fault.Message}
			}
			continue
		}
		s.obeyed(r, "push", detail)
		for _, p := range r.pulls {
			if p.AutoMergeRequest != nil && heads+p.HeadRefName == ref && p.merge(s.viewer, p.AutoMergeRequest.MergeMethod) == nil {
				s.obeyed(r, "auto-merge", p.URL)
			}
		}
	}
	return err
}

type tally struct{ bytes *atomic.Int64 }

func (t tally) Write(p []byte) (int, error) {
	t.bytes.Add(int64(len(p)))
	return len(p), nil
}
