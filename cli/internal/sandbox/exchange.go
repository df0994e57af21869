package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/transfer"
)

// CopyIn copies a file or a folder of this machine into the sandbox. Only force replaces a file that differs.
func (s Sandbox) CopyIn(ctx context.Context, from, to string, force bool) error {
	return s.whileRunning(ctx, func() error { return s.copyIn(ctx, from, to, force) })
}

func (s Sandbox) copyIn(ctx context.Context, from, to string, force bool) error {
	stream, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		packed <- transfer.Pack(writer, from)
		writer.Close()
	}()
	verb := agentcmd.CopyAdd
	if force {
		verb = agentcmd.CopyOver
	}
	leftOut := &plain.Writer{Out: s.svc.User.Log(), Style: func(name string) string { return "cage: warning: left out " + name }}
	err := s.call(ctx, layout.AgentContainer, stream, leftOut, verb, to, from)
	stream.Close()
	if cause := <-packed; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

func (s Sandbox) CopyOut(ctx context.Context, from, to string, force bool) error {
	return s.whileRunning(ctx, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, writer := io.Pipe()
		defer stream.Close()
		go func() { writer.CloseWithError(s.call(ctx, layout.AgentContainer, nil, writer, agentcmd.CopyOut, from)) }()
		target := transfer.Target(from, to)
		result, err := transfer.Unpack(stream, target, force)
		for _, name := range result.LeftOut {
			s.svc.User.Warn("left out %s", name)
		}
		for _, name := range transfer.Protected(from, target, result.Written) {
			s.svc.User.Warn("%s is a protected path: CI, an agent, your editor or git may act on it, so read it first", name)
		}
		return err
	})
}

var errNothingPushed = errors.New("the sandbox has pushed nothing")

// Pull fetches what the sandbox has pushed into the user's checkout.
func (s Sandbox) Pull(ctx context.Context) (fetched checkout.Fetched, err error) {
	if err := s.checkCheckout(); err != nil {
		return fetched, err
	}
	if !s.Repo.IsLocal() {
		return s.svc.Place.Fetch(ctx, "origin", "origin", s.Branch())
	}
	err = s.whileRunning(ctx, func() error {
		return s.withExport(ctx, func(bundle string) error {
			fetched, err = s.svc.Place.Fetch(ctx, bundle, "cage", s.Branch())
			return err
		})
	})
	if errors.Is(err, errNothingPushed) {
		return fetched, hint.With(err, "only what has passed the push scanner is pulled; push it with: %s", s.cage("exec", "--", "git", "push"))
	}
	return fetched, err
}

func (s Sandbox) checkCheckout() error {
	if !s.svc.Place.Is(s.Repo) {
		return hint.With(fmt.Errorf("this folder is not a checkout of %s", s.Repo), "run this in the checkout that sandbox %q was made from", s.Branch())
	}
	return nil
}

// withExport calls use with a git bundle of what a sandbox with no git host has pushed.
func (s Sandbox) withExport(ctx context.Context, use func(bundle string) error) error {
	return withBundle(func(bundle *os.File) error {
		if err := s.call(ctx, layout.DispatcherContainer, nil, bundle, agentcmd.Export); err != nil {
			return err
		}
		if size, _ := bundle.Seek(0, io.SeekCurrent); size == 0 {
			return errNothingPushed
		}
		return use(bundle.Name())
	})
}

// seed sends the history of the base and the branch to the dispatcher of a sandbox with no git host.
func (s Sandbox) seed(ctx context.Context) error {
	if err := s.checkCheckout(); err != nil {
		return err
	}
	head, err := s.svc.Place.StandInDefault(ctx, s.Branch(), string(s.Spec.Base))
	if err != nil {
		return err
	}
	return withBundle(func(file *os.File) error {
		if err := s.svc.Place.Bundle(ctx, file.Name(), head, s.Branch(), string(s.Spec.Base)); err != nil {
			return err
		}
		bundle, err := os.Open(file.Name()) // git has replaced the file.
		if err != nil {
			return err
		}
		defer bundle.Close()
		return s.call(ctx, layout.DispatcherContainer, io.MultiReader(strings.NewReader(head+"\n"), bundle), nil, agentcmd.Seed)
	})
}

// withBundle runs use with an empty file for a git bundle.
func withBundle(use func(*os.File) error) error {
	file, err := os.CreateTemp("", "cage-*.bundle")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	return use(file)
}
