//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

const withoutProxy = "unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy NO_PROXY no_proxy"

func TestEgressCarriesOrdinaryTraffic(t *testing.T) {
	b := newBox(t)
	b.run("tools", toolsNeedNoSetUp)
	b.run("the certificates pass a strict check", func(b box) {
		b.contains(b.do(`cd /tmp; openssl s_client -connect %s:443 </dev/null 2>/dev/null | openssl x509 >leaf.pem
			openssl verify -x509_strict -purpose sslserver -verify_hostname %[1]s leaf.pem`, world.EchoHost), "leaf.pem: OK")
	})
	b.run("HTTP versions", func(b box) {
		for flag, version := range map[string]string{"--http1.1": "1.1", "--http2": "2"} {
			m, key := mark(), rig.FakeKey()
			post := curl + " " + flag + " -w ' over %%{http_version}.' -d %s " + echoURL + "/anything/a%%2Fb?x=%%20y"
			b.contains(b.do(post, m), m, " over "+version+".")
			e := b.lastArrival(m)
			b.same("the request", []any{e.Method, e.Path, e.Query, string(e.Body)}, []any{"POST", "/anything/a%2Fb", "x=%20y", m})
			b.fails(b.sh(post, key), "secret.found", " over "+version+".")
			b.neverArrived(key)
		}
	})
	b.run("the scan sees through encodings", func(b box) {
		for _, encode := range []string{
			"jq -Rc '{data: (\"x\" + . | @base64)}'", "od -An -v -tx1 | tr -d ' \\n'", "iconv -t UTF-16", "gzip | base64",
		} {
			upload := "echo $V | " + encode + " >/tmp/part; " + sending(echoURL+"/discard", "-F file=@/tmp/part")
			b.passes("V=harmless; " + upload)
			b.blocked("anthropic-api-key", "V="+rig.FakeKey()+"; "+upload)
		}
	})
	b.run("a WebSocket", func(b box) {
		control, key := mark(), rig.FakeKey()
		b.fails(b.sh("%s", webSocket(world.EchoHost, control+" "+key)), control, "closed with 1008", "secret.found")
		b.same("the control's kind", b.lastArrival(control).Kind, record.WebSocket)
		b.neverArrived(key)
	})
	b.run("gRPC is refused at once", func(b box) {
		call := func(contentType string) string {
			return sending(echoURL+"/anything", "--http2 -i -d x -H 'Content-Type: "+contentType+"'") + " | (! grep -i -e grpc-status -e x-cage-rule)"
		}
		b.passes(call("application/x-protobuf"))
		b.contains(b.blocked("network.grpc", call("application/grpc")).Stdout, "grpc-status: 7")
	})
	b.run("an origin's failure is a 502 with its cause", func(b box) {
		for host, cause := range map[string]string{
			world.SelfSignedHost: "unknown authority", world.ExpiredHost: "expired", world.MisnamedHost: "valid for " + world.EchoHost,
		} {
			b.passes(sending("http://" + host + "/get"))
			b.contains(b.blocked(cause, sending("https://"+host+"/get", "-k")).Stderr, "502")
		}
		b.contains(b.blocked("no such host", sending("https://nowhere.invalid/")).Stderr, "502")
		b.contains(b.blocked("refused", sending(echoURL+":8444/")).Stderr, "502")
	})
	b.run("a large upload", largeUploads)
}

// copyGo puts the go command at /tmp/go/bin/go.
func (b box) copyGo() {
	path, err := exec.LookPath("go")
	b.must(err)
	program, err := os.ReadFile(path)
	b.must(err)
	// The image has no go. To download a module, the program needs only a GOROOT that exists.
	b.ok(rig.Run(b.command("exec", "--", "sh", "-ec", "mkdir -p /tmp/go/bin; cat >/tmp/go/bin/go; chmod +x /tmp/go/bin/go"), string(program)))
}

func toolsNeedNoSetUp(b box) {
	b.copyGo()
	const page = echoURL + "/anything/fetched"
	for _, tool := range []struct{ name, script, want string }{
		{"curl", curl + " " + page, page},
		{"git", "git clone -q https://github.com/" + forge.Public + " .; cat README.md", "The public repository"},
		{"npm", fmt.Sprintf(`npm install --prefix . --cache cache --registry https://%s %s; node -p 'require("%[2]s")'`, sites.NPMHost, sites.NPMPackage), sites.Greeting},
		{"pip", fmt.Sprintf("pip install --no-cache-dir --target . --index-url https://%s/simple/ %s; cat *.py", sites.PyPIHost, sites.PyPIPackage), sites.Greeting},
		{"go", fmt.Sprintf("GOROOT=/tmp/go GOPATH=$PWD GOSUMDB=off GOPROXY=https://%s /tmp/go/bin/go mod download %s@latest; cat pkg/mod/%[2]s@*/*.go", sites.GoHost, sites.GoModule), sites.Greeting},
		{"Node's fetch", `node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' ` + page, page},
		{"Python's urllib", `python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())' ` + page, page},
	} {
		b.run(tool.name, func(b box) {
			for _, prelude := range []string{`test -n "$HTTPS_PROXY"`, withoutProxy} {
				b.contains(b.do(`cd "$(mktemp -d)"; %s; %s`, prelude, tool.script), tool.want)
			}
		})
	}
	for _, host := range []string{sites.NPMHost, sites.PyPIHost, sites.GoHost} {
		b.audited(audit.Allowed, "network.open", host)
	}
}

func largeUploads(b box) {
	const size, mostMemory = 160 << 20, 128 << 20
	upload := sending(echoURL+"/discard", "--max-time 110 -T /tmp/large")
	sum := b.do("%s | tee /tmp/large | sha256sum | cut -d' ' -f1", noise(size))
	e := b.passes(upload)
	b.same("the upload", []any{e.Method, e.Length, e.SHA256}, []any{http.MethodPut, size, sum})

	statuses := b.ok(b.kubectl("exec", b.name(), "-c", layout.EgressContainer, "--", "sh", "-c", "cat /proc/[0-9]*/status || true"))
	peaks, total := regexp.MustCompile(`(?s)Name:\tcage-(?:egress|keeper).*?VmHWM:\s*(\d+) kB`).FindAllStringSubmatch(statuses, -1), 0
	for _, peak := range peaks {
		kB, err := strconv.Atoi(peak[1])
		b.must(err)
		total += kB << 10
	}
	if b.Logf("the egress's processes peaked at %d MiB", total>>20); len(peaks) != 2 || total > mostMemory {
		b.Errorf("want two processes, under %d MiB in all:\n%s", mostMemory>>20, statuses)
	}

	key := rig.FakeKey()
	b.blocked("secret.found", strings.Join([]string{"truncate -s 30M /tmp/large", "echo ' " + key + "' >>/tmp/large", upload}, "; "))
	b.blocked("secret.too-large", "truncate -s 0 /tmp/large; truncate -s 257M /tmp/large; "+upload)
	// A refusal that comes during the upload races with it.
	b.same("whole refusals", b.do("M=again; for _ in $(seq 20); do %s || true; done | grep -c secret.too-large", upload), 20)
}
