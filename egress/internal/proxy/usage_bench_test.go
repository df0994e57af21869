package proxy_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"cage.dev/cage/egress/internal/leaf/leaftest"
	"cage.dev/cage/egress/internal/must"
)

// BenchmarkMetering streams a reply of 500 events in turn with no egress, through it to a path that is
// not metered, and to one that is. The origin sends an event only once the client has the last, so none can be held back.
func BenchmarkMetering(b *testing.B) {
	const events = 500
	const event = "event: content_block_delta\n" + `data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"a few more words"}}` + "\n\n"
	w, got := newWorld(b, withModel), make(chan struct{})
	w.handle(func(rw http.ResponseWriter, _ *http.Request) {
		for range events {
			fmt.Fprint(rw, event)
			rw.(http.Flusher).Flush()
			<-got
		}
	})
	cpu := func(client *http.Client, url string) float64 {
		var before, after syscall.Rusage
		must.Do(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
		reply, err := client.Do(w.post(url, hello, "X-Api-Key", "cage-placeholder-anthropic"))
		must.Do(b, err)
		defer reply.Body.Close()
		var one [len(event)]byte
		for range events {
			must.Get(io.ReadFull(reply.Body, one[:]))(b)
			got <- struct{}{}
		}
		must.Get(io.Copy(io.Discard, reply.Body))(b)
		must.Do(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
		return float64(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
	}
	proxied, direct := w.client(way{}), &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: leaftest.Pool(w.worldCA)}, ForceAttemptHTTP2: true,
		Dial: func(string, string) (net.Conn, error) { return w.dialPort("443") },
	}}
	var ends, plain, metered float64
	for b.Loop() {
		ends, plain, metered = ends+cpu(direct, messages), plain+cpu(proxied, messages+"/count_tokens"), metered+cpu(proxied, messages)
	}
	if w.used().Calls != int64(b.N) {
		b.Fatalf("%d of %d calls were metered", w.used().Calls, b.N)
	}
	b.ReportMetric((plain-ends)/float64(b.N)/float64(time.Millisecond), "egress-cpu-ms")
	b.ReportMetric(100*(metered-plain)/(plain-ends), "%-for-metering")
}
