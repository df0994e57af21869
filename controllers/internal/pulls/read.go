package pulls

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/report"
	"cage.dev/cage/internal/hostapi"
)

// trust is how long the answer holds to whether someone has write access.
const trust = time.Hour

// Reading is one look at a pull request.
type Reading struct {
	// Err says why it failed. Then nothing else is set.
	Err    error
	State  report.PullRequestState
	Checks report.Checks
	Review report.Verdict
	// Head is its last commit, which was first seen at HeadSince.
	Head      string
	HeadSince time.Time
	// Failed are the keys of the checks that have failed, and Unfinished says that others have yet to end.
	Failed     []string
	Unfinished bool
	// Conflicts is set once the git host has said so for a while, and Unsure until it has made up its mind.
	Conflicts, Unsure bool
	// Notes ask for work, and come from people with write access.
	Notes []Note
}

// Note is a review or a comment.
type Note struct {
	Key  string
	Time time.Time
}

// reader looks at one pull request again and again. It has one user at a time.
type reader struct {
	Target
	client *hostapi.Client

	head                     string
	headSince, conflictSince time.Time
	writers                  map[string]bool
	writersSince             time.Time
}

func (r *reader) read(ctx context.Context) (Reading, error) {
	pull, err := r.client.Pull(ctx, r.Home, r.Number)
	if err != nil || pull.Outcome() != report.PullRequestOpen {
		return Reading{State: pull.Outcome()}, err
	}
	if r.head != pull.Head.SHA {
		r.head, r.headSince, r.conflictSince = pull.Head.SHA, time.Now(), time.Time{}
	}
	now := Reading{State: report.PullRequestOpen, Head: r.head, HeadSince: r.headSince}
	now.Conflicts, now.Unsure = r.conflicts(pull)
	checks, err := r.client.Checks(ctx, r.Home, r.head)
	if err != nil {
		return now, err
	}
	for _, c := range checks {
		if now.Unfinished = now.Unfinished || c.Outcome() == report.ChecksPending; c.Outcome() == report.ChecksFailing {
			now.Failed = append(now.Failed, fmt.Sprint("check-", c.ID))
		}
	}
	if now.Checks = hostapi.Sum(checks); pull.MergeableState == "unstable" && now.Checks != report.ChecksFailing {
		now.Checks = report.ChecksPending // It has a check that the token may not read.
	}
	return now, r.readNotes(ctx, &now)
}

// conflicts waits out the time in which Gitea, which is still checking, says that it does not merge.
func (r *reader) conflicts(pull hostapi.Pull) (sure, unsure bool) {
	const checking = 15 * time.Second
	gitea := r.Host.Kind == githost.Gitea
	if pull.Mergeable == nil || *pull.Mergeable || gitea && pull.Draft {
		r.conflictSince = time.Time{}
		return false, pull.Mergeable == nil
	}
	r.conflictSince = cmp.Or(r.conflictSince, time.Now())
	sure = !gitea || time.Since(r.conflictSince) > checking
	return sure, !sure
}

func (r *reader) readNotes(ctx context.Context, now *Reading) error {
	notes, err := r.client.Notes(ctx, r.Home, r.Number)
	if err != nil {
		return err
	}
	verdicts := map[string]report.Verdict{}
	for _, n := range notes {
		if n.Verdict() == "" && !n.AsksForWork() {
			continue
		}
		if writes, err := r.writes(ctx, n); err != nil {
			return err
		} else if !writes {
			continue
		}
		if verdicts[n.User.Login] = cmp.Or(n.Verdict(), verdicts[n.User.Login]); n.AsksForWork() {
			now.Notes = append(now.Notes, Note{n.Key, n.Time()})
		}
	}
	for _, verdict := range verdicts {
		if verdict == report.ChangesRequested || now.Review == "" {
			now.Review = verdict
		}
	}
	return nil
}

// writes counts those who can write to a fork beside those who can write to its upstream.
func (r *reader) writes(ctx context.Context, n hostapi.Note) (writes bool, err error) {
	if time.Since(r.writersSince) > trust {
		r.writers, r.writersSince = map[string]bool{}, time.Now()
	}
	writes, known := r.writers[n.User.Login]
	for _, name := range slices.Compact([]string{r.Home, r.Repo}) {
		if !known && !writes && err == nil {
			writes, err = r.client.Writes(ctx, name, n)
		}
	}
	if err == nil {
		r.writers[n.User.Login] = writes
	}
	return writes, err
}
