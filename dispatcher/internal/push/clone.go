package push

import (
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"time"

	"cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/wire"
)

// ServeClone gives a new workspace the mirror's packs, so that the repository is downloaded and indexed once.
// The mirror may have come from another sandbox, so the git host must first serve it to this one's credential.
// Where it has nothing to give, the agent's own fetch gets the repository, or the reason why not.
func (p *Pusher) ServeClone(c answer.Call) {
	if !c.Allow(rules.OwnRepo) {
		return
	}
	asked := time.Now()
	head, err := p.Forge.Head(c.R.Context())
	if err != nil {
		c.W.WriteHeader(http.StatusNoContent)
		return
	}
	release, err := p.Store.acquire(c.R.Context())
	if err != nil {
		return // The agent has gone.
	}
	defer release()
	var refs wire.Refs
	if p.Store.downloaded.After(asked) { // It has only just come from the git host.
		refs, err = p.Store.mirror.Refs(c.R.Context())
	} else {
		refs, err = p.Store.sync(p.Forge, nil)
	}
	if err != nil || p.Store.mirror.Shallow() || !inSHA1(refs) {
		c.W.WriteHeader(http.StatusNoContent)
		return
	}
	_ = http.NewResponseController(c.W).SetWriteDeadline(time.Now().Add(deadline)) // Every real connection has deadlines.
	if err := p.Store.mirror.WriteClone(c.W, refs, head.Branch); err != nil {
		slog.Error("hand over the mirror", "error", err)
		panic(http.ErrAbortHandler)
	}
}

// inSHA1 reports whether a new workspace can read what refs name.
func inSHA1(refs wire.Refs) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(refs)), func(tip wire.ID) bool { return len(tip) != len(wire.Zero) })
}
