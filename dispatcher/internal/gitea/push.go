package gitea

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/internal/hostapi"
)

// CheckPush asks Gitea whether a push that adds these commits to the sandbox's branch would amount to a
// merge. It returns a *refusal.Error if so, and another error if it cannot tell.
func (g Gateway) CheckPush(ctx context.Context, added []wire.ID) error {
	branch, err := g.CheckBranch(ctx, added)
	if err != nil {
		return err
	}
	for _, p := range branch.Open {
		if armed, err := g.armed(ctx, p); err != nil {
			return err
		} else if armed {
			return g.RefuseArmed()
		}
	}
	own, err := hostapi.Get[struct{ Protected bool }](ctx, g.Client, "/repos/"+g.Policy.Repo.Path+"/branches/"+url.PathEscape(g.Policy.Branch))
	if own.Protected {
		return g.RefuseProtected("a branch protection rule")
	}
	if hostapi.Answered(err, http.StatusNotFound) { // It is asked again once it exists.
		return nil
	}
	return err
}

// Rewindable is always true: only protection keeps a branch from losing commits, and CheckPush refuses that.
func (Gateway) Rewindable(context.Context) (bool, error) { return true, nil }

// armed reports whether a pull request is to be merged when its checks pass. Only its timeline tells.
func (g Gateway) armed(ctx context.Context, p hostapi.Pull) (armed bool, err error) {
	const maxPages = 100
	var latest int64
	// Gitea gives all events as page 0. Its further pages can be short, since it takes events out of them.
	for page := range maxPages {
		events, err := hostapi.Get[[]struct {
			ID   int64
			Type string
		}](ctx, g.Client, fmt.Sprintf("/repos/%s/issues/%d/timeline?limit=50&page=%d", p.Base.Repo.FullName, p.Number, page))
		if err != nil || len(events) == 0 && page > 0 {
			return armed, err
		}
		for _, e := range events {
			if e.ID > latest && (e.Type == "pull_scheduled_merge" || e.Type == "pull_cancel_scheduled_merge") {
				latest, armed = e.ID, e.Type == "pull_scheduled_merge"
			}
		}
	}
	return false, fmt.Errorf("pull request #%d has too many events to read", p.Number)
}
