package reconciler

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
)

// class makes a storage class, which is one of cage's own nodes' or not.
func (f fixture) class(own bool) *string {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{GenerateName: "class-"}, Provisioner: "example.com/any"}
	if own {
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, v1alpha1.LimitedAnnotation, "true")
	}
	f.must(admin.Create(f.Context(), class))
	return &class.Name
}

func (f fixture) branch(repo, branch string, class *string) *v1alpha1.AgentSandbox {
	sb := f.object(repo + "-" + branch)
	sb.Spec.Repo, sb.Spec.Branch, sb.Spec.Workspace.StorageClassName = "https://github.com/acme/"+repo, v1alpha1.RefName(branch), class
	sb.Spec.Setup, sb.Spec.Base = "make", "other"
	f.must(admin.Create(f.Context(), sb))
	return sb
}

// installs has a sandbox say that it has installed what no cache held.
func (f fixture) installs(sb *v1alpha1.AgentSandbox) {
	f.Helper()
	f.run(f.pod(sb), true, func(r *report.Report) { r.Facts = &report.Facts{Setup: report.SetupSucceeded, Uncached: true} })
	f.await(sb, v1alpha1.ConditionSetUp, string(report.SetupSucceeded))
}

func (f fixture) cachesAre(count int) (caches []v1alpha1.AgentSandbox) {
	f.Helper()
	f.eventually(func() error {
		var list v1alpha1.AgentSandboxList
		f.must(admin.List(f.Context(), &list, client.InNamespace(f.namespace.Name), client.HasLabels{v1alpha1.CacheLabel}))
		if caches = list.Items; len(caches) != count {
			return fmt.Errorf("there are %d caches, want %d", len(caches), count)
		}
		return nil
	})
	return caches
}

func (f fixture) sourceOf(sb *v1alpha1.AgentSandbox) string {
	f.pod(sb)
	var claim corev1.PersistentVolumeClaim
	f.must(admin.Get(f.Context(), f.key(f.claimOf(sb)), &claim))
	if claim.Spec.DataSource == nil {
		return ""
	}
	return claim.Spec.DataSource.Name
}

func TestACacheIsFilledApartAndServesOnlyItsOwnKind(t *testing.T) {
	f := newFixture(t)
	own := f.class(true)
	f.installs(f.branch("elsewhere", "a", f.class(false)))
	f.cachesAre(0)

	first, early := f.branch("app", "a", own), f.branch("app", "b", own)
	f.pod(early)
	f.installs(first)
	cache := &f.cachesAre(1)[0]
	if s := cache.Spec; s.Agent.Name != v1alpha1.AgentNone || *s.Git.Push || s.Base != "" || s.Setup != "" || s.Branch == first.Spec.Branch {
		t.Errorf("the cache's spec is %+v", s)
	}
	second := f.branch("app", "c", own)
	f.await(second, v1alpha1.ConditionReady, v1alpha1.ReasonFillingCache)
	f.installs(early)
	f.installs(cache)
	f.await(cache, v1alpha1.ConditionReady, v1alpha1.ReasonSuspended)

	other := f.object("other-tools")
	other.Spec.Workspace.StorageClassName, other.Spec.Tools = own, v1alpha1.Tools{"node": "20"}
	f.must(admin.Create(t.Context(), other))
	got := []string{f.cachesAre(1)[0].Name, f.sourceOf(second), f.sourceOf(other), f.sourceOf(f.branch("lib", "a", own))}
	if diff := cmp.Diff([]string{cache.Name, cache.Name, "", ""}, got); diff != "" {
		t.Errorf("the cache, and the sources of the same kind, other tools and another repository:\n%s", diff)
	}
}

func TestCachesAreBounded(t *testing.T) {
	f := newFixture(t)
	own := f.class(true)
	for i := range maxCaches + 1 {
		f.installs(f.branch(fmt.Sprint("app", i), "a", own))
		f.cachesAre(min(i+1, maxCaches))
	}
}
