package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/internal/duplex"
)

// Bounds on a question whose answer the agent controls.
const (
	askTimeout = 5 * time.Minute
	maxAnswer  = 1 << 20
)

// Exec runs one of cage's own programs in a container of s. A status other than 0 comes back as an exec.CodeExitError.
func (c *Cluster) Exec(ctx context.Context, s Sandbox, container string, streams remotecommand.StreamOptions, verb agentcmd.Verb, args ...string) error {
	program := layout.BinDir + "/cage-" + container
	if container == layout.AgentContainer {
		program = layout.AgentBinary
	}
	if err := c.ExecInPod(ctx, c.key(s.Status.PodName), container, append([]string{program}, verb.With(args...)...), streams); err != nil {
		return fmt.Errorf("run in sandbox %q: %w", s.Branch(), err)
	}
	return nil
}

func (c *Cluster) stream(ctx context.Context, pod client.ObjectKey, container string, command []string, streams remotecommand.StreamOptions) error {
	address := c.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: container,
			Command:   command,
			Stdin:     streams.Stdin != nil, Stdout: streams.Stdout != nil, Stderr: streams.Stderr != nil, TTY: streams.Tty,
		}, scheme.ParameterCodec).URL()
	webSocket, webSocketErr := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, address.String())
	spdy, spdyErr := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, address)
	executor, err := remotecommand.NewFallbackExecutor(webSocket, spdy, httpstream.IsUpgradeFailure)
	if err := errors.Join(webSocketErr, spdyErr, err); err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, streams)
}

// Call is Exec for a verb whose failure is described on stderr. in and out may be nil.
func (c *Cluster) Call(ctx context.Context, s Sandbox, container string, in io.Reader, out io.Writer, verb agentcmd.Verb, args ...string) error {
	var stderr boundedBuffer
	err := c.Exec(ctx, s, container, remotecommand.StreamOptions{Stdin: in, Stdout: out, Stderr: &stderr}, verb, args...)
	if exit, exited := errors.AsType[exec.CodeExitError](err); exited {
		return cmp.Or(agentcmd.ReadError(stderr.buffer.String()), fmt.Errorf("%q ended with status %d in sandbox %q", verb, exit.Code, s.Branch()))
	}
	return err
}

func Ask[T any](ctx context.Context, c *Cluster, s Sandbox, query agentcmd.Query[T], args ...string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var answer T
	var out boundedBuffer
	if err := c.Call(ctx, s, layout.AgentContainer, nil, &out, agentcmd.Verb(query), args...); err != nil {
		return answer, err
	}
	if err := json.Unmarshal(out.buffer.Bytes(), &answer); err != nil {
		return answer, fmt.Errorf("read the sandbox's answer: %w", err)
	}
	return answer, nil
}

// Output runs a program as the agent, and returns what it printed.
func (c *Cluster) Output(ctx context.Context, s Sandbox, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var out boundedBuffer
	err := c.Call(ctx, s, layout.AgentContainer, nil, &out, agentcmd.Exec, command...)
	return out.buffer.String(), err
}

// boundedBuffer drops what comes after maxAnswer bytes.
type boundedBuffer struct{ buffer bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.buffer.Write(p[:min(len(p), maxAnswer-b.buffer.Len())])
	return len(p), nil
}

// Dial returns a connection to the stdin and stdout of one of cage-agent's commands.
// If that fails, a read returns its words. It runs until the connection is closed or ctx ends.
func (c *Cluster) Dial(ctx context.Context, s Sandbox, verb agentcmd.Verb) net.Conn {
	stdin, toCommand := io.Pipe()
	fromCommand, stdout := io.Pipe()
	go func() {
		err := cmp.Or(c.Call(ctx, s, layout.AgentContainer, stdin, stdout, verb), io.EOF)
		stdout.CloseWithError(err)
		stdin.CloseWithError(err)
	}()
	return duplex.Join(fromCommand, toCommand)
}
