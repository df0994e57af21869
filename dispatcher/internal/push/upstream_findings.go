package push

import (
	"context"
	"io"
	"slices"

	"cage.dev/cage/dispatcher/internal/gate"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/dispatcher/internal/wire"
)

// maxBoundary bounds the upstream commits in which earlier versions of a file are sought.
const maxBoundary = 16

// upstreamFindings finds the secrets that upstream already has. It works only after the
// gate has found something, so a clean push never pays for it.
type upstreamFindings struct {
	*attempt
	boundary []wire.ID
	// origins are the changes from each boundary commit to the commit originsOf.
	origins   []mirror.Change
	originsOf wire.ID
	// known holds the fingerprints that were seen in upstream's objects, and read those objects.
	known map[string]bool
	read  map[wire.ID]bool
}

// drop returns the suspects that would bring upstream something new, with only those findings.
func (p *upstreamFindings) drop(ctx context.Context, suspects []suspect) (flagged []suspect, err error) {
	if len(suspects) == 0 {
		return nil, nil
	}
	if p.known == nil {
		p.known, p.read = map[string]bool{}, map[wire.ID]bool{}
		if p.boundary, err = p.quarantine.Boundary(ctx, p.update.New, p.attempt.known()); err != nil {
			return nil, err
		}
	}
	for _, s := range suspects {
		if err := p.readEarlierVersions(ctx, s.Object); err != nil {
			return nil, err
		}
	}
	// What remains may be an object from upstream's past, such as a reverted file.
	var ids []wire.ID
	for _, s := range suspects {
		if s.unscannable != nil || slices.ContainsFunc(s.findings, p.isNew) {
			ids = append(ids, s.ID)
		}
	}
	held, err := p.quarantine.Held(ctx, ids, p.attempt.known())
	if err != nil {
		return nil, err
	}
	for _, s := range suspects {
		if held[s.ID] {
			p.learn(s.findings)
			continue
		}
		s.findings = slices.DeleteFunc(s.findings, func(f gate.Finding) bool { return !p.isNew(f) })
		if !s.clean() {
			flagged = append(flagged, s)
		}
	}
	return flagged, nil
}

func (p *upstreamFindings) isNew(f gate.Finding) bool { return !p.known[f.Fingerprint] }

func (p *upstreamFindings) learn(findings []gate.Finding) {
	for _, f := range findings {
		p.known[f.Fingerprint] = true
	}
}

// readEarlierVersions scans upstream's versions of the file or folder that o is.
func (p *upstreamFindings) readEarlierVersions(ctx context.Context, o mirror.Object) error {
	if o.Type == mirror.Commit {
		return nil
	}
	if p.originsOf != o.Commit {
		p.origins, p.originsOf = nil, o.Commit
		for _, commit := range p.boundary[:min(len(p.boundary), maxBoundary)] {
			changes, err := p.quarantine.Origins(ctx, commit, o.Commit)
			if err != nil {
				return err
			}
			p.origins = append(p.origins, changes...)
		}
	}
	var earlier []wire.ID
	for _, c := range p.origins {
		if c.New == o.ID && c.Old != wire.Zero && !p.read[c.Old] {
			p.read[c.Old], earlier = true, append(earlier, c.Old)
		}
	}
	if len(earlier) == 0 {
		return nil
	}
	return p.quarantine.Read(ctx, earlier, func(_ int, kind mirror.Type, content io.Reader) error {
		s, err := p.inspect(ctx, mirror.Object{Type: kind, Path: o.Path}, content)
		p.learn(s.findings)
		return err
	})
}
