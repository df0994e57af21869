package volumes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"cage.dev/cage/api/v1alpha1"
)

const (
	className     = "local"
	driver        = "cage.dev/local"
	provisionedBy = "pv.kubernetes.io/provisioned-by"
	defaultClass  = "storageclass.kubernetes.io/is-default-class"
	namePrefix    = "pvc-"
	// microK8sClass is that of the volumes in the first release's VMs.
	microK8sClass = "microk8s-hostpath"
)

// provisioner keeps a disk in dir for each claim of cage's storage class.
type provisioner struct {
	client kubernetes.Interface
	dir    string
	limits *limits
}

// Serve provides, limits, grows and removes the volumes in dir until ctx ends.
func Serve(ctx context.Context, client kubernetes.Interface, dir string) {
	p := provisioner{client: client, dir: dir, limits: newLimits(dir)}
	go p.limits.run(ctx)
	for installed := false; ctx.Err() == nil; {
		var err error
		if installed {
			err = p.syncAndWait(ctx)
		} else {
			err = p.install(ctx)
			installed = err == nil
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("provide volumes", "error", err)
			time.Sleep(time.Second)
		}
	}
}

// install makes cage's class the default, and lets the claims of both classes grow.
func (p provisioner) install(ctx context.Context) error {
	classes := p.client.StorageV1().StorageClasses()
	_, err := classes.Create(ctx, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: className}, Provisioner: driver}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the storage class: %w", err)
	}
	for _, name := range []string{microK8sClass, className} {
		patch := fmt.Appendf(nil, `{"allowVolumeExpansion": true, "metadata": {"annotations": {%q: "%t", %q: "true"}}}`,
			defaultClass, name == className, v1alpha1.LimitedAnnotation)
		if _, err := classes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("update storage class %s: %w", name, err)
		}
	}
	return nil
}

// syncAndWait acts on what exists, then returns at the next change.
func (p provisioner) syncAndWait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	claimAPI, volumeAPI := p.client.CoreV1().PersistentVolumeClaims(""), p.client.CoreV1().PersistentVolumes()
	claims, err := claimAPI.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	volumes, err := volumeAPI.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if err := p.sync(ctx, claims.Items, volumes.Items); err != nil {
		return err
	}
	claimChanges, err := claimAPI.Watch(ctx, metav1.ListOptions{ResourceVersion: claims.ResourceVersion})
	if err != nil {
		return err
	}
	defer claimChanges.Stop()
	volumeChanges, err := volumeAPI.Watch(ctx, metav1.ListOptions{ResourceVersion: volumes.ResourceVersion})
	if err != nil {
		return err
	}
	defer volumeChanges.Stop()
	select {
	case <-claimChanges.ResultChan():
		time.Sleep(25 * time.Millisecond) // A sandbox's two claims come one after the other, and are best served together.
	case <-volumeChanges.ResultChan():
	case <-ctx.Done():
	}
	return nil
}

func (p provisioner) sync(ctx context.Context, claims []corev1.PersistentVolumeClaim, volumes []corev1.PersistentVolume) error {
	var errs []error
	for _, volume := range volumes {
		d, ours := p.diskOf(volume)
		bound := slices.IndexFunc(claims, func(c corev1.PersistentVolumeClaim) bool { return c.Spec.VolumeName == volume.Name })
		switch {
		case !ours:
		case isAbandoned(volume):
			errs = append(errs, p.remove(ctx, d, volume))
		case bound >= 0:
			errs = append(errs, p.resize(ctx, d, volume, claims[bound]))
		}
	}
	var creations errgroup.Group
	creations.SetLimit(4)
	for _, claim := range claims {
		made := slices.ContainsFunc(volumes, func(v corev1.PersistentVolume) bool { return v.Name == namePrefix+string(claim.UID) })
		if wantsVolume(claim) && !made {
			creations.Go(func() error { return p.tell(ctx, claim, p.create(ctx, claim, claims)) })
		}
	}
	return errors.Join(append(errs, creations.Wait())...)
}

// diskOf takes a volume only if a provisioner put it in dir, under a name that no other volume can have.
func (p provisioner) diskOf(volume corev1.PersistentVolume) (d disk, ours bool) {
	source := volume.Spec.HostPath
	if source == nil || volume.Annotations[provisionedBy] == "" {
		return "", false
	}
	return disk(filepath.Clean(source.Path)), filepath.Dir(source.Path) == p.dir && strings.HasSuffix(source.Path, volume.Name)
}

// cacheOf returns the disk of the cache that a claim is to be a copy of, or "". A cache may be cleared at any time.
func (p provisioner) cacheOf(claim corev1.PersistentVolumeClaim, claims []corev1.PersistentVolumeClaim) disk {
	for _, c := range claims {
		named := claim.Spec.DataSource != nil && c.Namespace == claim.Namespace && c.Name == claim.Spec.DataSource.Name
		if named && c.Labels[v1alpha1.RoleLabel] == v1alpha1.RoleCache {
			return disk(filepath.Join(p.dir, namePrefix+string(c.UID)))
		}
	}
	return ""
}

