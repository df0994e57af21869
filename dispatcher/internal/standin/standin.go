// Package standin is the upstream of a repository that has no git host: a bare
// repository on the dispatcher's volume. It answers as a git host would, so a
// push to it passes the same rules and the same gate.
package standin

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/git"
)

// ErrNotSeeded means that the history has yet to come from the user's disk.
var ErrNotSeeded = errors.New("waiting for the repository's history, which \"cage create\" sends")

// Upstream is the stand-in in one state folder.
type Upstream struct{ repo git.Repository }

// New returns the stand-in in the folder state, which need not be seeded.
func New(state string) Upstream {
	return Upstream{git.Repository{
		Dir:      filepath.Join(state, "upstream-v1.git"),
		Settings: []git.Setting{{Key: "protocol.file.allow", Value: "always"}, {Key: "uploadpack.allowFilter", Value: "true"}},
	}}
}

// Dir is the repository's folder.
func (u Upstream) Dir() string { return u.repo.Dir }

func (u Upstream) seeded() bool {
	_, err := os.Stat(u.repo.Dir)
	return err == nil
}

// Transport answers for own, and passes requests for other hosts to next.
func (u Upstream) Transport(own repo.Repo, next http.RoundTripper) http.RoundTripper {
	return transport{u, own, next}
}

type transport struct {
	Upstream
	own  repo.Repo
	next http.RoundTripper
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != t.own.Host {
		return t.next.RoundTrip(r)
	}
	if !t.seeded() {
		return nil, ErrNotSeeded
	}
	endpoint, ours := strings.CutPrefix(r.URL.Path, "/"+t.own.Path+".git")
	if !ours || !slices.Contains([]string{"/info/refs", "/git-upload-pack", "/git-receive-pack"}, endpoint) {
		return &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{}, Body: http.NoBody, Request: r}, nil
	}
	backend := t.repo.With(
		"GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=cage", "GIT_PROJECT_ROOT="+t.repo.Dir, "PATH_INFO="+endpoint,
		"REQUEST_METHOD="+r.Method, "QUERY_STRING="+r.URL.RawQuery, "CONTENT_TYPE="+r.Header.Get("Content-Type"),
		"HTTP_CONTENT_ENCODING="+r.Header.Get("Content-Encoding"), "HTTP_GIT_PROTOCOL="+r.Header.Get("Git-Protocol"))
	output, writer := io.Pipe()
	go func() {
		writer.CloseWithError(backend.Stream(r.Context(), r.Body, func(stdout io.Reader) error {
			_, err := io.Copy(writer, stdout)
			return err
		}, "http-backend"))
	}()
	body := bufio.NewReader(output)
	header, err := textproto.NewReader(body).ReadMIMEHeader()
	if err != nil {
		output.Close()
		return nil, fmt.Errorf("read git's answer: %w", err)
	}
	status := http.StatusOK
	if code, _, set := strings.Cut(header.Get("Status"), " "); set {
		status, _ = strconv.Atoi(code) // Zero is no success.
	}
	return &http.Response{StatusCode: status, Header: http.Header(header), ContentLength: -1, Request: r, Body: struct {
		io.Reader
		io.Closer
	}{body, output}}, nil
}
