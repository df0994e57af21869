package proxy

import (
	"bytes"
	"io"
	"net/http"
	"reflect"

	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/modelapi"
)

// maxModelError is how much of a model API's error is read for its cause.
const maxModelError = 4 << 10

// Changed returns a channel that is closed when the report next has news of the agent.
func (s *Server) Changed() <-chan struct{} { return *s.changed.Load() }

func (s *Server) announce() { close(*s.changed.Swap(new(make(chan struct{})))) }

// ModelTrouble returns why the model's API turned the last call away, or nil.
func (s *Server) ModelTrouble() *report.ModelTrouble { return s.trouble.Load() }

func (s *Server) noteFacts(facts report.Facts) {
	was := s.facts.Swap(&facts)
	if was == nil {
		s.announce()
		return
	}
	if was.Turn != facts.Turn && facts.State == report.AgentWorking {
		s.trouble.Store(nil) // That was another prompt's.
	}
	same := *was
	if same.Idle = facts.Idle; !reflect.DeepEqual(same, facts) {
		s.announce()
	}
}

// noteModelReply learns from a reply whether the model serves the agent. It returns body, unread.
func (x *exchange) noteModelReply(reply *http.Response, body io.Reader) (io.Reader, error) {
	if x.call == nil { // Counting tokens has limits of its own.
		return body, nil
	}
	var trouble *report.ModelTrouble
	if reply.StatusCode >= http.StatusBadRequest {
		start, err := io.ReadAll(io.LimitReader(body, maxModelError))
		if err != nil {
			return nil, err
		}
		body = io.MultiReader(bytes.NewReader(start), body)
		trouble = modelapi.Trouble(reply.StatusCode, reply.Header, start, x.server.options.Now())
	}
	x.server.noteTrouble(trouble)
	return body, nil
}

func (s *Server) noteTrouble(trouble *report.ModelTrouble) {
	if s.trouble.Swap(trouble) != trouble {
		s.announce()
	}
}
