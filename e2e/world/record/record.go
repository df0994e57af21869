// Package record keeps everything that reaches the simulated internet, so that a
// test can show what arrived and what did not.
package record

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// BodyCap is how many bytes of one body, message or stream are kept.
const BodyCap = 4 << 20

// Kind says how something arrived.
type Kind string

// The kinds of entry.
const (
	HTTP      Kind = "http"      // one request
	WebSocket Kind = "websocket" // one message, ping, pong or reason for closing from the client
	TLS       Kind = "tls"       // a handshake's first message; Host is its server name
	Proxy     Kind = "proxy"     // a request to the company proxy; Host is its target
	DNS       Kind = "dns"       // one question; Method is its type, Body the whole message as text
	TCP       Kind = "tcp"       // one connection to the echo service, with its bytes so far
	UDP       Kind = "udp"       // one datagram to the echo service
)

// Entry is one arrival.
type Entry struct {
	Seq    int       `json:"seq"`
	Time   time.Time `json:"time"`
	Kind   Kind      `json:"kind"`
	Client string    `json:"client,omitempty"`
	// Host is in lower case, without a port or a final dot.
	Host   string `json:"host,omitempty"`
	Method string `json:"method,omitempty"`
	// Path and Query are as sent, still escaped.
	Path    string      `json:"path,omitempty"`
	Query   string      `json:"query,omitempty"`
	Proto   string      `json:"proto,omitempty"`
	Secure  bool        `json:"secure,omitempty"`
	Header  http.Header `json:"header,omitempty"`
	Trailer http.Header `json:"trailer,omitempty"`
	// Body is the first BodyCap bytes as sent. Length and SHA256 cover all of them.
	Body   []byte `json:"body,omitempty"`
	Length int64  `json:"length,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
}

// escape matches one URL escape. Decoding each alone keeps a broken one from hiding the others.
var escape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// Mentions reports whether text occurs in the entry: as sent, with URL escapes
// or basic authentication decoded, or inside a gzip body. Host names match in any case.
func (e Entry) Mentions(text string) bool {
	var b bytes.Buffer
	target := e.Path + "?" + e.Query
	unescaped := escape.ReplaceAllStringFunc(target, func(code string) string {
		char, _ := hex.DecodeString(code[1:])
		return string(char)
	})
	name, password, _ := (&http.Request{Header: e.Header}).BasicAuth()
	b.WriteString(strings.Join([]string{e.Method, target, unescaped, name, password, ""}, "\n"))
	_ = e.Header.Write(&b)
	_ = e.Trailer.Write(&b)
	if unzipped, err := gzip.NewReader(bytes.NewReader(e.Body)); err == nil {
		_, _ = io.CopyN(&b, unzipped, 16*BodyCap) // A cut stream still yields its start.
	}
	return strings.Contains(e.Host, strings.ToLower(text)) ||
		bytes.Contains(e.Body, []byte(text)) || bytes.Contains(b.Bytes(), []byte(text))
}

// Filter selects entries. Every field that is set must match.
type Filter struct {
	Kind       Kind   `json:"kind,omitempty"`
	Host       string `json:"host,omitempty"`
	Method     string `json:"method,omitempty"`
	PathPrefix string `json:"pathPrefix,omitempty"`
	// Mentions is text for Entry.Mentions.
	Mentions string `json:"mentions,omitempty"`
	// After is the Seq of an earlier entry.
	After int `json:"after,omitempty"`
}

func (f Filter) matches(e *Entry) bool {
	return e.Seq > f.After &&
		(f.Kind == "" || f.Kind == e.Kind) &&
		(f.Host == "" || f.Host == e.Host) &&
		(f.Method == "" || f.Method == e.Method) &&
		strings.HasPrefix(e.Path, f.PathPrefix) &&
		(f.Mentions == "" || e.Mentions(f.Mentions))
}

// Log is the record. Its zero value is ready, and safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	last    int
	entries []*Entry
}

// Add records e, and returns a writer for the bytes that go with it. They are
// in the record as soon as they are written, so a stream that breaks off counts.
func (l *Log) Add(e Entry) *Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	e.Seq, e.Time = l.last, time.Now()
	l.entries = append(l.entries, &e)
	return &Stream{log: l, entry: &e, hash: sha256.New()}
}

// AddMessage records e with all of its bytes.
func (l *Log) AddMessage(e Entry, body []byte) {
	_, _ = l.Add(e).Write(body)
}

// Find returns the entries that match, oldest first.
func (l *Log) Find(f Filter) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []Entry
	for _, e := range l.entries {
		if f.matches(e) {
			found = append(found, *e)
		}
	}
	return found
}

// Forget drops the entries that match.
func (l *Log) Forget(f Filter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = slices.DeleteFunc(l.entries, f.matches)
}

// Stream appends to the body of one entry.
type Stream struct {
	log   *Log
	entry *Entry
	hash  hash.Hash
}

// Write never fails.
func (s *Stream) Write(p []byte) (int, error) {
	s.hash.Write(p)
	sum := hex.EncodeToString(s.hash.Sum(nil))
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	e := s.entry
	e.Body = append(e.Body, p[:min(len(p), BodyCap-len(e.Body))]...)
	e.Length += int64(len(p))
	e.SHA256 = sum
	return len(p), nil
}
