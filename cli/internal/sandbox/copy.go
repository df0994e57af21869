package sandbox

import (
	"cmp"
	"context"
	"io"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/transfer"
)

// CopyIn copies a file or a folder of this machine into the sandbox. Only force replaces a file that differs.
func (s Sandbox) CopyIn(ctx context.Context, from, to string, force bool) error {
	if err := s.checkForSecrets(ctx, from); err != nil {
		return err
	}
	return s.whileRunning(ctx, func() error { return s.copyIn(ctx, from, to, force) })
}

func (s Sandbox) copyIn(ctx context.Context, from, to string, force bool) error {
	verb := agentcmd.CopyAdd
	if force {
		verb = agentcmd.CopyOver
	}
	leftOut := &plain.Writer{Out: s.svc.User.Log(), Style: func(name string) string { return "cage: warning: left out " + name }}
	return piped(
		func(w io.Writer) error { return transfer.Pack(w, from) },
		func(r io.Reader) error { return s.call(ctx, layout.AgentContainer, r, leftOut, verb, to, from) },
	)
}

// piped gives read what write writes. If write fails by itself, that is the cause.
func piped(write func(io.Writer) error, read func(io.Reader) error) error {
	stream, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		written <- write(writer)
		writer.Close()
	}()
	err := read(stream)
	select {
	case cause := <-written:
		return cmp.Or(cause, err)
	default:
		stream.Close()
		return err
	}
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
