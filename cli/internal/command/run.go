package command

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/client-go/util/exec"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
)

// maxPrompt is more than any model takes.
const maxPrompt = 4 << 20

type runFlags struct {
	sandboxFlags
	file                         string
	detach, resume, stopWhenDone bool
	timeout                      time.Duration
}

func (a *app) newRun() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run BRANCH [PROMPT]",
		Short: "Give the agent a task, without a terminal",
		Long: `Give the agent a task, in a new sandbox if the branch has none. It shows the agent's
output, ends with a summary, and exits with the agent's status, or 124 after --timeout.
The run goes on if you press Ctrl-C or close the terminal; "cage stop" ends it.
Without PROMPT or --file, the prompt is read from stdin.`,
		Example: `  cage run fix-login "Fix the login redirect, and open a pull request"
  cage run docs --file task.md --detach --stop-when-done --timeout 2h
  cage run fix-login --continue "Answer the review"`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Branch = args[0]
			if f.timeout < 0 {
				return usageError{errors.New("--timeout takes a duration above zero, such as 2h")}
			}
			prompt, err := a.readPrompt(cmd.Context(), args[1:], f.file)
			if err != nil {
				return usageError{err}
			}
			return a.run(cmd.Context(), f, session.RunRequest{ID: rand.Text(), Prompt: prompt, Continue: f.resume, Timeout: f.timeout})
		},
	}
	flags := cmd.Flags()
	f.register(flags)
	flags.StringVarP(&f.file, "file", "f", "", "read the prompt from this `file`")
	flags.BoolVarP(&f.detach, "detach", "d", false, "return once the agent has started")
	flags.BoolVarP(&f.resume, "continue", "c", false, "go on with the agent's last conversation")
	flags.BoolVar(&f.stopWhenDone, "stop-when-done", false, "stop the sandbox when the run ends")
	flags.DurationVar(&f.timeout, "timeout", 0, "end the agent after this `duration` (default: never)")
	return cmd
}

func (a *app) readPrompt(ctx context.Context, args []string, file string) (string, error) {
	var source io.Reader = a.In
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
	case len(args) == 0 && file == "" && isTerminal(a.In):
		return "", errors.New("PROMPT is missing")
	}
	prompt, err := interruptibly(ctx, func() (string, error) {
		text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxPrompt+1))
		return string(text), err
	})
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

func (a *app) run(ctx context.Context, f runFlags, request session.RunRequest) error {
	c, s, err := a.sandboxToRunIn(ctx, f)
	if err != nil {
		return err
	}
	document, err := json.Marshal(request)
	if err == nil {
		err = c.Call(ctx, s, layout.AgentContainer, bytes.NewReader(document), nil, "run", "start")
	}
	if err != nil {
		return hint.With(fmt.Errorf("start the agent in sandbox %q: %w", s.Branch(), err), "see what it is doing with: %s", a.line("describe", s.Branch()))
	}
	if f.stopWhenDone { // Even after Ctrl-C: the run has begun.
		err := c.Edit(context.WithoutCancel(ctx), s, func(sb *v1alpha1.AgentSandboxSpec) error {
			sb.Agent.StopAfterRun = request.ID
			return nil
		})
		if err != nil {
			return fmt.Errorf("the agent runs, but the sandbox will not stop by itself: %w", err)
		}
	}
	later := a.line("logs", s.Branch(), "--agent", "-f")
	if f.detach {
		a.say("The agent is running. Follow it with: %s", later)
		return nil
	}
	run, err := a.showRun(ctx, c, s, true)
	if err != nil {
		return hint.With(err, "the run does not depend on this command; see it with: %s", later)
	}
	if f.stopWhenDone {
		if err := a.stop(ctx, c, s); err != nil {
			return err
		}
	}
	if run.Status != 0 {
		return exec.CodeExitError{Err: errors.New(run.Reason), Code: min(max(run.Status, 1), 255)}
	}
	return nil
}

// sandboxToRunIn returns the branch's sandbox, running. It makes one where there is none.
func (a *app) sandboxToRunIn(ctx context.Context, f runFlags) (*cluster.Cluster, cluster.Sandbox, error) {
	var s cluster.Sandbox
	p, planErr := a.plan(ctx, f.sandboxFlags)
	if planErr != nil && p.Repo.Host == "" && a.repoURL == "" { // Outside a checkout with an origin, the branch alone must do.
		if _, found, err := a.findOwn(ctx, f.Branch); err == nil {
			a.repoURL = found.Repo.URL()
			p, planErr = a.plan(ctx, f.sandboxFlags)
		}
	}
	if planErr != nil {
		return nil, s, planErr
	}
	c, all, err := a.sandboxes(ctx)
	if err != nil {
		return nil, s, err
	}
	ours := slices.DeleteFunc(all, func(o cluster.Sandbox) bool {
		return o.Branch() != f.Branch || (o.Repo != p.Repo && o.Repo != p.here.Local)
	})
	switch s = p.Sandbox; {
	case len(ours) > 0: // It keeps its settings, whatever the files say now.
		s = pick(ours, f.Branch, func() checkout.Checkout { return p.here })[0]
	case f.resume:
		err = hint.With(fmt.Errorf("branch %q has no sandbox, and so no conversation to continue", f.Branch), "see them all with: %s", a.line("list"))
	default:
		err = a.configure(ctx, &p, true)
	}
	if err == nil {
		err = a.checkAgent(ctx, c, s)
	}
	if err != nil {
		return nil, s, err
	}
	if len(ours) == 0 {
		err := a.build(ctx, c, &p, defaultPatience, a.Err)
		return c, p.Sandbox, err
	}
	if flag := spec.Unmet(s.Spec, p.Spec); flag != "" {
		return nil, s, hint.With(fmt.Errorf("sandbox %q exists, and does not match %s", s.Branch(), flag), "leave that flag out, or use another branch")
	}
	if err = a.wake(ctx, c, s); err == nil && f.carry {
		err = a.carryConfig(ctx, c, s, p.ownAgent(s))
	}
	return c, s, err
}

// checkAgent refuses, before anything is made, a run that could not start.
func (a *app) checkAgent(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	p := s.Profile()
	if p == nil {
		return hint.With(fmt.Errorf("sandbox %q has no agent", s.Branch()), "run a command of your own with: %s", a.line("exec", s.Branch(), "--", "CMD"))
	}
	if c.LacksKey(ctx, s) {
		return hint.With(fmt.Errorf("there is no %s key for the agent", p.Model), "add one with: %s", a.line("auth", "set", p.Model))
	}
	return nil
}
