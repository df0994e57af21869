// Package cluster is the CLI's view of one namespace of an instance.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
)

type Cluster struct {
	client.WithWatch
	Namespace string
	// ExecInPod runs a command in any pod. A status other than 0 comes back as an exec.CodeExitError.
	ExecInPod func(ctx context.Context, pod client.ObjectKey, container string, command []string, streams remotecommand.StreamOptions) error

	config *rest.Config
	core   corev1client.CoreV1Interface
}

// Connect prepares a connection to a context of the merged files. An empty context or namespace means
// the kubeconfig's. direct is for a cluster that cage made, which no proxy could reach.
func Connect(kubeconfigs []string, context, namespace string, direct bool) (*Cluster, error) {
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: kubeconfigs}
	if len(kubeconfigs) == 1 {
		rules.ExplicitPath = kubeconfigs[0] // Which must exist.
	}
	merged, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	// This loader, unlike the deferred one, never falls back on the cluster that cage itself runs in.
	loader := clientcmd.NewNonInteractiveClientConfig(*merged, context, &clientcmd.ConfigOverrides{}, rules)
	config, err := loader.ClientConfig()
	if err == nil && namespace == "" {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	if direct {
		config.Proxy = http.ProxyURL(nil)
	}
	config.QPS = -1 // The server's own fairness is enough.
	config.Dial = (&net.Dialer{Timeout: 5 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	config.WarningHandler = rest.NoWarnings{}

	objects, objectsErr := client.NewWithWatch(config, client.Options{Scheme: Scheme()})
	core, coreErr := corev1client.NewForConfig(config)
	if err := errors.Join(objectsErr, coreErr); err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	c := &Cluster{WithWatch: objects, Namespace: namespace, config: config, core: core}
	c.ExecInPod = c.stream
	return c, nil
}

// Scheme has the kinds that the CLI reads and writes.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, authorizationv1.AddToScheme, storagev1.AddToScheme, v1alpha1.AddToScheme)
	utilruntime.Must(kinds.AddToScheme(scheme))
	return scheme
}

// Raw returns the JSON at a path of the API, which may have a query.
func (c *Cluster) Raw(ctx context.Context, path string) ([]byte, error) {
	return c.core.RESTClient().Get().RequestURI(path).SetHeader("Accept", "application/json").DoRaw(ctx)
}

func (c *Cluster) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.Namespace, Name: name}
}

// May asks the cluster whether the user may do something.
func (c *Cluster) May(ctx context.Context, what authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &what}}
	if err := c.Create(ctx, review); err != nil {
		return false, fmt.Errorf("reach the cluster: %w", err)
	}
	return review.Status.Allowed, nil
}
