package reconciler

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/desired"
	"cage.dev/cage/controllers/internal/identity"
	"cage.dev/cage/e2e/world/tools"
)

const root = "../../.."

// These tests share a real API server, on which the operator has only the role
// that it ships with. They play the kubelet and the sidecars themselves.
var (
	admin    client.Client
	sidecars sync.Map // Pod IP to func() report.Report.
	lastIP   atomic.Int32
	// operator is the operator's own connection, and stopOperator ends the one that runs.
	operator     *rest.Config
	stopOperator = func() {}
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	env := &envtest.Environment{
		CRDDirectoryPaths: []string{root + "/config/crd"}, ErrorIfCRDPathMissing: true,
		BinaryAssetsDirectory: tools.Path(""), ControlPlaneStartTimeout: 2 * time.Minute,
	}
	env.ControlPlane.GetAPIServer().Configure().Append("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		Set("advertise-address", "203.0.113.1") // A machine with no default route has none to offer.
	status := 1
	if err := start(context.Background(), env); err != nil {
		log.Printf("start the API server and the operator: %v", err)
	} else {
		status = m.Run()
	}
	stopOperator()
	_ = env.Stop()
	os.Exit(status)
}

func start(ctx context.Context, env *envtest.Environment) error {
	config, err := env.Start()
	if err := errors.Join(err, v1alpha1.AddToScheme(scheme.Scheme)); err != nil {
		return err
	}
	if admin, err = client.New(config, client.Options{}); err != nil {
		return err
	}
	var role rbacv1.ClusterRole
	shipped, err := os.ReadFile(root + "/config/rbac/role.yaml")
	user, userErr := env.AddUser(envtest.User{Name: "operator"}, config)
	err = errors.Join(err, userErr, yaml.Unmarshal(shipped, &role), admin.Create(ctx, &role), admin.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "operator"}},
	}))
	if err != nil {
		return err
	}
	operator = user.Config()
	operator.Wrap(func(next http.RoundTripper) http.RoundTripper { return counted{next} })
	return restartOperator(settings.Settings{})
}

// restartOperator does what new settings do to the Deployment. Only a test that runs alone may call it.
func restartOperator(s settings.Settings) error {
	stopOperator()
	options, err := ManagerOptions()
	if err != nil {
		return err
	}
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", new(true)
	mgr, err := ctrl.NewManager(operator, options)
	if err != nil {
		return err
	}
	s.SidecarImage, s.AgentImage = "sidecar", "agent"
	offline := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("there is no git host")
	}}
	r := &Reconciler{Settings: s, Report: askSidecars, Follow: followSidecars, Transport: offline}
	if err := r.Register(context.Background(), mgr); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	stopOperator = func() { cancel(); <-stopped }
	go func() {
		defer close(stopped)
		if err := mgr.Start(ctx); err != nil {
			log.Printf("the operator stopped: %v", err)
		}
	}()
	return nil
}

// announcing has the addresses of the sidecars that can be followed. They never have news.
var announcing sync.Map

func followSidecars(ctx context.Context, address string, _ identity.Identity, changed func()) {
	ip, _, _ := net.SplitHostPort(address)
	if _, ok := announcing.Load(ip); ok {
		changed()
		<-ctx.Done()
	}
}

func askSidecars(_ context.Context, address string, _ identity.Identity) (report.Report, error) {
	ip, _, _ := net.SplitHostPort(address)
	if answer, ok := sidecars.Load(ip); ok {
		return answer.(func() report.Report)(), nil
	}
	return report.Report{}, errors.New("connection refused")
}

// fixture is one test's namespace.
type fixture struct {
	*testing.T
	namespace *corev1.Namespace
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	return loneFixture(t)
}

// loneFixture is for a test that no other runs beside.
func loneFixture(t *testing.T) fixture {
	f := fixture{t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}}
	f.must(admin.Create(t.Context(), f.namespace))
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: f.namespace.Name, Name: name}
}

func (f fixture) object(name string) *v1alpha1.AgentSandbox {
	return &v1alpha1.AgentSandbox{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace.Name, Name: name},
		Spec:       v1alpha1.AgentSandboxSpec{Repo: "https://github.com/acme/app", Branch: "fix"},
	}
}

