package github

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"cage.dev/cage/api/report"
)

const (
	// watchPause is the time between two looks at an open pull request, and watchRest that after a failure.
	watchPause, watchRest = 20 * time.Second, 5 * time.Minute
	// reserve is how much of the token's hourly budget is left to its owner and the agents.
	reserve = 2500
)

// Watch notices when the open pull request is merged or closed, until ctx ends. It asks by REST, whose
// budget the check before a push hardly needs, and on condition, which is free while nothing has changed.
func (g *Gateway) Watch(ctx context.Context) {
	var etag string
	for pause := watchPause; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		pause = watchPause
		if own := g.LastPullRequest(); own != nil && own.State == report.PullRequestOpen && !g.look(ctx, own.Number, &etag) {
			pause = watchRest
		}
	}
}

// look reports whether it may soon ask again.
func (g *Gateway) look(ctx context.Context, number int, etag *string) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	header := http.Header{"Accept": {jsonMedia}}
	if *etag != "" {
		header.Set("If-None-Match", *etag)
	}
	response, err := g.sendWithToken(ctx, http.MethodGet, fmt.Sprintf("/repos/%s/pulls/%d", g.scope.Repo, number), header, nil)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		return true
	}
	var seen struct{ State string }
	if err := decodeAnswer(response, &seen); err != nil {
		return false
	}
	if *etag = response.Header.Get("Etag"); seen.State != "open" {
		*etag = ""
		_, err = g.OwnPullRequest(ctx)
	}
	left, unknown := strconv.Atoi(response.Header.Get("X-Ratelimit-Remaining"))
	return err == nil && (unknown != nil || left > reserve)
}
