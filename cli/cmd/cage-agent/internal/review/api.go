package review

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // For the operations.
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/plain"
)

// The operations are files so that the dispatcher's tests can show that it allows them.
var (
	//go:embed operations/pull-request.graphql
	pullRequestQuery string
	//go:embed operations/threads.graphql
	threadsQuery string
	//go:embed operations/reply.graphql
	replyMutation string
)

// variables are those of all our operations. Each sends the ones that it declares.
type variables struct {
	Owner  string `json:"owner,omitempty"`
	Name   string `json:"name,omitempty"`
	Branch string `json:"branch,omitempty"`
	Number int    `json:"number,omitempty"`
	After  string `json:"after,omitempty"`
	Thread string `json:"thread,omitempty"`
	Body   string `json:"body,omitempty"`
}

type page[T any] struct {
	Nodes    []T
	PageInfo struct {
		HasNextPage bool
		EndCursor   string
	}
}

type thread struct {
	ID, Path               string
	Line, OriginalLine     int
	IsResolved, IsOutdated bool
	Comments               struct {
		TotalCount int
		Nodes      []comment
	}
}

type comment struct {
	Author                         struct{ Login string }
	Body, URL, CreatedAt, DiffHunk string
}

// findPullRequest passes over forks' branches of the same name.
func findPullRequest(ctx context.Context, d Deps) (int, error) {
	type pullRequest struct {
		Number            int
		IsCrossRepository bool
		HeadRepository    struct{ NameWithOwner string }
	}
	v := variables{Branch: d.Branch}
	v.Owner, v.Name, _ = strings.Cut(cmp.Or(d.Upstream, d.Repo).Path, "/")
	for {
		data, err := call[struct {
			Repository struct{ PullRequests page[pullRequest] }
		}](ctx, d, pullRequestQuery, v)
		if err != nil {
			return 0, err
		}
		found := data.Repository.PullRequests
		for _, p := range found.Nodes {
			if d.Upstream.Path == "" && !p.IsCrossRepository || strings.EqualFold(p.HeadRepository.NameWithOwner, d.Repo.Path) {
				return p.Number, nil
			}
		}
		if !found.PageInfo.HasNextPage {
			return 0, fmt.Errorf(`branch %q has no open pull request; open one with "gh pr create"`, d.Branch)
		}
		v.After = found.PageInfo.EndCursor
	}
}

func fetchThreads(ctx context.Context, d Deps, number int) ([]thread, error) {
	v := variables{Number: number}
	v.Owner, v.Name, _ = strings.Cut(cmp.Or(d.Upstream, d.Repo).Path, "/")
	var threads []thread
	for {
		data, err := call[struct {
			Repository struct {
				PullRequest struct{ ReviewThreads page[thread] }
			}
		}](ctx, d, threadsQuery, v)
		if err != nil {
			return nil, err
		}
		found := data.Repository.PullRequest.ReviewThreads
		threads = append(threads, found.Nodes...)
		if !found.PageInfo.HasNextPage {
			return threads, nil
		}
		v.After = found.PageInfo.EndCursor
	}
}

// call runs one GraphQL operation and returns its data.
func call[T any](ctx context.Context, d Deps, query string, v variables) (data T, err error) {
	if d.Host.Kind != githost.GitHub {
		return data, fmt.Errorf("the repository is on %s, and review threads can be reached only on GitHub", d.Repo.Host)
	}
	body, err := json.Marshal(struct {
		Query     string    `json:"query"`
		Variables variables `json:"variables"`
	}{query, v})
	if err != nil {
		return data, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.Host.GraphQL(), bytes.NewReader(body))
	if err != nil {
		return data, err
	}
	request.Header.Set("Authorization", "Bearer "+d.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := d.Client.Do(request)
	if err != nil {
		return data, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return data, err
	}
	var answer struct {
		Data    *T
		Message string
		Errors  []struct{ Message string }
	}
	err = json.Unmarshal(body, &answer)
	switch {
	case response.StatusCode != http.StatusOK: // The egress refuses in plain text.
		return data, fmt.Errorf("HTTP %d: %s", response.StatusCode, plain.Clip(cmp.Or(answer.Message, strings.Join(strings.Fields(string(body)), " ")), 1000))
	case len(answer.Errors) > 0:
		return data, errors.New(plain.Line(answer.Errors[0].Message))
	case err != nil || answer.Data == nil:
		return data, errors.New("GitHub's answer holds no data")
	}
	return *answer.Data, nil
}
