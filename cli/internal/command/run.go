package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/exec"

	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/plan"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/ui"
)

// maxPrompt is more than any model takes.
const maxPrompt = 4 << 20

type runFlags struct {
	sandboxFlags
	task                 session.RunRequest
	file                 string
	detach, stopWhenDone bool
	// assigned is the task, if the cluster is to see it through.
	assigned v1alpha1.Task
}

func newRun(e *env) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [BRANCH] [PROMPT]",
		Short: "Give the agent a task, without a terminal",
		Long: `Give the agent a task, in a new sandbox if the branch has none. It shows the agent's
output, ends with a summary, and exits with the agent's status, or 124 after --timeout.
The run goes on if you press Ctrl-C or close the terminal; "cage interrupt" ends it.
With --continue it waits its turn, or goes to the agent's terminal if that is open.
Without PROMPT or --file, the prompt is read from stdin.

--issue hands over an issue, and ends in a pull request that links it. BRANCH is then
issue-N unless you give one, and PROMPT is optional. --until-green wakes the agent when
checks fail, someone with write access reviews, the base conflicts or a usage limit resets.
The cluster sees both through, and never merges. cage exits with 0 once the pull request
is green, or without --until-green open, and with 1 if the task is stuck or has ended.`,
		Example: `  cage run fix-login "Fix the login redirect, and open a pull request"
  cage run docs --file task.md --detach --stop-when-done --timeout 2h
  cage run fix-login --continue "Answer the review"
  cage run --issue 42 --until-green --detach`,
		Args: func(cmd *cobra.Command, args []string) error {
			if f.task.Timeout < 0 {
				return errors.New("--timeout takes a duration above zero, such as 2h")
			}
			return cmp.Or(checkTaskFlags(cmd, f), e.branchAndText("run", "prompt")(cmd, f.withBranch(args)))
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if f.assigned.WantsPullRequest() {
				return runTask(cmd.Context(), e, f, f.withBranch(args))
			}
			f.Branch, f.task.ID = args[0], rand.Text()
			if f.task.Prompt, err = readPrompt(cmd.Context(), e, args[1:], f.file); err != nil {
				return hint.Usage(err)
			}
			svc, request, err := prepareRun(cmd.Context(), e, &f)
			if err != nil {
				return err
			}
			s, err := svc.Run(cmd.Context(), request, sandbox.RunOptions{CreateOptions: f.CreateOptions, Task: f.task, StopWhenDone: f.stopWhenDone})
			if err != nil {
				return err
			}
			return followRun(cmd.Context(), e, s, f)
		},
	}
	flags := cmd.Flags()
	f.register(e, flags)
	flags.StringVarP(&f.file, "file", "f", "", "read the prompt from this `file`")
	flags.BoolVarP(&f.detach, "detach", "d", false, "return once the agent has started")
	flags.BoolVarP(&f.task.Continue, "continue", "c", false, "go on with the agent's last conversation")
	flags.BoolVar(&f.stopWhenDone, "stop-when-done", false, "stop the sandbox when the run ends, and between rounds")
	flags.DurationVar(&f.task.Timeout, "timeout", 0, "end the agent after this `duration` (default: never, or 24h for all rounds)")
	flags.Int32Var(&f.assigned.Issue, "issue", 0, "resolve the issue with this `number`")
	flags.BoolVar(&f.assigned.UntilGreen, "until-green", false, "wake the agent for failed checks, reviews and conflicts")
	flags.Int32Var(&f.assigned.MaxRounds, "max-rounds", 0, "wake it until it has had this `number` of rounds (default 10)")
	return cmd
}

// branchAndText accepts a branch, and perhaps one argument of text for the agent.
func (e *env) branchAndText(verb, noun string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 || args[0] == "":
			return errors.New("BRANCH is missing")
		case strings.ContainsAny(args[0], " \n"):
			return hint.With(errors.New("the first argument is the branch, which has no spaces"), "put a branch before the %s: %s", noun, e.cage(verb, "BRANCH", args[0]))
		case len(args) > 2:
			return hint.With(fmt.Errorf("the %s is more than one argument", noun), "put it in quotes: %s", e.cage(verb, args[0], strings.Join(args[1:], " ")))
		}
		return nil
	}
}

func readPrompt(ctx context.Context, e *env, args []string, file string) (string, error) {
	var source io.Reader = e.In
	switch {
	case len(args) > 0 && file != "":
		return "", errors.New("the prompt is given twice, as an argument and by --file")
	case len(args) > 0 && args[0] != "-":
		source = strings.NewReader(args[0])
	case file != "" && file != "-":
		opened, err := os.Open(file)
		if err != nil {
			return "", fmt.Errorf("--file: %w", err)
		}
		defer opened.Close()
		source = opened
	case len(args) == 0 && file == "" && e.CanAsk():
		return "", errors.New("PROMPT is missing")
	}
	prompt, err := ui.ReadText(ctx, source, maxPrompt+1)
	switch {
	case err != nil:
		return "", fmt.Errorf("read the prompt: %w", err)
	case len(prompt) > maxPrompt:
		return "", fmt.Errorf("the prompt is larger than %d MiB", maxPrompt>>20)
	case strings.TrimSpace(prompt) == "":
		return "", errors.New("the prompt is empty")
	}
	return prompt, nil
}

func prepareRun(ctx context.Context, e *env, f *runFlags) (*sandbox.Service, plan.Request, error) {
	planner, err := e.planner(ctx)
	if err != nil {
		return nil, plan.Request{}, err
	}
	svc, connectErr := e.connectTo(ctx, e.selection(), planner)
	if _, unknown := planner.Place.Repository(); unknown != nil && connectErr == nil { // The branch alone must do.
		if found, err := svc.FindOwn(ctx, f.Branch); err == nil {
			svc.Place.Named = found.Repo
		}
	}
	request, err := svc.NewBranch(ctx, f.Options)
	f.Timeout, f.Ready = sandbox.StartTimeout, sayReady(e.Err)
	return svc, request, cmp.Or(err, connectErr) // Bad input is named first.
}

func followRun(ctx context.Context, e *env, s sandbox.Sandbox, f runFlags) error {
	later := e.cage("logs", s.Branch(), "--agent", "-f")
	if agent := s.Status.Agent; agent != nil && agent.Queued > 0 && agent.Run != f.task.ID {
		later = e.cage("logs", s.Branch(), "--run", shortRunID(f.task.ID), "-f")
		e.Say("The agent is busy, and the prompt is queued.")
	}
	if f.detach {
		e.Say("The agent is running. Follow it with: %s", later)
		return nil
	}
	run, err := showRun(ctx, e, s, f.task.ID, true)
	if err != nil {
		return hint.With(err, "the run does not depend on this command; see it with: %s", later)
	}
	if f.stopWhenDone {
		if err := stop(ctx, e, s); err != nil {
			return err
		}
	}
	if run.Status != 0 {
		return exec.CodeExitError{Err: errors.New(run.Reason), Code: min(max(run.Status, 1), 255)}
	}
	return nil
}
