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
	return s, hint.With(err, "use a cage that is as new as the one installed; going on would drop settings, perhaps the floor")
}

// Survey returns an error if s could not work on the cluster, and else what an administrator should know.
// It adds to s the cluster's own addresses that sandboxes would take for the internet's.
func Survey(ctx context.Context, c client.Client, s *settings.Settings, namespace string) (warnings []string, err error) {
	policies := admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy")
	if _, err := c.RESTMapper().RESTMapping(policies.GroupKind(), policies.Version); meta.IsNoMatchError(err) {
		return nil, errors.New("the cluster has no ValidatingAdmissionPolicy: cage needs Kubernetes 1.30 or later")
	}
	if err := checkNamespaces(ctx, c, namespace); err != nil {
		return nil, err
	}
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes); err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	if err := surveyServices(ctx, c, &s.Uplink); err != nil {
		return nil, err
	}
	return judgeNodes(nodes.Items, s)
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

func judgeNodes(nodes []corev1.Node, s *settings.Settings) (warnings []string, err error) {
	fit, others := 0, map[string]bool{}
	var addresses []string
	for _, node := range nodes {
		if info := node.Status.NodeInfo; info.OperatingSystem == "linux" && info.Architecture == s.Architecture {
			fit++
		} else {
			others[info.OperatingSystem+"/"+info.Architecture] = true
		}
		addresses = append(addresses, node.Spec.PodCIDRs...)
		for _, address := range node.Status.Addresses {
			addresses = append(addresses, address.Address)
		}
	}
	platforms := strings.Join(slices.Sorted(maps.Keys(others)), ", ")
	switch {
	case len(nodes) == 0:
		warnings = append(warnings, "the cluster has no node yet; the images need linux/"+s.Architecture)
	case fit == 0:
		return nil, hint.With(fmt.Errorf("this machine builds images for linux/%s, and the cluster's nodes are %s", s.Architecture, platforms),
			`run "cage install" on a Linux machine of the nodes' architecture`)
	case len(others) > 0:
		warnings = append(warnings, fmt.Sprintf("the images are for linux/%s, so cage leaves out the %s nodes", s.Architecture, platforms))
	}
	if added := makePrivate(&s.Uplink, addresses); len(added) > 0 {
		warnings = append(warnings, fmt.Sprintf("%d public address(es) of nodes and pods, such as %s, now count as private; to cover nodes that join later, name their ranges with --cluster-cidr", len(added), added[0]))
	}
	return warnings, nil
}
