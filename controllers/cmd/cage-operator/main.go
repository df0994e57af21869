// Command cage-operator gives each AgentSandbox its volumes, policies and pod.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no roots of its own to check a webhook with.
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"cage.dev/cage/api/canary"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/controllers/internal/metrics"
	"cage.dev/cage/controllers/internal/probe"
	"cage.dev/cage/controllers/internal/reconciler"
	"cage.dev/cage/internal/reload"
	"cage.dev/cage/internal/uplink"
)

func main() {
	settingsFile := flag.String("settings", settings.File, "the instance's settings")
	healthAddress := flag.String("health-address", ":8081", "where to serve /healthz")
	metricsAddress := flag.String("metrics-address", ":8443", "where to serve /metrics, over TLS; 0 serves none")
	flag.Parse()

	log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	if err := run(ctrl.SetupSignalHandler(), *settingsFile, *healthAddress, *metricsAddress); err != nil {
		log.Error(err, "cage-operator stopped")
		os.Exit(1)
	}
}

func run(ctx context.Context, settingsFile, healthAddress, metricsAddress string) error {
	document, err := reload.Read(settingsFile)
	if err != nil {
		return fmt.Errorf("read settings: %w", err)
	}
	s, err := settings.Decode(document)
	if err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("find the cluster: %w", err)
	}
	options, err := reconciler.ManagerOptions()
	if err != nil {
		return err
	}
	options.HealthProbeBindAddress = healthAddress
	options.Metrics = metrics.Options(metricsAddress)
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return fmt.Errorf("create manager: %w", err)
	}
	if err := mgr.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return fmt.Errorf("add health check: %w", err)
	}
	transport, err := uplink.Transport(s.Uplink)
	if err != nil {
		return err
	}
	sandboxes := &reconciler.Reconciler{Settings: s, Report: probe.Report, Follow: probe.Follow, Transport: transport}
	if err := sandboxes.Register(ctx, mgr); err != nil {
		return err
	}
	if err := ctrlmetrics.Registry.Register(metrics.Collector{Targets: sandboxes.Targets, Fetch: probe.Report}); err != nil {
		return fmt.Errorf("register the sandboxes' metrics: %w", err)
	}
	err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return canary.Serve(ctx, fmt.Sprintf(":%d", canary.Port)) }))
	if err != nil {
		return fmt.Errorf("add the canary: %w", err)
	}
	return mgr.Start(ctx)
}
