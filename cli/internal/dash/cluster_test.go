package dash

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"cage.dev/cage/api/report"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/e2e/world/tools"
)

// lab is a dashboard on a real API server, behind a line that can be cut. Its pods show a screen that never changes.
type lab struct {
	testing.TB
	admin    client.Client
	keyboard io.Writer
	requests atomic.Int64
	// drawn gets a value at each write to the terminal.
	drawn chan struct{}

	mu    sync.Mutex
	shown strings.Builder
	conns []net.Conn
	cut   bool
}

func newLab(t testing.TB, sandboxes int) *lab {
	ctrllog.SetLogger(logr.Discard())
	env := &envtest.Environment{CRDDirectoryPaths: []string{"../../../config/crd"}, BinaryAssetsDirectory: tools.Path(""), ControlPlaneStartTimeout: 2 * time.Minute}
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "203.0.113.1")
	l := &lab{TB: t, drawn: make(chan struct{}, 1)}
	config, err := env.Start()
	l.must(err)
	t.Cleanup(func() { _ = env.Stop() })
	l.admin, err = client.New(config, client.Options{Scheme: cluster.Scheme()})
	l.must(err)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range sandboxes {
		group.Go(func() error { return l.add(fmt.Sprint("task-", i), report.AgentWorking) })
	}
	l.must(group.Wait())

	config = rest.CopyConfig(config)
	config.Dial = l.dial
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counted{next, &l.requests} })
	objects, err := client.NewWithWatch(config, client.Options{Scheme: cluster.Scheme()})
	l.must(err)
	c := &cluster.Cluster{WithWatch: objects, Namespace: "default"}
	c.ExecInPod = func(ctx context.Context, _ client.ObjectKey, _ string, _ []string, streams remotecommand.StreamOptions) error {
		l.requests.Add(1)
		fmt.Fprintln(streams.Stdout, `{"text": "the-agents-screen"}`)
		<-ctx.Done()
		return nil
	}
	keys, keyboard := io.Pipe()
	l.keyboard = keyboard
	var running sync.WaitGroup
	running.Go(func() {
		if err := Run(t.Context(), sandbox.Service{Cluster: c}, Options{In: keys, Out: l, Quiet: true}, tea.WithWindowSize(120, 40)); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	l.await("the-agents-screen")
	return l
}

type counted struct {
	next  http.RoundTripper
	count *atomic.Int64
}

func (c counted) RoundTrip(r *http.Request) (*http.Response, error) {
	c.count.Add(1)
	return c.next.RoundTrip(r)
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) add(name string, state report.AgentState) error {
	sb := box(name, state, "Make the tests of "+name+" pass").AgentSandbox
	sb.Namespace, sb.Status.Agent.Since.Time = "default", time.Now().Add(-time.Hour)
	status := sb.Status.DeepCopy()
	if err := l.admin.Create(l.Context(), sb); err != nil {
		return err
	}
	sb.Status = *status
	return l.admin.Status().Update(l.Context(), sb)
}

func (l *lab) dial(ctx context.Context, network, address string) (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		return nil, errors.New("the line is cut")
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		l.conns = append(l.conns, conn)
	}
	return conn, err
}

func (l *lab) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = cut
	for _, conn := range l.conns {
		conn.Close()
	}
}

func (l *lab) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case l.drawn <- struct{}{}:
	default:
	}
	return l.shown.Write(p)
}

// await waits until text has been written to the terminal.
func (l *lab) await(text string) {
	l.Helper()
	var shown string
	if wait.PollUntilContextTimeout(l.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		shown = l.shown.String()
		return strings.Contains(shown, text), nil
	}) != nil {
		l.Fatalf("want %q in %q", text, shown)
	}
}

func TestNewsCostsNoRequestAndALostConnectionLosesNone(t *testing.T) {
	l := newLab(t, 3)
	before := l.requests.Load()
	l.must(l.add("asker", report.AgentAsking))
	l.await("(1) cage")
	if made := l.requests.Load() - before; made != 0 {
		t.Errorf("the news cost %d requests", made)
	}
	l.setCut(true)
	l.await("trying again")
	l.must(l.add("meanwhile", report.AgentFailed))
	l.setCut(false)
	l.await("(2) cage")
}

// BenchmarkAThousand times the way from a key to the terminal, and counts the requests of half a minute at rest.
func BenchmarkAThousand(b *testing.B) {
	l := newLab(b, 1000)
	before := l.requests.Load()
	time.Sleep(30 * time.Second)
	atRest := l.requests.Load() - before
	var delays []time.Duration
	for b.Loop() {
		time.Sleep(30 * time.Millisecond)
		select {
		case <-l.drawn:
		default:
		}
		pressed := time.Now()
		_, err := io.WriteString(l.keyboard, string("jk"[len(delays)/900%2]))
		l.must(err)
		<-l.drawn
		delays = append(delays, time.Since(pressed))
	}
	slices.Sort(delays)
	b.ReportMetric(float64(atRest), "requests-at-rest")
	b.ReportMetric(delays[len(delays)*95/100].Seconds()*1000, "p95-ms")
	b.ReportMetric(delays[len(delays)-1].Seconds()*1000, "worst-ms")
}
