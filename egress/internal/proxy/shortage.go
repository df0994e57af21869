package proxy

import (
	"slices"
	"sync"
	"time"

	"cage.dev/cage/api/report"
)

// shortageGap is how long a shortage goes unseen before it counts as over.
const shortageGap = 3 * report.ShortageInterval

// shortages remembers when each resource last ran out. The zero value is ready.
type shortages struct {
	mu     sync.Mutex
	spells map[report.Resource]spell
}

type spell struct{ first, last time.Time }

// note records that resource is short now. It reports false if there is no such resource.
func (s *shortages) note(resource report.Resource, now time.Time) bool {
	if !slices.Contains(report.Resources(), resource) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spells == nil {
		s.spells = map[report.Resource]spell{}
	}
	latest := s.spells[resource]
	if now.Sub(latest.last) > shortageGap {
		latest.first = now
	}
	s.spells[resource] = spell{latest.first, now}
	return true
}

func (s *shortages) list(now time.Time) []report.Shortage {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []report.Shortage
	for _, resource := range report.Resources() {
		if latest, ok := s.spells[resource]; ok {
			list = append(list, report.Shortage{Resource: resource, Since: latest.first, Ongoing: now.Sub(latest.last) <= shortageGap})
		}
	}
	return list
}

// noteCrowding records a shortage if no further connection can be taken. cage-agent could not say so itself.
func (s *Server) noteCrowding() {
	if len(s.connections) == cap(s.connections) {
		s.shortages.note(report.Connections, s.options.Now())
	}
}

func (s *Server) listShortages() []report.Shortage {
	s.noteCrowding()
	return s.shortages.list(s.options.Now())
}