// wantsVolume leaves pending the claims that an empty folder would not satisfy. Only a workspace can do without its source.
func wantsVolume(claim corev1.PersistentVolumeClaim) bool {
	spec := claim.Spec
	return spec.StorageClassName != nil && (*spec.StorageClassName == className || *spec.StorageClassName == microK8sClass) &&
		spec.VolumeName == "" && claim.DeletionTimestamp == nil &&
		spec.Selector == nil && (spec.DataSource == nil && spec.DataSourceRef == nil || claim.Labels[v1alpha1.RoleLabel] == v1alpha1.RoleWorkspace) &&
		(spec.VolumeMode == nil || *spec.VolumeMode == corev1.PersistentVolumeFilesystem)
}

func isAbandoned(volume corev1.PersistentVolume) bool {
	return volume.DeletionTimestamp == nil && volume.Status.Phase == corev1.VolumeReleased &&
		volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func (p provisioner) create(ctx context.Context, claim corev1.PersistentVolumeClaim, claims []corev1.PersistentVolumeClaim) error {
	name, size := namePrefix+string(claim.UID), claim.Spec.Resources.Requests.Storage()
	d := disk(filepath.Join(p.dir, name))
	if err := d.create(p.cacheOf(claim, claims)); err != nil {
		return err
	}
	if err := p.limits.set(d, size.Value()); err != nil {
		return err
	}
	sources := p.mirrorsFor(claim, claims)
	if len(sources) > 0 { // The pod starts while the mirror is copied.
		hold, err := d.holdDispatcher()
		if err != nil {
			return err
		}
		defer hold.Close()
	}
	_, err := p.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedBy: driver, v1alpha1.LimitedAnnotation: "true"}},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:              *claim.Spec.StorageClassName,
			AccessModes:                   claim.Spec.AccessModes,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *size},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			ClaimRef:                      new(referTo(claim)),
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: string(d), Type: new(corev1.HostPathDirectory)},
			},
		},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create a volume for %s/%s: %w", claim.Namespace, claim.Name, err)
	}
	for _, source := range sources {
		if d.copyMirror(source) {
			break
		}
	}
	return nil
}

func referTo(claim corev1.PersistentVolumeClaim) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

// tell records a claim's first failure as an event, which the operator quotes. It returns failure.
func (p provisioner) tell(ctx context.Context, claim corev1.PersistentVolumeClaim, failure error) error {
	if failure != nil {
		_, _ = p.client.CoreV1().Events(claim.Namespace).Create(ctx, &corev1.Event{ // The log has it in any case.
			ObjectMeta:     metav1.ObjectMeta{Name: namePrefix + string(claim.UID)},
			InvolvedObject: referTo(claim), LastTimestamp: metav1.Now(),
			Type: corev1.EventTypeWarning, Reason: "ProvisioningFailed", Message: failure.Error(),
		}, metav1.CreateOptions{})
	}
	return failure
}

// resize holds a volume to the size that its claim asks for, and then says so in both objects.
func (p provisioner) resize(ctx context.Context, d disk, volume corev1.PersistentVolume, claim corev1.PersistentVolumeClaim) error {
	before := volume.DeepCopy()
	size := max(volume.Spec.Capacity.Storage().Value(), claim.Spec.Resources.Requests.Storage().Value())
	if exists(d.image()) {
		if err := errors.Join(d.mount(), os.RemoveAll(d.draftMirror())); err != nil { // A kill may have left one.
			return p.tell(ctx, claim, err)
		}
		if !metav1.HasAnnotation(volume.ObjectMeta, v1alpha1.LimitedAnnotation) {
			u, err := d.usage()
			if err != nil {
				return err
			}
			size = sizeAfterMove(size, u)
			metav1.SetMetaDataAnnotation(&volume.ObjectMeta, v1alpha1.LimitedAnnotation, "true")
		}
		if err := p.limits.set(d, size); err != nil {
			return err
		}
	}
	capacity := corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)}
	if before.Spec.Capacity.Storage().Value() != size || len(before.Annotations) != len(volume.Annotations) {
		volume.Spec.Capacity = capacity
		if _, err := p.client.CoreV1().PersistentVolumes().Update(ctx, &volume, metav1.UpdateOptions{}); err != nil {
			return fmt.Errorf("record the size of volume %s: %w", volume.Name, err)
		}
	}
	if claim.Status.Phase == corev1.ClaimBound && claim.Status.Capacity.Storage().Value() != size {
		claim.Status.Capacity = capacity
		if _, err := p.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, &claim, metav1.UpdateOptions{}); err != nil {
			return fmt.Errorf("record the size of claim %s/%s: %w", claim.Namespace, claim.Name, err)
		}
	}
	return nil
}

// sizeAfterMove leaves room in a volume that filled or outgrew its size while it was a plain folder.
func sizeAfterMove(size int64, u usage) int64 {
	const gibibyte = 1 << 30
	if needed := (u.blocks + u.inodes) * 5 / 4; needed > size {
		return (needed/gibibyte + 1) * gibibyte
	}
	return size
}

func (p provisioner) remove(ctx context.Context, d disk, volume corev1.PersistentVolume) error {
	p.limits.forget(d)
	if err := d.remove(); err != nil {
		return err
	}
	err := p.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete volume %s: %w", volume.Name, err)
	}
	return nil
}
