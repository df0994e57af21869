package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/dossier"
)

const verifiedVersion = 1

// verified is stored as JSON in v1alpha1.VerifiedAnnotation, out of the agent's reach.
type verified struct {
	Version int `json:"version"`
	dossier.Verification
}

func (s Sandbox) keepVerification(ctx context.Context, began time.Time, v agentcmd.Verification) {
	kept := verified{verifiedVersion, dossier.Verification{Began: began.UTC(), Ended: time.Now().UTC()}}
	for _, check := range v.Checks[:min(len(v.Checks), 32)] {
		check.Name, check.Detail = plain.Clip(check.Name, 100), plain.Clip(check.Detail, 400)
		kept.Checks = append(kept.Checks, check)
	}
	document, _ := json.Marshal(kept) // It holds only text and numbers.
	err := s.edit(ctx, func(*v1alpha1.AgentSandboxSpec) error {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, v1alpha1.VerifiedAnnotation, string(document))
		return nil
	})
	if err != nil {
		s.svc.User.Warn("the outcome is not kept for the report: %v", err)
	}
}

// Dossier gathers all that a report says. Without the sidecars' record there is none; what the agent withholds is named as missing.
func (s Sandbox) Dossier(ctx context.Context) (d dossier.Dossier, err error) {
	if d.ProjectApprovals, err = s.svc.Cluster.RepoApprovals(ctx, s.Repo); err != nil {
		return d, err
	}
	last, _ := policy.Decode[verified]([]byte(s.Annotations[v1alpha1.VerifiedAnnotation]), verifiedVersion) // It may never have run.
	d.Sandbox, d.Made, d.Verification = s.DeepCopy(), time.Now(), last.Verification
	err = s.whileRunning(ctx, func() (err error) {
		if d.Records, err = s.svc.Cluster.Audit(ctx, s.Sandbox); err != nil {
			return err
		}
		if d.Runs, err = cluster.Ask(ctx, s.svc.Cluster, s.Sandbox, agentcmd.Runs); err != nil {
			d.Missing = append(d.Missing, fmt.Sprint("The prompts: ", err))
		}
		if d.Commits, err = s.commits(ctx); err != nil {
			d.Missing = append(d.Missing, fmt.Sprint("The commits: ", err))
		}
		return nil
	})
	return d, err
}

// commits lists those that the workspace has since its base, oldest first.
func (s Sandbox) commits(ctx context.Context) (commits []dossier.Commit, err error) {
	const script = `base=$(git rev-parse -q --verify "refs/remotes/origin/$0" || git rev-parse -q --verify "$0^{commit}")
		git log --no-show-signature --reverse --max-count=1000 --format='%H%x00%cI%x00%an%x00%s' HEAD ${base:+^$base} --`
	log, err := s.svc.Cluster.Output(ctx, s.Sandbox, "sh", "-c", script, cmp.Or(string(s.Spec.Base), "HEAD"))
	for line := range strings.Lines(log) {
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), "\x00"); len(fields) == 4 {
			made, _ := time.Parse(time.RFC3339, fields[1]) // One that is none shows as unknown.
			commits = append(commits, dossier.Commit{ID: fields[0], Time: made, Author: fields[2], Subject: fields[3]})
		}
	}
	return commits, err
}
