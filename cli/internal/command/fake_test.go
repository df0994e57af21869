package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
)

const namespace = "cage"

// fakeCluster is controller-runtime's fake client, with an operator that answers each change
// a moment later, and pods that answer from files.
type fakeCluster struct {
	store client.WithWatch
	// dir has the pods' answers in pod/, and gets their commands in the file "calls".
	dir      string
	operator sync.WaitGroup

	mu sync.Mutex
	// failure is the Ready condition's reason, if sandboxes cannot start.
	failure string
	// rejected is a host that the sidecars take in no policy.
	rejected string
	// outage is how many reads of a sandbox fail after the next write.
	outage, failing int
	faults          []error
}

func newFakeCluster(dir string) *fakeCluster {
	store := fake.NewClientBuilder().WithScheme(cluster.Scheme()).WithStatusSubresource(&v1alpha1.AgentSandbox{}).Build()
	return &fakeCluster{store: store, dir: dir}
}

func (f *fakeCluster) connect() *cluster.Cluster {
	return &cluster.Cluster{Namespace: namespace, ExecInPod: f.exec, WithWatch: interceptor.NewClient(f.store, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
			object.SetUID(types.UID(rand.Text()))
			object.SetCreationTimestamp(metav1.Now())
			return f.write(object, func() error { return c.Create(ctx, object, options...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			return f.write(object, func() error { return c.Patch(ctx, object, patch, options...) })
		},
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.failing > 0 {
				f.failing--
				return &net.OpError{Op: "read", Net: "tcp", Err: errors.New("connection reset")}
			}
			return c.Get(ctx, key, object, options...)
		},
	})}
}

func (f *fakeCluster) write(object client.Object, store func() error) error {
	sandbox, ok := object.(*v1alpha1.AgentSandbox)
	if !ok {
		return store()
	}
	sandbox.Generation++
	if err := store(); err != nil {
		return err
	}
	f.mu.Lock()
	f.failing, f.outage = f.outage, 0
	f.mu.Unlock()
	key := client.ObjectKeyFromObject(sandbox)
	f.operator.Go(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return f.reconcile(context.Background(), key) })
		f.faults = append(f.faults, client.IgnoreNotFound(err))
	})
	return nil
}

func (f *fakeCluster) reconcile(ctx context.Context, key client.ObjectKey) error {
	sb := &v1alpha1.AgentSandbox{}
	if err := f.store.Get(ctx, key, sb); err != nil {
		return err
	}
	r, _ := repo.Parse(sb.Spec.Repo)
	name := repo.ObjectName(r, string(sb.Spec.Branch))
	if err := errors.Join(f.holdVolume(ctx, sb, r, name), f.runPod(ctx, sb, name)); err != nil {
		return err
	}
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}
	enforced := metav1.Condition{Type: v1alpha1.ConditionPolicyEnforced, Status: metav1.ConditionTrue}
	sb.Status = v1alpha1.AgentSandboxStatus{
		ObservedGeneration: sb.Generation, Phase: v1alpha1.PhaseReady, PodName: name,
		NetworkMode: cmp.Or(sb.Spec.Network.Mode, v1alpha1.NetworkRestrictWrites),
	}
	switch {
	case f.failure != "":
		sb.Status.Phase, ready.Status, ready.Reason, ready.Message = v1alpha1.PhaseFailed, metav1.ConditionFalse, f.failure, "the operator's words"
	case sb.Spec.Suspended && len(sb.Spec.Leases) == 0:
		sb.Status.Phase, sb.Status.PodName, ready.Status, enforced.Status = v1alpha1.PhaseSuspended, "", metav1.ConditionFalse, metav1.ConditionFalse
	}
	for _, rule := range sb.Spec.Network.Allow {
		if rule.Host == f.rejected {
			enforced.Status, enforced.Reason, enforced.Message = metav1.ConditionFalse, v1alpha1.ReasonPolicyRejected, "the egress rejects its policy"
		}
	}
	sb.Status.Conditions = []metav1.Condition{ready, enforced}
	return f.store.Status().Update(ctx, sb)
}

func (f *fakeCluster) holdVolume(ctx context.Context, sb *v1alpha1.AgentSandbox, r repo.Repo, name string) error {
	volume := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name,
		Labels: map[string]string{v1alpha1.RoleLabel: v1alpha1.RoleWorkspace, v1alpha1.WorkspaceLabel: name},
	}}
	if err := client.IgnoreAlreadyExists(f.store.Create(ctx, volume)); err != nil {
		return err
	}
	volume.ResourceVersion = ""
	if err := f.store.Get(ctx, client.ObjectKeyFromObject(volume), volume); err != nil {
		return err
	}
	volume.Annotations = map[string]string{
		v1alpha1.HolderAnnotation: string(sb.UID), v1alpha1.RepoAnnotation: r.URL(), v1alpha1.BranchAnnotation: string(sb.Spec.Branch),
	}
	return f.store.Update(ctx, volume)
}

func (f *fakeCluster) runPod(ctx context.Context, sb *v1alpha1.AgentSandbox, name string) error {
	return client.IgnoreAlreadyExists(f.store.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, OwnerReferences: []metav1.OwnerReference{{UID: sb.UID, Controller: new(true)}}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: layout.AgentContainer, VolumeMounts: []corev1.VolumeMount{{Name: "work", MountPath: layout.ScratchDir}}}},
			Volumes: []corev1.Volume{{Name: "work", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
			}}},
		},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{Name: layout.AgentContainer, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
		}},
	}))
}

// exec answers a verb with the file pod/CONTAINER-VERB, or fails with pod/CONTAINER-VERB.err as its stderr.
func (f *fakeCluster) exec(_ context.Context, _ client.ObjectKey, container string, command []string, streams remotecommand.StreamOptions) error {
	var input []byte
	if streams.Stdin != nil {
		input, _ = io.ReadAll(streams.Stdin)
	}
	calls, err := os.OpenFile(f.dir+"/calls", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer calls.Close()
	fmt.Fprintf(calls, "%s %q %q\n", container, command[1:], input)

	verb, args := agentcmd.Parse(command[1:])
	if verb == agentcmd.Exec && strings.Contains(strings.Join(args, " "), "refs/remotes/origin") {
		verb = "clone"
	}
	path := f.dir + "/pod/" + container + "-" + strings.ReplaceAll(string(verb), " ", "-")
	if failure, err := os.ReadFile(path + ".err"); err == nil {
		_, _ = streams.Stderr.Write(failure)
		return exec.CodeExitError{Err: errors.New("it failed"), Code: 3}
	}
	answer, err := os.ReadFile(path)
	if err != nil && verb == "clone" { // A new branch, on a base with no .cage.yaml.
		answer = []byte("refs/remotes/origin/main\nabc\n\n\nabc:.cage.yaml missing\n")
	}
	if streams.Stdout == nil {
		return nil
	}
	_, err = streams.Stdout.Write(answer)
	return err
}
