//go:build e2e

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/record"
)

// The scripts of passes and blocked send $M, which is new each time.

// passes checks that a script succeeds and that its mark reached the world. It returns the last arrival.
func (b box) passes(script string) record.Entry {
	b.Helper()
	m := mark()
	b.do("M=%s; %s", m, script)
	return b.lastArrival(m)
}

// blocked checks that a script fails, says why, and that its mark did not reach the world.
func (b box) blocked(why, script string) rig.Result {
	b.Helper()
	m := mark()
	result := b.sh("M=%s; %s", m, script)
	b.fails(result, why)
	b.neverArrived(m)
	return result
}

func (b box) lastArrival(text string) record.Entry {
	b.Helper()
	entries := b.arrivals(text)
	if len(entries) == 0 {
		b.Fatalf("%.12q did not reach the world", text)
	}
	return entries[len(entries)-1]
}

// sending is a script that sends $M to an address, with more arguments for curl.
func sending(url string, args ...string) string {
	return fmt.Sprintf(`%s -H "X-Mark: $M" %s '%s'`, curl, strings.Join(args, " "), url)
}

// audited waits for an audit line with the verdict and the rule, whose target holds text.
func (b box) audited(verdict audit.Verdict, rule, text string) {
	b.Helper()
	b.eventually(func() error {
		if !slices.ContainsFunc(b.audit(), func(r audit.Record) bool {
			return r.Verdict == verdict && r.Rule == rule && strings.Contains(r.Target, text)
		}) {
			return fmt.Errorf("no audit line says %s by %s for %q", verdict, rule, text)
		}
		return nil
	})
}

func (b box) nothingRefused() {
	b.Helper()
	for _, r := range b.audit() {
		if r.Verdict == audit.Refused {
			b.Errorf("ordinary work was refused: %+v", r)
		}
	}
}

func (b box) same(what string, got, want any) {
	b.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		b.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (b box) lacks(got string, texts ...string) {
	b.Helper()
	for _, text := range texts {
		if strings.Contains(got, text) {
			b.Errorf("want no %q in:\n%s", text, got)
		}
	}
}

// hold starts a script that keeps a connection open, and waits for its first
// line. The function that it returns waits for the script to end by itself.
func (b box) hold(script string) (line string, ended func() rig.Result) {
	b.Helper()
	var stderr strings.Builder
	cmd := b.command("exec", "--", "bash", "-euo", "pipefail", "-c", script)
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	b.must(errors.Join(err, cmd.Start()))
	out := bufio.NewReader(pipe)
	line, _ = out.ReadString('\n')
	return line, func() rig.Result {
		rest, _ := io.ReadAll(out)
		_ = cmd.Wait() // The status says how it ended.
		return rig.Result{Stdout: string(rest), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
	}
}

// eventStream is a script that prints one event at once. The origin then stays silent for longer than any test waits.
func eventStream(host string) string {
	return fmt.Sprintf(`curl -sSN --fail-with-body 'https://%s/sse?count=2&duration=9m'`, host)
}

// rawEcho is a script that sends $M to the TCP echo, and fails unless it comes back. The connection stays on descriptor 3.
func rawEcho(host string) string {
	return fmt.Sprintf(`exec 3<>/dev/tcp/%s/%d; printf '\0%%s\n' "$M" >&3; read -r line <&3 || true; echo "got $line"; test "$line" = "$M"`, host, world.EchoPort)
}

// webSocket is a script that sends each of its arguments as a message, and prints
// each answer. It sends a path once that file exists, and for "wait" it only reads.
func webSocket(host, args string) string {
	return fmt.Sprintf(`python3 -u - %s %s <<'EOF'
import os, socket, ssl, struct, sys, time
host, messages = sys.argv[1], sys.argv[2:]
conn = ssl.create_default_context().wrap_socket(socket.create_connection((host, 443)), server_hostname=host)
conn.sendall(f"GET /websocket/echo HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode())
reader = conn.makefile("rb")
head = ""
while (line := reader.readline().decode()).strip():
    head += line
if " 101 " not in head:
    sys.exit(head)
for message in messages:
    while message[0] == "/" and not os.path.exists(message):
        time.sleep(0.05)
    if message != "wait":
        conn.sendall(bytes([0x81, 0x80 | len(message), 0, 0, 0, 0]) + message.encode())
    frame = reader.read(2)
    if len(frame) < 2:
        sys.exit("closed")
    payload = reader.read(frame[1])
    if frame[0] == 0x88:
        sys.exit(f"closed with {struct.unpack('>H', payload[:2])[0]}: {payload[2:].decode()}")
    print(payload.decode())
EOF`, host, args)
}

// noise is a command that prints the same incompressible bytes each time, so no rule matches them by chance.
func noise(size int) string {
	return fmt.Sprintf("head -c %d /dev/zero | openssl enc -aes-128-ctr -K %032d -iv %032[2]d", size, 0)
}