func (f fixture) create(name string) *v1alpha1.AgentSandbox {
	f.Helper()
	sb := f.object(name)
	f.must(admin.Create(f.Context(), sb))
	return sb
}

func (f fixture) edit(sb *v1alpha1.AgentSandbox, change func(*v1alpha1.AgentSandboxSpec)) error {
	patch := client.MergeFrom(sb.DeepCopy())
	change(&sb.Spec)
	return admin.Patch(f.Context(), sb, patch)
}

// eventually waits until check returns nil.
func (f fixture) eventually(check func() error) {
	f.Helper()
	var last error
	_ = wait.PollUntilContextTimeout(f.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	f.must(last)
}

// await refreshes sb until a condition of its present generation has the reason, and returns the message.
func (f fixture) await(sb *v1alpha1.AgentSandbox, kind, reason string) (message string) {
	f.Helper()
	f.eventually(func() error {
		fresh := &v1alpha1.AgentSandbox{}
		f.must(admin.Get(f.Context(), f.key(sb.Name), fresh))
		*sb = *fresh
		c := meta.FindStatusCondition(sb.Status.Conditions, kind)
		if c == nil || c.Reason != reason || c.ObservedGeneration != sb.Generation {
			return fmt.Errorf("%s is %+v, want reason %s", kind, c, reason)
		}
		message = c.Message
		return nil
	})
	return message
}

// pod waits for a pod of sb's that has left the gate.
func (f fixture) pod(sb *v1alpha1.AgentSandbox) (pod *corev1.Pod) {
	f.Helper()
	f.eventually(func() error {
		pod = &corev1.Pod{}
		s, err := desired.For(sb, settings.Settings{})
		f.must(err)
		if err := admin.Get(f.Context(), f.key(s.Workspace), pod); err != nil {
			return err
		}
		if gated(pod) || !metav1.IsControlledBy(pod, sb) {
			return errors.New("the pod is gated, or another sandbox's")
		}
		return nil
	})
	return pod
}

func (f fixture) setStatus(pod *corev1.Pod, status corev1.PodStatus) {
	f.Helper()
	patch := client.MergeFrom(pod.DeepCopy())
	pod.Status = status
	f.must(admin.Status().Patch(f.Context(), pod, patch))
}

// mounted returns the policy that a container of pod would read.
func (f fixture) mounted(pod *corev1.Pod, container string) []byte {
	for _, volume := range pod.Spec.Volumes {
		var secret corev1.Secret
		if volume.Name == container+"-policy" && admin.Get(context.Background(), f.key(volume.Secret.SecretName), &secret) == nil {
			return secret.Data[layout.PolicyKey]
		}
	}
	return nil
}

// run starts pod's containers. Its sidecars report the stored policies, as adjust changes that.
func (f fixture) run(pod *corev1.Pod, cloned bool, adjust func(*report.Report)) {
	f.Helper()
	seen := pod.DeepCopy()
	f.setStatus(pod, running(pod, cloned, func() report.Report {
		r := healthy(seen)
		adjust(&r)
		return r
	}))
}

// running is the status of a pod that runs, at a new address where answer plays its sidecars.
func running(pod *corev1.Pod, cloned bool, answer func() report.Report) corev1.PodStatus {
	ip := fmt.Sprintf("2001:db8::%x", lastIP.Add(1))
	sidecars.Store(ip, answer)
	status := corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}}}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Ready: cloned || c.Name != layout.AgentContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	return status
}

// ready makes a sandbox and brings it up.
func (f fixture) ready(name string) (*v1alpha1.AgentSandbox, *corev1.Pod) {
	f.Helper()
	sb := f.create(name)
	pod := f.pod(sb)
	f.run(pod, true, func(*report.Report) {})
	f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonRunning)
	return sb, pod
}

func (f fixture) workspace() *corev1.PersistentVolumeClaim {
	f.Helper()
	claim := &corev1.PersistentVolumeClaim{}
	f.must(admin.Get(f.Context(), f.key(workspaceName), claim))
	return claim
}
