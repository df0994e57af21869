package proxy

import (
	"errors"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/egress/internal/dial"
	"cage.dev/cage/egress/internal/rules"
)

// withNeeds returns d with the allow rule that would lift it, if one would. r is nil for a connection that is not HTTP.
func (s *Server) withNeeds(d *denial, about subject, r *rules.Request) *denial {
	needing := *d // Another goroutine may hold d.
	needing.needs = s.needs(d, about, r)
	return &needing
}

func (s *Server) needs(d *denial, about subject, r *rules.Request) *audit.Need {
	if about.hidden || about.to.Host == "" {
		return nil
	}
	st, now := s.state.Load(), s.options.Now()
	address := st.dialer.Foresee(about.to)
	if d.rule == rules.PrivateAddress && address == nil {
		address = d.cause
	}
	if errors.Is(address, dial.ErrReserved) {
		return nil
	}
	private := address != nil && !errors.Is(address, dial.ErrUnchecked)
	switch d.rule {
	case rules.NotAllowed, rules.WriteRefused, rules.BareIP, rules.Allowance, rules.ReadSize, rules.PrivateAddress:
		if r != nil {
			return rules.Need(st.policy, *r, private, now)
		}
		return rules.NeedRaw(st.policy, about.to, private, now)
	case rules.RawTCP, rules.GRPC:
		return rules.NeedRaw(st.policy, about.to, private, now)
	default:
		return nil
	}
}

func (x *exchange) withNeeds(d *denial) *denial {
	r := x.settled()
	return x.server.withNeeds(d, x.about, &r)
}
