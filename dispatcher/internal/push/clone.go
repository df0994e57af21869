package push

import (
	"log/slog"
	"net/http"
	"time"

	"cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/rules"
)

// ServeClone gives a new workspace the mirror's packs, so that the repository is downloaded and indexed once.
// The mirror may have come from another sandbox, so the git host must first serve it to this one's credential.
// Where it has nothing to give, the agent's own fetch gets the repository, or the reason why not.
func (p *Pusher) ServeClone(c answer.Call) {
	if !c.Allow(rules.OwnRepo) {
		return
	}
	head, err := p.Forge.Head(c.R.Context()) // It fails for SHA-256, whose packs a new workspace could not read.
	if err != nil {
		c.W.WriteHeader(http.StatusNoContent)
		return
	}
	release, err := p.Store.acquire(c.R.Context())
	if err != nil {
		return // The agent has gone.
	}
	defer release()
	refs, err := p.Store.sync(p.Forge, nil)
	if err != nil || p.Store.mirror.Shallow() {
		c.W.WriteHeader(http.StatusNoContent)
		return
	}
	_ = http.NewResponseController(c.W).SetWriteDeadline(time.Now().Add(deadline)) // Every real connection has deadlines.
	if err := p.Store.mirror.WriteClone(c.W, refs, head.Branch); err != nil {
		slog.Error("hand over the mirror", "error", err)
		panic(http.ErrAbortHandler)
	}
}
