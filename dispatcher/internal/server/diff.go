package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/plain"
)

const (
	// diffPath, on the report's socket, serves the branch's pushed work as a patch.
	diffPath = "/diff"
	// diffFailure is the trailer that says why the patch is not whole.
	diffFailure = "X-Cage-Failure"
	// diffTime bounds how long a reader of the patch can keep pushes waiting.
	diffTime = 10 * time.Minute
)

func (s *Server) serveDiff(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(diffTime)) // Every real connection has deadlines.
	var style agentcmd.DiffStyle
	_ = json.NewDecoder(r.Body).Decode(&style) // Diff has encoded it.
	w.Header().Set("Trailer", diffFailure)
	w.WriteHeader(http.StatusOK)
	if g := s.current.Load(); g.rejected != "" {
		w.Header().Set(diffFailure, "the sandbox's policy cannot be read")
	} else if err := g.pusher.Diff(r.Context(), style, w); err != nil {
		w.Header().Set(diffFailure, plain.Line(err.Error()))
	}
}

// Diff writes the pushed work, which it gets from the dispatcher that reports on socket: the mirror has one user.
func Diff(ctx context.Context, socket string, style agentcmd.DiffStyle, w io.Writer) error {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	document, _ := json.Marshal(style) // It holds a number and a truth.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://dispatcher"+diffPath, bytes.NewReader(document))
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("ask the dispatcher: %w", err)
	}
	defer response.Body.Close()
	if _, err := io.Copy(w, response.Body); err != nil {
		return fmt.Errorf("pass on the patch: %w", err)
	}
	if failure := response.Trailer.Get(diffFailure); failure != "" {
		return errors.New(failure)
	}
	return nil
}
