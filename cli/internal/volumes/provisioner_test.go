package volumes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWantsVolume(t *testing.T) {
	type claim = corev1.PersistentVolumeClaim
	tests := []struct {
		name   string
		change func(*claim)
		want   bool
	}{
		{"new claim", func(*claim) {}, true},
		{"no class", func(c *claim) { c.Spec.StorageClassName = nil }, false},
		{"another class", func(c *claim) { c.Spec.StorageClassName = new("fast") }, false},
		{"bound", func(c *claim) { c.Spec.VolumeName = "pvc-1" }, false},
		{"being deleted", func(c *claim) { c.DeletionTimestamp = new(metav1.Now()) }, false},
		{"block device", func(c *claim) { c.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }, false},
		{"copy of another", func(c *claim) { c.Spec.DataSource = &corev1.TypedLocalObjectReference{} }, false},
	}
	for _, tt := range tests {
		c := claim{Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("local"), VolumeMode: new(corev1.PersistentVolumeFilesystem)}}
		tt.change(&c)
		if got := wantsVolume(c); got != tt.want {
			t.Errorf("%s: got %t", tt.name, got)
		}
	}
}

func TestWhichVolumesAreRemoved(t *testing.T) {
	type volume = corev1.PersistentVolume
	tests := []struct {
		name   string
		change func(*volume)
		want   bool
	}{
		{"claim deleted", func(*volume) {}, true},
		{"bound", func(v *volume) { v.Status.Phase = corev1.VolumeBound }, false},
		{"not yet bound", func(v *volume) { v.Status.Phase = corev1.VolumeAvailable }, false},
		{"retained", func(v *volume) { v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain }, false},
		{"made by hand", func(v *volume) { v.Annotations = nil }, false},
		{"MicroK8s's", func(v *volume) { v.Spec.HostPath.Path = "/volumes/cage-fix-pvc-1" }, true},
		{"in another folder", func(v *volume) { v.Spec.HostPath.Path = "/home/pvc-1" }, false},
		{"another volume's folder", func(v *volume) { v.Spec.HostPath.Path = "/volumes/pvc-2" }, false},
		{"no folder", func(v *volume) { v.Spec.HostPath = nil }, false},
	}
	for _, tt := range tests {
		v := volume{
			ObjectMeta: metav1.ObjectMeta{Name: "pvc-1", Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": "cage.dev/local"}},
			Spec:       corev1.PersistentVolumeSpec{PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete},
			Status:     corev1.PersistentVolumeStatus{Phase: corev1.VolumeReleased},
		}
		v.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/volumes/pvc-1"}
		tt.change(&v)
		_, ours := provisioner{dir: "/volumes"}.diskOf(v)
		if got := ours && isAbandoned(v); got != tt.want {
			t.Errorf("%s: got %t", tt.name, got)
		}
	}
}

func TestSizes(t *testing.T) {
	const gib = 1 << 30
	for _, tt := range []struct {
		name      string
		got, want int64
	}{
		{"a roomy host", allowance(20*gib, usage{blocks: gib}, 100*gib), 20 * gib},
		{"empty files count", allowance(20*gib, usage{inodes: gib}, 100*gib), 19 * gib},
		{"a large volume on a short host", allowance(20*gib, usage{blocks: 16 * gib}, 6*gib), 16 * gib},
		{"a small one beside it", allowance(20*gib, usage{}, 6*gib), 4 * gib},
		{"a full host", allowance(20*gib, usage{}, gib), 0},
		{"a moved volume that fits", sizeAfterMove(20*gib, usage{blocks: gib}), 20 * gib},
		{"one that had outgrown its size", sizeAfterMove(20*gib, usage{blocks: 30 * gib}), 38 * gib},
	} {
		if tt.got != tt.want {
			t.Errorf("%s: got %d, want %d", tt.name, tt.got, tt.want)
		}
	}
}
