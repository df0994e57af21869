// Package cluster is the CLI's view of one namespace of an instance.
package cluster

import (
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
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
)

// pollInterval paces every wait. The API server answers these reads from memory.
const pollInterval = 100 * time.Millisecond

// Cluster is a connection to one namespace.
type Cluster struct {
	client.Client
	Namespace string

	config *rest.Config
	core   corev1client.CoreV1Interface
}

// Connect prepares a connection to a cluster that cage made, which no proxy could reach. An empty namespace means the kubeconfig's.
func Connect(kubeconfig, namespace string) (*Cluster, error) {
	return connect([]string{kubeconfig}, "", namespace, true)
}

// ConnectTo is Connect for any cluster: a context of the merged files. An empty one means the current one.
func ConnectTo(kubeconfigs []string, context, namespace string) (*Cluster, error) {
	return connect(kubeconfigs, context, namespace, false)
}

func connect(kubeconfigs []string, context, namespace string, direct bool) (*Cluster, error) {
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

	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme), storagev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, fmt.Errorf("build scheme: %w", err)
	}
	objects, objectsErr := client.New(config, client.Options{Scheme: scheme})
	core, coreErr := corev1client.NewForConfig(config)
	if err := errors.Join(objectsErr, coreErr); err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	return &Cluster{Client: objects, Namespace: namespace, config: config, core: core}, nil
}

func (c *Cluster) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.Namespace, Name: name}
}
