package reconciler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
)

// requests maps a namespace to an *atomic.Int64 of the operator's requests in it. Its watches are in none.
var requests sync.Map

type counted struct{ next http.RoundTripper }

func (c counted) RoundTrip(r *http.Request) (*http.Response, error) {
	_, rest, _ := strings.Cut(r.URL.Path, "/namespaces/")
	namespace, _, _ := strings.Cut(rest, "/")
	if count, ok := requests.Load(namespace); ok {
		count.(*atomic.Int64).Add(1)
	}
	return c.next.RoundTrip(r)
}

// fleet is many sandboxes in one namespace.
type fleet struct {
	namespace string
	announces bool
	requests  atomic.Int64
	// looks counts how often each sandbox's status port was read.
	looks []atomic.Int64
}

// launch makes n sandboxes, plays their kubelet, and returns when all are ready.
func launch(ctx context.Context, namespace string, n int, announces bool) (*fleet, error) {
	f := &fleet{namespace: namespace, announces: announces, looks: make([]atomic.Int64, n)}
	requests.Store(namespace, &f.requests)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return f.start(ctx, i) })
	}
	return f, group.Wait()
}

func (f *fleet) start(ctx context.Context, i int) error {
	await := func(obj client.Object, name string, done func() bool) error {
		return wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, 2*restLook, false, func(ctx context.Context) (bool, error) {
			err := admin.Get(ctx, client.ObjectKey{Namespace: f.namespace, Name: name}, obj)
			return err == nil && done(), client.IgnoreNotFound(err)
		})
	}
	sb := &v1alpha1.AgentSandbox{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: fmt.Sprint("s", i)},
		Spec:       v1alpha1.AgentSandboxSpec{Repo: fmt.Sprint("https://github.com/acme/app", i), Branch: "fix"},
	}
	pod := &corev1.Pod{}
	if err := admin.Create(ctx, sb); err != nil {
		return err
	}
	if err := await(sb, sb.Name, func() bool { return sb.Status.PodName != "" }); err != nil {
		return fmt.Errorf("%s has no pod: %w", sb.Name, err)
	}
	if err := admin.Get(ctx, client.ObjectKey{Namespace: f.namespace, Name: sb.Status.PodName}, pod); err != nil {
		return err
	}
	answer := healthy(pod)
	answer.Facts = &report.Facts{State: report.AgentIdle}
	answer.Egress.Shortages = []report.Shortage{{Resource: report.Disk, Since: time.Now(), Ongoing: true}}
	answer.Dispatcher.LastPush = &report.Push{Commit: "abc", Time: time.Now()}
	patch := client.MergeFrom(pod.DeepCopy())
	pod.Status = running(pod, true, func() report.Report { f.looks[i].Add(1); return answer })
	if f.announces {
		announcing.Store(pod.Status.PodIP, true)
	}
	if err := admin.Status().Patch(ctx, pod, patch); err != nil {
		return err
	}
	if err := await(sb, sb.Name, func() bool { return sb.Status.Phase == v1alpha1.PhaseReady }); err != nil {
		return fmt.Errorf("%s is not ready: %w", sb.Name, err)
	}
	return nil
}

// healthy is the report of sidecars that have read the pod's stored policies.
func healthy(pod *corev1.Pod) report.Report {
	f := fixture{namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}}
	return report.Report{
		Egress: report.Sidecar{PolicyDigest: policy.Digest(f.mounted(pod, layout.EgressContainer))},
		Dispatcher: &report.Dispatcher{
			Sidecar:    report.Sidecar{PolicyDigest: policy.Digest(f.mounted(pod, layout.DispatcherContainer))},
			Repository: report.Repository{Access: report.Reachable},
		},
	}
}

