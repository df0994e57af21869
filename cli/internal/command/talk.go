package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/exec"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/summary"
)

func newSend(e *env) *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "send BRANCH [TEXT]",
		Short: "Give the agent a message",
		Long: `Give the agent a message, on its terminal or else as a run that continues its conversation.
While the agent is busy the message waits, across a restart too. It is never delivered
twice: if the agent does not confirm it, it is shown as unsure, and cage exits with 1.
Without TEXT or --file, it is read from stdin.`,
		Example:    `  cage send fix-login "Use the existing session helper"`,
		SuggestFor: []string{"message", "tell", "say"},
		Args:       e.branchAndText("send", "message"),
		RunE: func(cmd *cobra.Command, args []string) error {
			message, err := readMessage(cmd.Context(), e, args[1:], file)
			if err != nil {
				return err
			}
			return e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
				run, err := s.Send(ctx, message)
				if err == nil && run.Delivery == session.Unsure && run.Typed {
					return hint.With(errors.New("the message was typed, and it is unsure whether the agent took it"), "look with: %s", e.cage("attach", s.Branch()))
				}
				return e.done(err, "%s", summary.Sent(run))
			})(cmd, args)
		},
	}
	cmd.Flags().StringVarP(&file, "file", "f", "", "read the message from this `file`")
	return cmd
}

func readMessage(ctx context.Context, e *env, args []string, file string) (message session.RunRequest, err error) {
	text, err := readPrompt(ctx, e, args, file)
	if err == nil {
		message, err = sandbox.Message(text)
	}
	return message, hint.Usage(err)
}

func newInterrupt(e *env) *cobra.Command {
	var drop bool
	cmd := &cobra.Command{
		Use:        "interrupt BRANCH",
		Short:      "End the agent's turn, and leave the sandbox running",
		Long:       "End the agent's turn, as Escape or Ctrl-C would. Services go on, and the next queued message is delivered.",
		Example:    `  cage interrupt fix-login && cage send fix-login "Leave the schema alone"`,
		SuggestFor: []string{"cancel", "abort"},
		RunE: e.onSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			return e.done(s.Interrupt(ctx, drop), "The agent of sandbox %q has no turn under way.", s.Branch())
		}),
	}
	cmd.Flags().BoolVar(&drop, "drop", false, "also drop the messages that wait, and the task of --issue or --until-green")
	return cmd
}

func newWait(e *env) *cobra.Command {
	var (
		states  []string
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "wait BRANCH...",
		Short: "Wait until agents are done, or in another state",
		Long: `Wait until each agent has stopped working and has no message left, or until each is in one
of the states that --for names. It prints each state as it is reached. It exits with 124
after --timeout, and with 1 if an agent that was to be done has failed or met a limit.`,
		Example: "  cage wait fix-login docs --timeout 1h\n  cage wait fix-login --for done,asking,approval",
		RunE: func(cmd *cobra.Command, args []string) error {
			goal, err := sandbox.ParseGoal(states)
			if err == nil && timeout < 0 {
				err = errors.New("--timeout takes a duration above zero, such as 2h")
			}
			if err != nil {
				return hint.Usage(err)
			}
			return e.onService(func(ctx context.Context, svc *sandbox.Service, args []string) error {
				found, err := svc.FindAll(ctx, args, false)
				if err != nil {
					return err
				}
				return waitFor(ctx, e, found, goal, timeout)
			})(cmd, args)
		},
	}
	takesAll(cmd, "every sandbox; --repo narrows that")
	cmd.Flags().StringSliceVar(&states, "for", nil, "any of these `states`: "+strings.Join(sandbox.GoalNames(), ", "))
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this `duration` (default: never)")
	return cmd
}

func waitFor(ctx context.Context, e *env, sandboxes []sandbox.Sandbox, goal sandbox.Goal, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var group errgroup.Group
	for _, s := range sandboxes {
		group.Go(func() error {
			err := s.Wait(ctx, goal)
			state := fmt.Sprintf("%s, %s", s.Status.Phase, summary.Agent(s.Status.Agent, report.MaxWords))
			if t := s.Progress(); t != nil {
				state += fmt.Sprintf("; the task is %s", t.State)
			}
			if errors.Is(err, context.DeadlineExceeded) {
				e.Say("After %s, sandbox %q is still %s.", timeout, s.Branch(), state)
				return exec.CodeExitError{Err: err, Code: session.TimeoutStatus}
			} else if ctx.Err() == nil {
				e.Out.Line("%s: %s", s.Branch(), state)
			}
			return err
		})
	}
	return group.Wait()
}
