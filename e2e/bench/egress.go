//go:build linux

package bench

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/e2e/rig"
)

// placeholder stands for the model's key.
const placeholder = "cage-placeholder-anthropic"

// egress is cage-egress as a pod runs it, under a new sandbox's policy.
type egress struct {
	peer
	lab    *Lab
	policy policy.Egress
	// supervisor is its first process.
	supervisor process
	// audited counts the lines of its log, which it writes to a pipe as it does in a container.
	audited atomic.Int64
}

func (l *Lab) authority() (policy.KeyPair, error) {
	cert, certErr := os.ReadFile(l.path("ca.crt"))
	key, keyErr := os.ReadFile(l.path("ca.key"))
	return policy.KeyPair{Cert: string(cert), Key: string(key)}, errors.Join(certErr, keyErr)
}

func (l *Lab) newPolicy() (policy.Egress, error) {
	ca, caErr := l.authority()
	originCert, originErr := os.ReadFile(l.path("origin.crt"))
	scope, _ := credential.BuiltIn(string(policy.Anthropic), "")
	return policy.Egress{
		Header: policy.Header{Version: policy.Version, Sandbox: "bench"}, Mode: policy.RestrictWrites,
		// Each GET is charged, as a read of an unlisted host is. The rules are for the uploads and the WebSocket.
		ReadAllowance: 1 << 40,
		Allow: []policy.Rule{
			{Name: "uploads", Host: webHost, Methods: []string{"POST"}},
			{Name: "socket", Host: webHost, Methods: []string{"GET", "POST"}, PathPrefix: "/socket"},
		},
		Blocklist: policy.DefaultBlocklist(), ForgeHosts: []string{"github.com", "api.github.com"},
		ModelAPIs: []policy.ModelAPI{{Provider: policy.Anthropic, Host: modelHost}},
		Credentials: []policy.Credential{{
			Name: scope.Name, Placeholder: placeholder, Value: rig.FakeKey(), Header: scope.Header, Hosts: []string{modelHost}, Routes: scope.Routes,
		}},
		Uplink: policy.Uplink{ExtraCAs: string(originCert)}, CA: ca, StatusToken: rand.Text(),
	}, errors.Join(caErr, originErr)
}

// withEgress starts a new egress, calls use, and then checks that this very egress refuses a key.
func (l *Lab) withEgress(ctx context.Context, use func(*egress) error) error {
	e := &egress{lab: l}
	address := onLoopback(layout.ProxyPort)
	var policyErr, peerErr error
	e.policy, policyErr = l.newPolicy()
	e.peer, peerErr = l.newPeer(cage, address)
	_, storeErr := e.storePolicy()
	if err := errors.Join(policyErr, peerErr, storeErr); err != nil {
		return err
	}
	lines, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdout.Close()
	go func() {
		defer lines.Close()
		for scanner := bufio.NewScanner(lines); scanner.Scan(); {
			e.audited.Add(1)
		}
	}()
	cmd := l.command(ctx, filepath.Join(l.bin, "cage-egress"), "serve", "--policy", l.path("policy.json"), "--sockets", l.dir, "--scratch", l.dir, "--state", l.dir)
	cmd.Stdout = stdout
	stop, err := l.launch(ctx, cage, cmd, address)
	if err != nil {
		return err
	}
	defer stop()
	e.supervisor = process(cmd.Process.Pid)
	if err := e.small(ctx); err != nil {
		return fmt.Errorf("reach the origin through cage: %w", err)
	}
	if err := use(e); err != nil {
		return err
	}
	if err := e.control(ctx); err != nil {
		return fmt.Errorf("control: %w", err)
	}
	return nil
}

func (e *egress) storePolicy() (digest string, err error) {
	document, err := json.Marshal(e.policy)
	if err != nil {
		return "", err
	}
	return policy.Digest(document), e.lab.write("policy.json", string(document))
}

// control puts a new key near the end of a model call. The model must get the
// call without it, any other host nothing, and the log a line for each.
func (e *egress) control(ctx context.Context) error {
	key, call, before := rig.FakeKey(), e.lab.modelCall, e.audited.Load()
	end := bytes.LastIndex(call, []byte(`\n`)) + len(`\n`)
	leak := newUpload(slices.Concat(call[:end], []byte(key+" "), call[end:]), 1)
	if err := e.refused(ctx, webHost, leak, "secret.found"); err != nil {
		return err
	}
	echo, err := e.fetch(ctx, modelHost, "/v1/messages?echo", leak)
	if err != nil {
		return err
	}
	if bytes.Contains(echo, []byte(key)) || !bytes.Contains(echo, []byte("[cage masked ")) {
		return errors.New("a key in a model call was not masked")
	}
	return eventually(ctx, func() error {
		if e.audited.Load() < before+2 {
			return errors.New("the audit log is silent")
		}
		return nil
	})
}

// refused checks that a request is refused under rule, and does not reach the origin.
func (e *egress) refused(ctx context.Context, host string, body upload, rule string) error {
	reply, err := e.send(ctx, host, "/control", body)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	if e.lab.origin.controls.Load() > 0 {
		return errors.New("a request that cage must refuse reached the origin")
	}
	return expect(reply.Header.Get(refusal.RuleHeader), rule, err)
}

// worker is the process that serves.
func (e *egress) worker() (process, error) {
	children, err := e.supervisor.children()
	if err != nil || len(children) != 1 {
		return 0, errors.Join(fmt.Errorf("the egress has %d workers", len(children)), err)
	}
	return children[0], nil
}
