package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
)

// Installed returns the settings that the cluster has, or zero ones.
func Installed(ctx context.Context, c client.Client) (settings.Settings, error) {
	var secret corev1.Secret
	if err := c.Get(ctx, client.ObjectKey{Namespace: settings.SystemNamespace, Name: settings.SecretName}, &secret); err != nil {
		return settings.Settings{}, client.IgnoreNotFound(fmt.Errorf("read the installed settings: %w", err))
	}
	s, err := settings.Decode(secret.Data[settings.SecretKey])
	return s, hint.With(err, "use a cage that is as new as the one installed; going on would drop settings, perhaps the minimum policy")
}

// Findings are what Survey learns of a cluster.
type Findings struct {
	// Nodes are those that can run the images.
	Nodes    []corev1.Node
	Warnings []string
}

// Survey returns an error if s could not work on the cluster. It keeps s.Architecture if a node has it, and
// else takes the nodes'. It adds to s the cluster's own addresses that sandboxes would take for the internet's.
func Survey(ctx context.Context, c client.Client, s *settings.Settings, namespace string) (Findings, error) {
	policies := admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy")
	if _, err := c.RESTMapper().RESTMapping(policies.GroupKind(), policies.Version); meta.IsNoMatchError(err) {
		return Findings{}, errors.New("the cluster has no ValidatingAdmissionPolicy: cage needs Kubernetes 1.30 or later")
	}
	if err := checkNamespaces(ctx, c, namespace); err != nil {
		return Findings{}, err
	}
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes); err != nil {
		return Findings{}, fmt.Errorf("list the nodes: %w", err)
	}
	if err := surveyServices(ctx, c, &s.Uplink); err != nil {
		return Findings{}, err
	}
	if err := checkStorage(ctx, c, s.StorageClass); err != nil {
		return Findings{}, err
	}
	return judgeNodes(nodes.Items, s)
}

func checkStorage(ctx context.Context, c client.Client, wanted *string) error {
	var classes storagev1.StorageClassList
	if err := c.List(ctx, &classes); err != nil {
		return fmt.Errorf("list the storage classes: %w", err)
	}
	var names []string
	for _, class := range classes.Items {
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true"
		if (wanted == nil && isDefault) || (wanted != nil && *wanted == class.Name) {
			return nil
		}
		names = append(names, class.Name)
	}
	err := errors.New("the cluster has no default storage class")
	if wanted != nil {
		err = fmt.Errorf("the cluster has no storage class %q", *wanted)
	}
	if len(names) == 0 {
		return hint.With(err, "install a storage driver, such as your cloud's CSI driver for block disks, and a StorageClass for it")
	}
	return hint.With(err, "choose with --storage-class among: %s", strings.Join(names, ", "))
}

func checkNamespaces(ctx context.Context, c client.Client, sandboxes string) error {
	var system, own corev1.Namespace
	for name, namespace := range map[string]*corev1.Namespace{settings.SystemNamespace: &system, sandboxes: &own} {
		if err := c.Get(ctx, client.ObjectKey{Name: name}, namespace); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("read namespace %q: %w", name, err)
		}
		if namespace.DeletionTimestamp != nil {
			return hint.With(fmt.Errorf("namespace %q is being deleted", name), "try again once it has gone")
		}
	}
	// Installing lifts a namespace's pod security level, which is no thing to do to someone else's.
	if own.Name != "" && own.Labels[v1alpha1.RoleLabel] != v1alpha1.RoleSandboxes {
		return hint.With(fmt.Errorf("namespace %q exists, and is not marked for sandboxes", sandboxes),
			"choose another with -n, or give it to cage with: kubectl label namespace %s %s=%s", sandboxes, v1alpha1.RoleLabel, v1alpha1.RoleSandboxes)
	}
	return nil
}

func judgeNodes(nodes []corev1.Node, s *settings.Settings) (found Findings, err error) {
	platforms := map[string][]corev1.Node{}
	var addresses []string
	for _, node := range nodes {
		platform := node.Status.NodeInfo.OperatingSystem + "/" + node.Status.NodeInfo.Architecture
		platforms[platform] = append(platforms[platform], node)
		addresses = append(addresses, node.Spec.PodCIDRs...)
		for _, address := range node.Status.Addresses {
			addresses = append(addresses, address.Address)
		}
	}
	for _, architecture := range []string{s.Architecture, "amd64", "arm64"} {
		if found.Nodes = platforms["linux/"+architecture]; len(found.Nodes) > 0 {
			s.Architecture = architecture
			break
		}
	}
	delete(platforms, "linux/"+s.Architecture)
	others := strings.Join(slices.Sorted(maps.Keys(platforms)), ", ")
	warn := func(format string, args ...any) {
		found.Warnings = append(found.Warnings, fmt.Sprintf(format, args...))
	}
	switch {
	case len(nodes) == 0:
		warn("the cluster has no node yet; the images need linux/%s", s.Architecture)
	case len(found.Nodes) == 0:
		return Findings{}, fmt.Errorf("cage needs linux/amd64 or linux/arm64, and the cluster's nodes are %s", others)
	case others != "":
		warn("the images are for linux/%s, so cage leaves out the %s nodes", s.Architecture, others)
	}
	if added := makePrivate(&s.Uplink, addresses); len(added) > 0 {
		warn("%d public address(es) of nodes and pods, such as %s, now count as private; to cover nodes that join later, name their ranges with --cluster-cidr", len(added), added[0])
	}
	return found, nil
}
