package install

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/v1alpha1"
)

func TestTheOperatorCanDeleteOnlyVolumesThatAUserMarked(t *testing.T) {
	const (
		operator = "system:serviceaccount:cage-system:cage-operator"
		volumes  = "/api/v1/namespaces/default/persistentvolumeclaims"
		mark     = `"annotations":{"cage.dev/expires":"2000-01-01T00:00:00Z"}`
		dryRun   = `{"dryRun":["All"]}`
	)
	for name, notes := range map[string]map[string]string{"in-use": nil, "marked": {v1alpha1.ExpiresAnnotation: "2030-01-01T00:00:00Z"}} {
		must(t, admin.Create(t.Context(), &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: notes, Labels: map[string]string{v1alpha1.RoleLabel: v1alpha1.RoleWorkspace}},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			},
		}))
	}
	refused := func(r request) bool {
		_, err := r.as(t, operator)
		if err != nil && !strings.Contains(err.Error(), "cage's operator may") {
			t.Logf("%+v: %v", r, err)
		}
		return err != nil
	}
	// A policy and a role take effect a moment after they are stored.
	must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return refused(request{"DELETE", volumes + "/in-use", dryRun}) && !refused(request{"DELETE", volumes + "/marked", dryRun}), nil
	}))
	const spec = `"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}`
	const sandboxes = "/apis/cage.dev/v1alpha1/namespaces/default/agentsandboxes"
	sandbox := func(name, labels string) string {
		return `{"apiVersion":"cage.dev/v1alpha1","kind":"AgentSandbox","metadata":{"name":"` + name + `","labels":{` + labels + `}},
			"spec":{"repo":"https://github.com/acme/app","branch":"fix"}}`
	}
	for name, labels := range map[string]map[string]string{"work": nil, "cache": {v1alpha1.CacheLabel: "a"}} {
		must(t, admin.Create(t.Context(), &v1alpha1.AgentSandbox{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: labels},
			Spec:       v1alpha1.AgentSandboxSpec{Repo: "https://github.com/acme/app", Branch: "fix"},
		}))
	}
	for r, want := range map[request]bool{
		{"POST", sandboxes, sandbox("new", "")}:                                                                                       true,
		{"POST", sandboxes, sandbox("new", `"cage.dev/cache":"a"`)}:                                                                   false,
		{"DELETE", sandboxes + "/work", dryRun}:                                                                                       true,
		{"DELETE", sandboxes + "/cache", dryRun}:                                                                                      false,
		{"PATCH", volumes + "/in-use", `{"metadata":{` + mark + `}}`}:                                                                 true,
		{"PATCH", volumes + "/marked", `{"metadata":{` + mark + `}}`}:                                                                 true,
		{"POST", volumes, `{"metadata":{"name":"new",` + mark + `},` + spec + `}`}:                                                    true,
		{"POST", volumes, `{"metadata":{"name":"new"},` + spec + `}`}:                                                                 false,
		{"PATCH", volumes + "/in-use", `{"metadata":{"annotations":{"cage.dev/holder":"x"}}}`}:                                        false,
		{"PATCH", volumes + "/in-use", `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"gone","uid":"1"}]}}`}: true,
	} {
		if refused(r) != want {
			t.Errorf("%+v is refused: %v", r, !want)
		}
	}
}
