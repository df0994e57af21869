package proxy_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan/scantest"
)

func compress(coding, text string) string {
	var out bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "deflate":
		w = zlib.NewWriter(&out)
	case "br":
		w = brotli.NewWriterLevel(&out, 2)
	case "zstd":
		w, _ = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16))
	default:
		return text
	}
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

// withTrailer also makes the body's length unknown.
func withTrailer(r *http.Request, value string) *http.Request {
	r.ContentLength, r.Trailer = -1, http.Header{"X-Sum": {value}}
	return r
}

func TestASecretAnywhereIsRefused(t *testing.T) {
	eachWay(t, func(w *world, client *http.Client) {
		for place, build := range map[string]func(string) *http.Request{
			"method":  func(s string) *http.Request { return w.request(s, "https://echo.test/", "") },
			"host":    func(s string) *http.Request { return w.get("https://" + s + ".echo.test/") },
			"path":    func(s string) *http.Request { return w.get("https://echo.test/a/" + s) },
			"query":   func(s string) *http.Request { return w.get("http://echo.test/?q=" + s) },
			"header":  func(s string) *http.Request { return w.get("https://echo.test/", "Cookie", "a="+s) },
			"basic":   func(s string) *http.Request { r := w.get("https://echo.test/"); r.SetBasicAuth("me", s); return r },
			"body":    func(s string) *http.Request { return w.post("https://echo.test/", s) },
			"on disk": func(s string) *http.Request { return w.post("http://echo.test/", strings.Repeat(" ", 3<<20)+s) },
			"trailer": func(s string) *http.Request { return withTrailer(w.post("https://echo.test/", "text"), s) },
		} {
			w.Log(place)
			key := scantest.GitHubToken()
			w.allowed(w.do(client, build("harmless")), rules.OpenMode)
			got := w.do(client, build(key))
			w.refused(got, rules.SecretFound, key)
			w.contains(got.body, `cage allow-secret 'it'"'"'s' `+policy.Fingerprint("github-token", []byte(key)))
		}
		if left := must.Get(os.ReadDir(w.scratch))(w); len(left) > 0 {
			w.Errorf("left on disk: %v", left)
		}
	})
}

func TestOtherRefusalsRepeatNoSecret(t *testing.T) {
	w, key := newWorld(t), scantest.GitHubToken()
	w.refused(w.do(w.client(way{}), w.get("https://paste.test/"+key)), rules.SecretFound, key)
	w.refused(w.say(w.open(way{}, key+".test:80"), "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"), rules.SecretFound, key)
	w.refused(w.say(w.open(way{}, "echo.test:80"), "CONNECT "+key+":443 HTTP/1.1\r\nHost: a\r\n\r\n"), rules.BadRequest, key)
	w.refused(w.say(w.open(way{}, "echo.test:80"), "POST / HTTP/1.1\r\nHost: echo.test\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n"+key+"\r\n\r\n"), rules.BadRequest, key)
}

func TestAnUndeclaredTrailerIsScanned(t *testing.T) {
	w, key := newWorld(t), scantest.GitHubToken()
	head := "POST / HTTP/1.1\r\nHost: echo.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX-Sum: "
	if a := w.allowed(w.say(w.open(way{}, "echo.test:80"), head+"fine\r\n\r\n"), rules.OpenMode); a.Trailer.Get("X-Sum") != "fine" {
		t.Errorf("trailer %v", a.Trailer)
	}
	w.refused(w.say(w.open(way{}, "echo.test:80"), head+key+"\r\n\r\n"), rules.SecretFound, key)
}

func TestASecretBesideACompressedStream(t *testing.T) {
	w, key := newWorld(t), scantest.GitHubToken()
	var commented bytes.Buffer
	writer := gzip.NewWriter(&commented)
	writer.Comment = key
	must.Do(t, writer.Close())
	skippable := "\x50\x2a\x4d\x18" + string([]byte{byte(len(key)), 0, 0, 0}) + key
	for body, coding := range map[string]string{
		commented.String(): "gzip", compress("gzip", "text") + " " + key: "gzip", compress("deflate", "text") + " " + key: "deflate",
		skippable + compress("zstd", "text"): "zstd",
	} {
		w.refused(w.do(w.client(way{}), w.post("https://echo.test/", body, "Content-Encoding", coding)), rules.SecretFound, key)
	}
}

func TestAWaivedSecretPassesButIsNotLogged(t *testing.T) {
	key := scantest.GitHubToken()
	w := newWorld(t, func(p *policy.Egress) { p.Secrets.Waivers = []string{policy.Fingerprint("github-token", []byte(key))} })
	w.do(w.client(way{}), w.get("https://echo.test/"+key))
	if tr := w.trace(); len(tr.arrivals) != 1 || strings.Contains(tr.log, key) || tr.records[0].Target != "echo.test/[redacted]" {
		t.Errorf("%d arrivals, log %s", len(tr.arrivals), tr.log)
	}
}

