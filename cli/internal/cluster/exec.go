package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/layout"
)

// Bounds on a question whose answer the agent controls.
const (
	askTimeout = 5 * time.Minute
	maxAnswer  = 1 << 20
)

// Exec runs cage-agent with args in the agent's container. A status other than 0
// comes back as an exec.CodeExitError.
func (c *Cluster) Exec(ctx context.Context, s Sandbox, args []string, streams remotecommand.StreamOptions) error {
	return c.execIn(ctx, s, layout.AgentContainer, args, streams)
}

// execIn runs cage's own program in one of the containers.
func (c *Cluster) execIn(ctx context.Context, s Sandbox, container string, args []string, streams remotecommand.StreamOptions) error {
	program := layout.BinDir + "/cage-" + container
	if container == layout.AgentContainer {
		program = layout.AgentBinary
	}
	if err := c.ExecInPod(ctx, c.key(s.Status.PodName), container, append([]string{program}, args...), streams); err != nil {
		return fmt.Errorf("run in sandbox %q: %w", s.Branch(), err)
	}
	return nil
}

// ExecInPod runs a command in any pod.
func (c *Cluster) ExecInPod(ctx context.Context, pod client.ObjectKey, container string, command []string, streams remotecommand.StreamOptions) error {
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

// Call runs one of cage's own commands in a container. If that fails, its words are the error. in and out may be nil.
func (c *Cluster) Call(ctx context.Context, s Sandbox, container string, in io.Reader, out io.Writer, args ...string) error {
	var diagnostics boundedBuffer
	err := c.execIn(ctx, s, container, args, remotecommand.StreamOptions{Stdin: in, Stdout: out, Stderr: &diagnostics})
	exit, exited := errors.AsType[exec.CodeExitError](err)
	if !exited {
		return err
	}
	if words := strings.TrimSpace(diagnostics.buffer.String()); words != "" {
		return errors.New(strings.ReplaceAll(strings.TrimPrefix(words, "cage: error: "), "\ncage: error: ", ": "))
	}
	return fmt.Errorf("%q ended with status %d in sandbox %q", args[0], exit.Code, s.Branch())
}

// Ask is Call for a command of cage-agent's that answers in JSON.
func Ask[T any](ctx context.Context, c *Cluster, s Sandbox, args ...string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var answer T
	var out boundedBuffer
	if err := c.Call(ctx, s, layout.AgentContainer, nil, &out, args...); err != nil {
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
	err := c.Call(ctx, s, layout.AgentContainer, nil, &out, append([]string{"exec"}, command...)...)
	return out.buffer.String(), err
}

// boundedBuffer drops what comes after maxAnswer bytes.
type boundedBuffer struct{ buffer bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.buffer.Write(p[:min(len(p), maxAnswer-b.buffer.Len())])
	return len(p), nil
}
