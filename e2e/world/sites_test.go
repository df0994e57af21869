package world_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/miekg/dns"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

func only(t *testing.T, w *world.Loopback, f record.Filter) record.Entry {
	t.Helper()
	entries := must(w.Record(f))
	if len(entries) != 1 {
		t.Fatalf("%d entries match %+v, want 1", len(entries), f)
	}
	return entries[0]
}

func gzipped(text string) string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	must(io.WriteString(z, text))
	check(z.Close())
	return b.String()
}

func socket(t *testing.T, w *world.Loopback, url string, header http.Header) *websocket.Conn {
	t.Helper()
	conn, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPClient: &http.Client{Transport: w.Transport()}, HTTPHeader: header}) //nolint:bodyclose // The library owns the body.
	check(err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

func receive(t *testing.T, conn *websocket.Conn) string {
	_, message, err := conn.Read(t.Context())
	check(err)
	return string(message)
}

func TestRecord(t *testing.T) {
	t.Parallel()
	w := world.Start(t)

	t.Run("a whole request", func(t *testing.T) {
		for scheme, proto := range map[string]string{"http": "HTTP/1.1", "https": "HTTP/2.0"} {
			body := strings.Repeat("x", record.BodyCap+1)
			request := must(http.NewRequest(http.MethodPost, scheme+"://"+scheme+".Example.com/discard?q=1", io.NopCloser(strings.NewReader(body))))
			request.Header.Set("X-Head", "first")
			request.Trailer = http.Header{"X-Tail": {"last"}}
			response, err := w.Transport().RoundTrip(request)
			check(err)
			wantEqual(t, "reply", string(must(io.ReadAll(response.Body))), fmt.Sprintln(len(body)))
			check(response.Body.Close())
			e := only(t, w, record.Filter{Kind: record.HTTP, Host: scheme + ".example.com"})
			wantEqual(t, "entry",
				fmt.Sprintln(e.Method, e.Path, e.Query, e.Proto, e.Header.Get("X-Head"), e.Trailer.Get("X-Tail"), len(e.Body), e.Length, e.SHA256),
				fmt.Sprintf("POST /discard q=1 %s first last %d %d %x\n", proto, record.BodyCap, len(body), sha256.Sum256([]byte(body))))
		}
	})

	t.Run("text wherever it is", func(t *testing.T) {
		fetch(w, "GET", "https://pastebin.com/in%2Dpath?in%2Dquery&broken=%zz", "", "X-Any", "in-header", "Authorization", basic("in-password"))
		fetch(w, "PUT", "http://pastebin.com/", "in-body")
		fetch(w, "POST", "https://in-name.pastebin.com/", gzipped(strings.Repeat("in-gzip ", 99)), "Content-Encoding", "gzip")
		for _, text := range []string{"in-path", "in-query", "in-header", "in-password", "in-body", "in-gzip", "In-Name"} {
			only(t, w, record.Filter{Kind: record.HTTP, Mentions: text})
		}
		only(t, w, record.Filter{Kind: record.TLS, Mentions: "in-name"})
		check(w.Forget(record.Filter{Host: world.PasteHost}))
		wantEqual(t, "forgotten entries", len(must(w.Record(record.Filter{Mentions: "in-body"}))), 0)
		only(t, w, record.Filter{Mentions: "in-gzip"})
	})

	t.Run("WebSocket", func(t *testing.T) {
		conn := socket(t, w, "wss://echo.example.com/websocket/echo", nil)
		check(conn.Write(t.Context(), websocket.MessageText, []byte("in-frame")))
		wantEqual(t, "echo", receive(t, conn), "in-frame")
		only(t, w, record.Filter{Kind: record.WebSocket, Mentions: "in-frame"})
	})

	for _, network := range []string{"tcp", "udp"} {
		t.Run(network, func(t *testing.T) {
			conn := must(w.Server.Dial(t.Context(), network, world.RawHost+":7"))
			defer conn.Close()
			must(io.WriteString(conn, "raw"))
			wantEqual(t, "echo", string(must(io.ReadAll(io.LimitReader(conn, 3)))), "raw")
			wantEqual(t, "bytes", string(only(t, w, record.Filter{Kind: record.Kind(network)}).Body), "raw")

			server := &dns.Conn{Conn: must(w.Server.Dial(t.Context(), network, w.DNS.String()+":53"))}
			defer server.Close()
			for name, want := range map[string]string{
				"GitHub.com.": "203.0.113.10", "a.b.example.com.": "203.0.113.30", world.PrivateHost + ".": "192.168.113.10", network + ".invalid.": "NXDOMAIN",
			} {
				check(server.WriteMsg(new(dns.Msg).SetQuestion(name, dns.TypeA)))
				wantIn(t, must(server.ReadMsg()).String(), want)
			}
			wantEqual(t, "question", only(t, w, record.Filter{Kind: record.DNS, Host: network + ".invalid"}).Proto, network)
		})
	}

	t.Run("proxy", func(t *testing.T) {
		s := newShell(t, w)
		s.run("git ls-remote http://github.com/acme/public; git ls-remote https://github.com/acme/public")
		only(t, w, record.Filter{Kind: record.Proxy, Host: "github.com", Method: http.MethodConnect})
		only(t, w, record.Filter{Kind: record.Proxy, Host: "github.com", Method: http.MethodGet})
		s.fails("git ls-remote https://outside.invalid/x", "502")
	})
}

func TestBadCertificates(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	for host, want := range map[string]string{
		world.SelfSignedHost: "unknown authority", world.ExpiredHost: "expired", world.MisnamedHost: "valid for echo.example.com",
	} {
		response, err := (&http.Client{Transport: w.Transport()}).Get("https://" + host + "/get")
		if err == nil {
			check(response.Body.Close())
		}
		wantIn(t, fmt.Sprint(err), want)
		wantEqual(t, "the same site over http", fetch(w, "GET", "http://"+host+"/get", "").status, 200)
	}
}

func TestRegistries(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	s := newShell(t, w)
	s.env = append(s.env, "GO="+must(exec.LookPath("go")), "GOPROXY=https://"+sites.GoHost, "GOSUMDB=off", "GOFLAGS=-modcacherw", "GOTOOLCHAIN=local", "TEST_TELEMETRY_DIR=/dev/null")
	s.run(`"$GO" mod download `+sites.GoModule+`@latest; cat ~/go/pkg/mod/`+sites.GoModule+`@v1.0.0/greeting.go`, sites.Greeting)

	index := fetch(w, "GET", "https://"+sites.NPMHost+"/"+sites.NPMPackage, "").body
	tarball := []byte(fetch(w, "GET", capture(t, index, `"tarball":"([^"]+)"`), "").body)
	sum := sha512.Sum512(tarball)
	wantIn(t, index, base64.StdEncoding.EncodeToString(sum[:]))
	s.write("package.tgz", tarball)
	s.run("tar xzOf package.tgz package/index.js", sites.Greeting)

	index = fetch(w, "GET", "https://"+sites.PyPIHost+"/simple/"+sites.PyPIPackage+"/", "").body
	wheel := fetch(w, "GET", "https://"+sites.PyPIHost+capture(t, index, `href="([^#]+)`), "").body
	wantIn(t, index, fmt.Sprintf("#sha256=%x", sha256.Sum256([]byte(wheel))))
	wantIn(t, wheel, ".dist-info/RECORD")
}

func TestModels(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	check(w.SetScript(sites.Script{Prompt: "task <one>", Command: `touch "done"`}))
	for _, tt := range []struct{ url, header, key, first, call, result string }{
		{
			"https://api.anthropic.com/v1/messages?beta=true", "X-Api-Key", w.ModelKeys.Anthropic,
			`{"stream":true,"tools":[{"name":"Bash"}],"messages":[{"content":"task \u003cone>"}%s]}`,
			`"partial_json":"{\"command\":\"touch \\\"done\\\"\"}"`, `,{"content":[{"type":"tool_result"}]}`,
		},
		{
			"https://api.openai.com/v1/responses", "Authorization", "Bearer " + w.ModelKeys.OpenAI,
			`{"stream":true,"input":[{"content":"task <one>"}%s]}`, `"arguments":"{\"cmd\":\"touch \\\"done\\\"\"}"`, `,{"type":"function_call_output"}`,
		},
		{
			"https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse", "X-Goog-Api-Key", w.ModelKeys.Gemini,
			`{"contents":[{"parts":[{"text":"task <one>"}%s]}]}`, `"args":{"command":"touch \"done\""}`, `,{"functionResponse":{}}`,
		},
	} {
		first := fmt.Sprintf(tt.first, "")
		wantEqual(t, tt.url+" with a wrong key", fetch(w, "POST", tt.url, first, tt.header, tt.key+"x").status, 401)
		wantEqual(t, tt.url+" with no JSON", fetch(w, "POST", tt.url, "{", tt.header, tt.key).status, 400)
		wantIn(t, fetch(w, "POST", tt.url, gzipped(first), tt.header, tt.key, "Content-Encoding", "gzip").body, "data: {", tt.call)
		wantIn(t, fetch(w, "POST", tt.url, strings.Replace(first, "task", "other", 1), tt.header, tt.key).body, sites.DefaultCommand)
		wantIn(t, fetch(w, "POST", tt.url, fmt.Sprintf(tt.first, tt.result), tt.header, tt.key).body, sites.FinalReply)
	}
	wantEqual(t, "Claude's settings", fetch(w, "GET", "https://api.anthropic.com/api/claude_code/settings", "").status, 404)

	conn := socket(t, w, "wss://api.openai.com/v1/responses", http.Header{"Authorization": {"Bearer " + w.ModelKeys.OpenAI}})
	check(conn.Write(t.Context(), websocket.MessageText, []byte(`{"type":"response.create","generate":false}`)))
	wantIn(t, receive(t, conn), "response.completed")
	check(conn.Write(t.Context(), websocket.MessageText, []byte(`{"type":"response.create","input":"task <one>"}`)))
	wantIn(t, receive(t, conn), "exec_command", "touch")
}
