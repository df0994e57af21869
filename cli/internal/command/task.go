package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/exec"

	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
)

// maxTaskTime is the most that the schema takes.
const maxTaskTime = 9999 * time.Hour

func checkTaskFlags(cmd *cobra.Command, f runFlags) error {
	switch t, given := f.assigned, cmd.Flags().Changed; {
	case given("issue") && t.Issue < 1:
		return errors.New("--issue takes an issue's number, such as 42")
	case given("max-rounds") && !t.WantsPullRequest():
		return errors.New("--max-rounds goes with --until-green or --issue")
	case given("max-rounds") && (t.MaxRounds < 1 || t.MaxRounds > v1alpha1.MaxRounds):
		return fmt.Errorf("--max-rounds takes a number from 1 to %d", v1alpha1.MaxRounds)
	case t.WantsPullRequest() && f.task.Timeout > maxTaskTime:
		return fmt.Errorf("--timeout takes at most %.0fh", maxTaskTime.Hours())
	}
	return nil
}

// withBranch gives an issue its own branch, where the arguments name none. No branch has a space.
func (f runFlags) withBranch(args []string) []string {
	if f.assigned.Issue != 0 && (len(args) == 0 || len(args) == 1 && (args[0] == "-" || strings.ContainsAny(args[0], " \n"))) {
		return append([]string{fmt.Sprint("issue-", f.assigned.Issue)}, args...)
	}
	return args
}

func runTask(ctx context.Context, e *env, f runFlags, args []string) (err error) {
	task := f.assigned
	if f.Branch = args[0]; task.Issue == 0 || len(args) > 1 || f.file != "" {
		if task.Prompt, err = readPrompt(ctx, e, args[1:], f.file); err == nil && len(task.Prompt) > v1alpha1.MaxTaskPrompt {
			err = fmt.Errorf("with --issue or --until-green, the prompt has at most %d KiB", v1alpha1.MaxTaskPrompt>>10)
		}
		if err != nil {
			return hint.Usage(err)
		}
	}
	if task.Continue, task.StopBetweenRounds = f.task.Continue, f.stopWhenDone; f.task.Timeout > 0 {
		task.Timeout = max(f.task.Timeout.Round(time.Second), time.Second).String()
	}
	svc, request, err := prepareRun(ctx, e, &f)
	if err != nil {
		return err
	}
	s, err := svc.Assign(ctx, request, f.CreateOptions, task)
	if err != nil || f.detach {
		return e.done(err, "The cluster has the task, on branch %q. Wait for it with: %s", f.Branch, e.cage("wait", f.Branch))
	}
	last, err := s.FollowTask(ctx, func(run string) error {
		_, err := showRun(ctx, e, s, run, true)
		return err
	})
	if err != nil {
		return hint.With(err, "%s", cmp.Or(hint.Of(err), "the task does not depend on this command; wait for it with: "+e.cage("wait", f.Branch)))
	}
	e.Out.Line("%s: %s.", last.State, last.Message)
	if pull := s.Status.PullRequest; pull != nil {
		e.Out.Line("%s", pull.URL)
	}
	switch {
	case last.State == v1alpha1.TaskStuck:
		return hint.With(errors.New("the task is stuck"), "it goes on once the cause is gone; tell the agent what to do with: %s", e.cage("send", f.Branch, "TEXT"))
	case last.State == v1alpha1.TaskEnded && time.Now().After(s.Deadline()):
		return exec.CodeExitError{Err: errors.New(last.Message), Code: session.TimeoutStatus}
	case last.State == v1alpha1.TaskEnded:
		return hint.With(errors.New("the task has ended unfinished"), "the same command with a higher --max-rounds lets it go on")
	}
	return nil
}
