package reconciler

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
)

func TestStatusSaysWhyAPodCannotStart(t *testing.T) {
	agentIs := func(state corev1.ContainerState) func(fixture, *corev1.Pod) {
		return func(f fixture, pod *corev1.Pod) {
			f.setStatus(pod, corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "agent", Image: "no/such", State: state}}})
		}
	}
	schedulerSays := func(message string) func(fixture, *corev1.Pod) {
		return func(f fixture, pod *corev1.Pod) {
			f.setStatus(pod, corev1.PodStatus{Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message},
			}})
		}
	}
	sidecarsSay := func(cloned bool, adjust func(*report.Report)) func(fixture, *corev1.Pod) {
		return func(f fixture, pod *corev1.Pod) { f.run(pod, cloned, adjust) }
	}
	access := func(a report.Access) func(*report.Report) {
		return func(r *report.Report) {
			r.Dispatcher.Repository = report.Repository{Access: a, Message: "the git host's words"}
		}
	}
	for _, tt := range []struct {
		reason, message string
		happen          func(fixture, *corev1.Pod)
	}{
		{"ImageUnavailable", "no/such", agentIs(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}})},
		{"ContainerFailed", `bad base\x1b[2J`, agentIs(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: "bad base\x1b[2J"}})},
		{"Unschedulable", "Insufficient memory", schedulerSays("0/1 nodes are available: 1 Insufficient memory.")},
		{"StorageUnavailable", "no default storage class", schedulerSays("pod has unbound immediate PersistentVolumeClaims")},
		{"CredentialRejected", "git host's words", sidecarsSay(false, access(report.CredentialRejected))},
		{"RepositoryNotFound", "git host's words", sidecarsSay(false, access(report.RepositoryNotFound))},
		{"DefaultBranch", "git host's words", sidecarsSay(true, access(report.DefaultBranch))},
		{"PolicyRejected", "unknown field", sidecarsSay(true, func(r *report.Report) { r.Egress.PolicyError = "unknown field" })},
	} {
		t.Run(tt.reason, func(t *testing.T) {
			f := newFixture(t)
			sb := f.create("a")
			tt.happen(f, f.pod(sb))
			if message := f.await(sb, v1alpha1.ConditionReady, tt.reason); !strings.Contains(message, tt.message) || sb.Status.Phase != v1alpha1.PhaseFailed {
				t.Errorf("phase %s, message %q", sb.Status.Phase, message)
			}
		})
	}
}

func TestAClonedSandboxStaysReadyWhileTheForgeIsAway(t *testing.T) {
	f := newFixture(t)
	sb := f.create("a")
	f.run(f.pod(sb), true, func(r *report.Report) { r.Dispatcher.Repository.Access = report.ForgeUnreachable })
	if f.await(sb, v1alpha1.ConditionRepositoryReachable, string(report.ForgeUnreachable)); sb.Status.Phase != v1alpha1.PhaseReady {
		t.Errorf("phase is %s", sb.Status.Phase)
	}
}

func TestAnInvalidSpecGetsNoPodUntilItIsMended(t *testing.T) {
	f := newFixture(t)
	sb := f.object("a")
	sb.Spec.Secrets.Patterns = []v1alpha1.Pattern{{Name: "mine", Regex: "("}}
	f.must(admin.Create(t.Context(), sb))
	f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonInvalidSpec)
	if err := admin.Get(t.Context(), f.key(workspaceName), &corev1.Pod{}); !apierrors.IsNotFound(err) {
		t.Errorf("there is a pod: %v", err)
	}
	f.must(f.edit(sb, func(s *spec) { s.Secrets.Patterns[0].Regex = "mine-[0-9]{20}" }))
	f.pod(sb)
}

func TestANamespaceThatForbidsNetAdminIsReported(t *testing.T) {
	f := newFixture(t)
	level := func(name string) {
		f.namespace.Labels["pod-security.kubernetes.io/enforce"] = name
		f.must(admin.Update(t.Context(), f.namespace))
	}
	level("baseline")
	sb := f.create("a")
	if message := f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonAdmissionRefused); !strings.Contains(message, "NET_ADMIN") {
		t.Errorf("the message is %q", message)
	}
	level("privileged")
	f.pod(sb)
}

