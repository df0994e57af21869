//go:build linux

package bench

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/coder/websocket"
)

const (
	smallReply    = `{"ok":true}`
	modelCallSize = 400_000
	// blockSize is the unit of a download and of a large upload.
	blockSize = 1_000_000
)

// origin is the server behind the proxies. It speaks HTTP/1.1, the one version that all of them do.
type origin struct {
	// block is random, and a download repeats it.
	block []byte
	// controls counts the requests that cage should have refused.
	controls atomic.Int64
}

func startOrigin(certFile, keyFile string) (*origin, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", net.JoinHostPort(originAddress, "443"), &tls.Config{Certificates: []tls.Certificate{pair}})
	if err != nil {
		return nil, err
	}
	o := &origin{block: make([]byte, blockSize)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(o.block) // It never fails.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /small", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, smallReply) })
	mux.HandleFunc("GET /blocks/{count}", o.serveBlocks)
	mux.HandleFunc("GET /socket", echoOnce)
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("echo") {
			body, _ := io.ReadAll(r.Body) // The client checks what comes back.
			_, _ = w.Write(body)
		} else if got, err := digestOf(r.Body); err == nil {
			fmt.Fprint(w, got)
		}
	})
	mux.HandleFunc("POST /control", func(http.ResponseWriter, *http.Request) { o.controls.Add(1) })
	server := &http.Server{Handler: mux, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }() // It ends with the process.
	return o, nil
}

func (o *origin) serveBlocks(w http.ResponseWriter, r *http.Request) {
	count, _ := strconv.Atoi(r.PathValue("count")) // The client checks what comes back.
	w.Header().Set("Content-Length", strconv.Itoa(count*blockSize))
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = io.Copy(w, repeat(o.block, count))
}

func echoOnce(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close(websocket.StatusNormalClosure, "")
	if kind, message, err := conn.Read(r.Context()); err == nil {
		_ = conn.Write(r.Context(), kind, message)
	}
}

func repeat(block []byte, count int) io.Reader {
	blocks := make([]io.Reader, count)
	for i := range blocks {
		blocks[i] = bytes.NewReader(block)
	}
	return io.MultiReader(blocks...)
}

// digestOf returns the length and checksum of all that r holds.
func digestOf(r io.Reader) (string, error) {
	sum := crc32.NewIEEE()
	size, err := io.Copy(sum, r)
	return fmt.Sprintf("%d bytes, CRC %08x", size, sum.Sum32()), err
}

// The ID of a tool's use.
const idPrefix, idLength = "toolu_01", 22

// newID mixes cases, as real ones do. In capitals alone, one in a million would pass for a cloud's key.
func newID() string {
	const alphabet = "ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz123456789"
	id := make([]byte, idLength)
	for i := range id {
		id[i] = alphabet[rand.IntN(len(alphabet))]
	}
	return string(id)
}

// renewIDs changes every message in part of a model call.
func renewIDs(part []byte) {
	for _, id := range bytes.Split(part, []byte(idPrefix))[1:] {
		copy(id, newID())
	}
}

func goSource(ctx context.Context) (string, error) {
	root, err := output(exec.CommandContext(ctx, "go", "env", "GOROOT"), "")
	return filepath.Join(root, "src"), err
}

// newModelCall returns a conversation in which the model has read the source of Go's net/http, 4 KB at a time.
func newModelCall(ctx context.Context) ([]byte, error) {
	root, err := goSource(ctx)
	if err != nil {
		return nil, err
	}
	names, _ := filepath.Glob(filepath.Join(root, "net/http/*.go")) // The pattern is valid.
	var call bytes.Buffer
	text := json.NewEncoder(&call)
	text.SetEscapeHTML(false) // As in the agents' own JSON.
	call.WriteString(`{"model":"bench","max_tokens":8192,"messages":[{"role":"user","content":"Review this package."}`)
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		source, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		for at := 0; at < len(source); at += 4000 {
			id := idPrefix + newID()
			fmt.Fprintf(&call, `,{"role":"assistant","content":[{"type":"tool_use","id":%q,"name":"Read","input":{"file_path":%q,"offset":%d}}]}`, id, filepath.Base(name), at)
			fmt.Fprintf(&call, `,{"role":"user","content":[{"type":"tool_result","tool_use_id":%q,"content":`, id)
			if err := text.Encode(string(source[at:min(at+4000, len(source))])); err != nil {
				return nil, err
			}
			call.Truncate(call.Len() - len("\n"))
			if call.WriteString("}]}"); call.Len() >= modelCallSize {
				return append(call.Bytes(), "]}"...), nil
			}
		}
	}
	return nil, errors.New("the source of Go's net/http is missing")
}
