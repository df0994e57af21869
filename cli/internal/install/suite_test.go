package install

import (
	"context"
	"errors"
	"log"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/e2e/world/tools"
)

// These tests share a real API server with the manifests applied. It has no nodes and no controllers.
var (
	adminConfig *rest.Config
	admin       client.Client
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	env := &envtest.Environment{BinaryAssetsDirectory: tools.Path(""), ControlPlaneStartTimeout: 2 * time.Minute}
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "203.0.113.1")
	status := 1
	if err := start(env); err != nil {
		log.Printf("start the API server and install: %v", err)
	} else {
		status = m.Run()
	}
	_ = env.Stop()
	os.Exit(status)
}

func start(env *envtest.Environment) (err error) {
	adminConfig, err = env.Start()
	if err := errors.Join(err, v1alpha1.AddToScheme(scheme.Scheme)); err != nil {
		return err
	}
	if admin, err = client.New(adminConfig, client.Options{}); err != nil {
		return err
	}
	return apply(context.Background(), someSettings())
}

func someSettings() settings.Settings {
	return settings.Settings{Version: settings.Version, SidecarImage: "sidecar", AgentImage: "agent", Architecture: "amd64"}
}

func apply(ctx context.Context, s settings.Settings) error {
	objects, err := Manifests(images.Refs{Operator: "operator", Sidecar: s.SidecarImage, Agent: s.AgentImage}, s, settings.SandboxNamespace)
	if err != nil {
		return err
	}
	return Apply(ctx, admin, objects)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