func TestOwnPatternsApplyLive(t *testing.T) {
	w := newWorld(t)
	client := w.client(way{})
	w.allowed(w.do(client, w.post("https://echo.test/", "acme-4711-0815")), rules.OpenMode)
	w.apply(func(p *policy.Egress) {
		p.Secrets.Patterns = []policy.Pattern{{Name: "acme", Regex: `acme-\d{4}-\d{4}`}}
	})
	w.refused(w.do(client, w.post("https://echo.test/", "acme-4711-0815")), rules.SecretFound, "4711-0815")
}

func TestIssuedTokensAndPresignedURLsPass(t *testing.T) {
	w, key := newWorld(t), scantest.GitHubToken()
	client, part := w.client(way{}), base64.RawURLEncoding.EncodeToString
	token := part([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + part([]byte(`{"iss":"echo.test","sub":"me"}`)) + "." + part([]byte(rand.Text()+rand.Text()))
	presigned := "https://bucket.test/file?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=" + scantest.AWSKeyID() +
		"%2F20260101%2Fus-east-1%2Fs3%2Faws4_request&X-Amz-Date=20260101T000000Z&X-Amz-Expires=300&X-Amz-SignedHeaders=host&X-Amz-Signature=" +
		hex.EncodeToString([]byte(rand.Text()+"abcdef"))
	w.allowed(w.do(client, w.get("https://echo.test/", "Authorization", "Bearer "+token)), rules.OpenMode)
	w.allowed(w.do(client, w.get(presigned)), rules.OpenMode)
	w.refused(w.do(client, w.get("https://echo.test/", "Authorization", "Bearer "+token+" "+key)), rules.SecretFound, key)
	w.refused(w.do(client, w.get(presigned+"&note="+key)), rules.SecretFound, key)
}

func TestWhatCannotBeScannedIsRefused(t *testing.T) {
	eachWay(t, func(w *world, client *http.Client) {
		w.refused(w.do(client, w.post("https://echo.test/", "text", "Content-Encoding", "compress")), rules.Unscannable)
		w.refused(w.do(client, w.post("https://echo.test/", "text", "Content-Encoding", "gzip")), rules.Unscannable)
		full := strings.Repeat(" ", maxBody)
		w.allowed(w.do(client, w.post("https://echo.test/", full)), rules.OpenMode)
		got := w.do(client, withTrailer(w.post("https://echo.test/", full+" "), "sum"))
		w.refused(got, rules.TooLarge)
		w.contains(got.body, "4 MiB")
	})
}

func TestADeclaredExcessIsRefusedBeforeItIsSent(t *testing.T) {
	w := newWorld(t)
	head := fmt.Sprintf("PUT / HTTP/1.1\r\nHost: echo.test\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", maxBody+1)
	w.refused(w.say(w.open(way{}, "echo.test:80"), head), rules.TooLarge)
}

func TestABodyThatIsCutShortDoesNotGoOut(t *testing.T) {
	w := newWorld(t)
	conn := w.open(way{}, "echo.test:80")
	fmt.Fprint(conn, "PUT / HTTP/1.1\r\nHost: echo.test\r\nContent-Length: 10\r\n\r\nhalf")
	must.Do(t, conn.CloseWrite())
	must.Get(io.ReadAll(conn))(t)
	if tr := w.trace(); len(tr.outbound) > 0 {
		t.Errorf("the network saw %q", tr.outbound)
	}
}

func TestCleanBodiesArriveWholeAndSecretsNever(t *testing.T) {
	must.Do(t, flag.Set("rapid.seed", "1"))
	must.Do(t, flag.Set("rapid.nofailfile", "true"))
	w := newWorld(t)
	clients := []*http.Client{w.client(way{}), w.client(way{redirected: true, h2: true})}
	spellings := map[string]func(string) string{
		"plain": func(s string) string { return s }, "percent": url.QueryEscape,
		"hex":    func(s string) string { return hex.EncodeToString([]byte(s)) },
		"base64": func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
	}
	rapid.Check(t, func(rt *rapid.T) {
		text := string(rapid.SliceOfN(rapid.Byte(), 1, 600).Draw(rt, "text"))
		at := rapid.IntRange(0, len(text)).Draw(rt, "at")
		spell := spellings[rapid.SampledFrom([]string{"plain", "percent", "hex", "base64"}).Draw(rt, "spelling")]
		codings := rapid.SliceOfN(rapid.SampledFrom([]string{"gzip", "deflate", "br", "zstd"}), 0, 2).Draw(rt, "codings")
		client, trickle := rapid.SampledFrom(clients).Draw(rt, "client"), rapid.Bool().Draw(rt, "trickle")
		send := func(text string) (string, result) {
			r, body := w.post("https://echo.test/", ""), spell(text)
			for _, coding := range codings {
				body = compress(coding, body)
				r.Header.Add("Content-Encoding", coding)
			}
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
			if trickle {
				r.Body, r.ContentLength = io.NopCloser(iotest.OneByteReader(r.Body)), -1
			}
			return body, w.do(client, r)
		}
		if sent, got := send(text); w.allowed(got, rules.OpenMode).Body != sent {
			rt.Fatal("the body changed")
		}
		key := scantest.GitHubToken()
		_, got := send(text[:at] + " " + key + " " + text[at:])
		w.refused(got, rules.SecretFound, key)
	})
}