func TestAPodWithAnInjectedContainerNeverLeavesTheGate(t *testing.T) {
	f := newFixture(t)
	injector := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op":"add","path":"/spec/containers/-","value":{"name":"mesh","image":"mesh"}}]`),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer injector.Close()
	webhook := &registration.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: f.namespace.Name},
		Webhooks: []registration.MutatingWebhook{{
			Name: "inject.example.com", SideEffects: new(registration.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig: registration.WebhookClientConfig{
				URL: &injector.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: injector.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: f.namespace.Labels},
			Rules: []registration.RuleWithOperations{{
				Operations: []registration.OperationType{registration.Create},
				Rule:       registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}
	f.must(admin.Create(t.Context(), webhook))
	defer func() { f.must(admin.Delete(context.Background(), webhook)) }()
	f.eventually(func() error {
		probe := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
		probe.Namespace, probe.Name = f.namespace.Name, "probe"
		if err := admin.Create(t.Context(), probe, client.DryRunAll); err != nil || len(probe.Spec.Containers) == 1 {
			return errors.Join(err, errors.New("the webhook is not in force"))
		}
		return nil
	})

	sb := f.create("a")
	message := f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonPodAltered)
	pod := &corev1.Pod{}
	if err := admin.Get(t.Context(), f.key(workspaceName), pod); !strings.Contains(message, `"mesh"`) || (err == nil && !gated(pod)) {
		t.Errorf("the message is %q, and the pod's gates %v", message, pod.Spec.SchedulingGates)
	}
}

func TestDeletionNeedsNothingOfTheOperator(t *testing.T) {
	f := newFixture(t)
	sb, _ := f.ready("a")
	f.must(admin.Delete(t.Context(), f.namespace))
	f.must(admin.DeleteAllOf(t.Context(), &corev1.Secret{}, client.InNamespace(sb.Namespace)))
	f.must(admin.Delete(t.Context(), sb))
	if err := admin.Get(t.Context(), f.key(sb.Name), sb); !apierrors.IsNotFound(err) {
		t.Errorf("the sandbox lingers: %v, finalizers %v", err, sb.Finalizers)
	}
}

func TestAFinalizerDoesNotKeepTheAgentRunning(t *testing.T) {
	f := newFixture(t)
	sb, pod := f.ready("a")
	before := sb.DeepCopy()
	sb.Finalizers = []string{"example.com/hold"}
	f.must(admin.Patch(t.Context(), sb, client.MergeFrom(before)))
	f.must(admin.Delete(t.Context(), sb))
	f.eventually(func() error {
		err := admin.Get(t.Context(), f.key(pod.Name), pod)
		if err == nil && pod.DeletionTimestamp.IsZero() {
			return errors.New("the pod still runs")
		}
		return client.IgnoreNotFound(err)
	})
	f.must(admin.Get(t.Context(), f.key(sb.Name), sb))
	if !f.workspace().DeletionTimestamp.IsZero() {
		t.Error("the workspace went with the pod")
	}
}

func TestAWaitNamesItsCause(t *testing.T) {
	overdue := metav1.NewTime(time.Now().Add(-time.Minute))
	t.Run("a warning about the pod", func(t *testing.T) {
		f := newFixture(t)
		pod := f.pod(f.create("a"))
		for name, kind := range map[string]string{"FailedMount": corev1.EventTypeWarning, "Pulling": corev1.EventTypeNormal} {
			f.must(admin.Create(t.Context(), &corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: "event-"},
				InvolvedObject: corev1.ObjectReference{Namespace: pod.Namespace, UID: pod.UID},
				Type:           kind, Reason: name, Message: "the node's words",
			}))
		}
		live, err := client.New(operator, client.Options{})
		f.must(err)
		look := func() readiness {
			return (&Reconciler{Live: live}).withWarning(t.Context(), starting("Usual", "waiting"), pod)
		}
		pod.CreationTimestamp = metav1.Now()
		early := look()
		pod.CreationTimestamp = overdue
		if late := look(); early.reason != "Usual" || late != starting("PodDelayed", "waiting: FailedMount: the node's words") {
			t.Errorf("got %+v, then %+v", early, late)
		}
	})
	t.Run("a silent egress", func(t *testing.T) {
		f := newFixture(t)
		sb := f.create("a")
		pod := f.pod(sb)
		status := running(pod, true, nil)
		sidecars.Delete(status.PodIP)
		for i := range status.ContainerStatuses {
			status.ContainerStatuses[i].State.Running.StartedAt = overdue
		}
		f.setStatus(pod, status)
		if got := f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonPodDelayed); got != "the egress does not answer: connection refused" {
			t.Errorf("got %q", got)
		}
	})
}

func TestARunningPodIsKeptFromAutoscalers(t *testing.T) {
	f := newFixture(t)
	sb, pod := f.ready("a")
	patch := client.MergeFrom(pod.DeepCopy())
	delete(pod.Annotations, "karpenter.sh/do-not-disrupt") // As a pod of the first release is.
	f.must(admin.Patch(t.Context(), pod, patch))
	f.eventually(func() error {
		if now := f.pod(sb); now.UID != pod.UID || now.Annotations["karpenter.sh/do-not-disrupt"] != "true" || now.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] != "false" {
			return fmt.Errorf("the pod has %v", now.Annotations)
		}
		return nil
	})
}

func TestAVolumeGrowsIfItsClassAllowsIt(t *testing.T) {
	for reason, grows := range map[string]bool{v1alpha1.ReasonGrowing: true, v1alpha1.ReasonGrowthRefused: false} {
		t.Run(reason, func(t *testing.T) {
			f := newFixture(t)
			class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: f.namespace.Name}, Provisioner: "example.com/disks", AllowVolumeExpansion: &grows}
			f.must(admin.Create(t.Context(), class))
			sb := f.object("a")
			sb.Spec.Workspace.StorageClassName = &class.Name
			f.must(admin.Create(t.Context(), sb))
			f.pod(sb)
			claim := f.workspace()
			claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: claim.Spec.Resources.Requests}
			f.must(admin.Status().Update(t.Context(), claim))
			f.must(f.edit(sb, func(s *spec) { s.Workspace.Size = new(resource.MustParse("40Gi")) }))
			f.await(sb, v1alpha1.ConditionResizing, reason)
			if asked := f.workspace().Spec.Resources.Requests.Storage(); (asked.String() == "40Gi") != grows || sb.Status.WorkspaceSize.String() != "20Gi" {
				t.Errorf("the claim asks for %s, and has %s", asked, sb.Status.WorkspaceSize)
			}
		})
	}
}