// rest returns how many requests the operator makes while it looks at every sandbox so many more times.
func (f *fleet) rest(ctx context.Context, looks int64) (int64, error) {
	before := f.requests.Load()
	for i := range f.looks {
		f.looks[i].Store(0)
	}
	var err error
	for i := range f.looks {
		err = errors.Join(err, wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*restLook, true, func(context.Context) (bool, error) {
			return f.looks[i].Load() >= looks, nil
		}))
	}
	return f.requests.Load() - before, err
}

func TestAtRestTheOperatorAsksTheAPIServerNothing(t *testing.T) {
	f := newFixture(t)
	all, err := launch(t.Context(), f.namespace.Name, 5, false)
	f.must(err)
	if all.requests.Load() == 0 {
		t.Fatal("the requests that made the sandboxes were not counted")
	}
	f.eventually(func() error { // The last events of the start may still be on their way.
		made, err := all.rest(t.Context(), 3)
		if made > 0 {
			err = fmt.Errorf("it made %d requests", made)
		}
		return err
	})
}

func TestWhatKeepsASandboxFromResting(t *testing.T) {
	in := func(d time.Duration) []time.Time { return []time.Time{time.Now().Add(d)} }
	for name, tt := range map[string]struct {
		spec  v1alpha1.AgentSandboxSpec
		idle  time.Duration
		turns []time.Time
		rests bool
	}{
		"nothing":                      {rests: true},
		"a rule that ends tomorrow":    {turns: in(24 * time.Hour), rests: true},
		"a rule that ended yesterday":  {turns: in(-24 * time.Hour), rests: true},
		"a rule that ends in a moment": {turns: in(restLook)},
		"the idle limit":               {idle: v1alpha1.DefaultIdleTimeout - restLook},
		"no idle limit":                {spec: v1alpha1.AgentSandboxSpec{IdleTimeout: "0s"}, idle: 99 * time.Hour, rests: true},
		"a stop after the run":         {spec: v1alpha1.AgentSandboxSpec{Agent: v1alpha1.Agent{StopAfterRun: "a"}}},
	} {
		if got := nothingDue(&v1alpha1.AgentSandbox{Spec: tt.spec}, tt.idle, tt.turns); got != tt.rests {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// BenchmarkConverge times sandboxes from their creation, 16 at a time, until all are ready. The
// memory and the CPU are this process's: the operator's, and the little that plays the kubelet.
//
//	go test ./controllers/internal/reconciler -run '^$' -bench Converge -benchtime 1x -timeout 30m
func BenchmarkConverge(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // Pools give up their buffers at the second.
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	cpu := func() float64 {
		var used syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // It fails only on bad arguments.
		return time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
	}
	for _, n := range []int{100, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			ctx, namespace := b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}
			if err := errors.Join(admin.Create(ctx, namespace), restartOperator(settings.Settings{})); err != nil || b.N > 1 {
				b.Fatal("it needs -benchtime 1x; ", err)
			}
			heapBefore, cpuBefore := heap(), cpu()
			b.ResetTimer()
			all, err := launch(ctx, namespace.Name, n, true)
			b.StopTimer()
			b.ReportMetric(1000*b.Elapsed().Seconds()/float64(n), "ms/sandbox")
			b.ReportMetric(1000*(cpu()-cpuBefore)/float64(n), "cpu-ms/sandbox")
			time.Sleep(5 * time.Second) // For the last events of the start.
			began, cpuBefore := time.Now(), cpu()
			made, restErr := all.rest(ctx, 2)
			b.ReportMetric(100*(cpu()-cpuBefore)/time.Since(began).Seconds(), "%core-at-rest")
			b.ReportMetric((heap()-heapBefore)/1024/float64(n), "heap-KiB/sandbox")
			if err := errors.Join(err, restErr); err != nil || made > 0 {
				b.Fatalf("%d requests at rest; %v", made, err)
			}
			stopOperator()
			for _, kind := range []client.Object{&v1alpha1.AgentSandbox{}, &corev1.Pod{}, &corev1.Secret{}, &corev1.ConfigMap{}} {
				if err := admin.DeleteAllOf(ctx, kind, client.InNamespace(namespace.Name)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
