package push

import (
	"context"
	"errors"
	"io"
	"slices"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/gate"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/egress/scan"
)

const (
	// maxSuspects is how many objects with findings gather before they are looked into.
	maxSuspects = 64
	// maxFlagged is how many objects may be at fault before the rest go unread.
	maxFlagged = 4096
)

// errEnough ends a scan whose outcome is certain.
var errEnough = errors.New("enough secrets were found")

// Gate scans objects, as gate.Client does.
type Gate interface {
	Warm()
	Scan(ctx context.Context, rules scan.Options, name string, object io.Reader) ([]gate.Finding, error)
}

// suspect is an object that the push scanner did not pass.
type suspect struct {
	mirror.Object
	findings    []gate.Finding
	unscannable *gate.UnscannableError
}

func (s suspect) clean() bool { return len(s.findings) == 0 && s.unscannable == nil }

// CheckLFS has the push scanner read an LFS object. It returns nil only if that may be uploaded.
func (p *Pusher) CheckLFS(ctx context.Context, oid string, content io.Reader) *refusal.Error {
	a := &attempt{Pusher: p}
	s, err := a.inspect(ctx, mirror.Object{Type: mirror.LFS, ID: wire.ID(oid)}, content)
	if err == nil && !s.clean() {
		err = a.refuseFindings(ctx, []suspect{s}, true)
	}
	if err == nil {
		return nil
	}
	return new(p.explain(ctx, err))
}

// scan has the push scanner read every object, and refuses unless all that it objects to is upstream already.
func (a *attempt) scan(ctx context.Context, objects []mirror.Object) error {
	ids := make([]wire.ID, len(objects))
	for i, o := range objects {
		ids[i] = o.ID
	}
	var suspects, flagged []suspect
	old := upstreamFindings{attempt: a}
	sift := func(last bool) error {
		news, err := old.drop(ctx, suspects)
		if suspects, flagged = nil, append(flagged, news...); err != nil || !last && len(flagged) < maxFlagged {
			return err
		}
		if flagged, err = old.dropCopies(ctx, flagged); err == nil && !last && len(flagged) > maxFlagged/2 {
			return errEnough
		}
		return err
	}
	a.progress.total.Store(int64(len(objects)))
	err := a.quarantine.Read(ctx, ids, func(i int, _ mirror.Type, content io.Reader) error {
		s, err := a.inspect(ctx, objects[i], content)
		if a.progress.scanned.Add(1); err != nil || s.clean() {
			return err
		}
		if suspects = append(suspects, s); len(suspects) == maxSuspects {
			return sift(false)
		}
		return nil
	})
	if err == nil {
		err = sift(true)
	}
	if len(flagged) > 0 {
		return a.refuseFindings(ctx, flagged, err == nil)
	}
	return err
}

// inspect scans one object. An error means that the push scanner gave no verdict.
func (a *attempt) inspect(ctx context.Context, o mirror.Object, content io.Reader) (suspect, error) {
	s := suspect{Object: o}
	name := o.Path
	if o.Type == mirror.Tree {
		name, content = "", mirror.TreeText(content)
	}
	var markers markerFinder
	var err error
	s.findings, err = a.Gate.Scan(ctx, scanRules(a.Policy), name, io.TeeReader(content, &markers))
	for _, f := range markers.found {
		if !slices.Contains(a.Policy.Secrets.Waivers, f.Fingerprint) {
			s.findings = append(s.findings, f)
		}
	}
	if err != nil && !errors.As(err, &s.unscannable) {
		return s, &refusal.Error{Rule: rules.ScanFailed, Why: "the secret scan failed: " + err.Error(), Hint: "push again, and tell the user if this persists"}
	}
	return s, nil
}

// scanRules adds the git token, which the agent should never have, to the policy's rules.
func scanRules(p policy.Dispatcher) scan.Options {
	options := scan.Options{Secrets: p.Secrets}
	if p.Token != "" {
		options.Exact = []scan.Exact{{Name: "forge", Value: p.Token}}
	}
	return options
}
