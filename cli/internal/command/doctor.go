package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/vm"
)

// checkTimeout keeps one hung part from hiding the others.
const checkTimeout = time.Minute

// imageLister is a driver whose node gets images by import, and so cannot pull one that it lost.
type imageLister interface {
	// storedImages returns errors.ErrUnsupported if this caller cannot look.
	storedImages(ctx context.Context) ([]string, error)
}

func (a *app) newDoctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the host, VM, cluster, images and credentials",
		Long: `Check the host, VM, cluster, images and credentials, and give the remedy for each
failure. It changes nothing, and fails if any check does.`,
		Example: "  cage doctor",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context()) },
	}
}

func (a *app) doctor(ctx context.Context) error {
	h, err := a.host()
	if err != nil {
		return err
	}
	var checks []check
	if h.driver != nil {
		checks = h.checks()
	} else { // What "cage up" would need.
		h.record = instance.Record{Driver: instance.Vagrant, VM: vm.Options{}.WithDefaults()}
		checks = newVMDriver(a, h).checks()[:1]
	}
	failed := 0
	run := func(checks ...check) {
		for _, c := range checks {
			if !a.examine(ctx, c) {
				failed++
			}
		}
	}
	run(checks...)
	e := examination{a: a, h: h}
	run(check{"cluster", e.cluster})
	if e.c != nil {
		run(check{"operator", e.operator}, check{"images", e.images}, check{"credentials", e.credentials})
	}
	if e.c != nil && h.record.Driver != instance.Cluster {
		run(check{"volumes", func(ctx context.Context) (string, error) { return "each has a size limit", checkLimits(ctx, e.c, h) }})
	}
	if failed > 0 {
		return fmt.Errorf("%d of the checks failed", failed)
	}
	return nil
}

// examine runs a check, prints how it went, and reports whether it passed.
func (a *app) examine(ctx context.Context, c check) bool {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	line := func(verdict, name, text string) {
		fmt.Fprintf(a.Out, "%-4s  %-11s  %s\n", verdict, name, plain.Line(text))
	}
	seen, err := c.run(ctx)
	switch {
	case err == nil:
		line("ok", c.name, seen)
	case apierrors.IsForbidden(err) || errors.Is(err, install.ErrOperatorHidden):
		line("skip", c.name, "your role on the cluster may not look")
	default:
		line("FAIL", c.name, err.Error())
		if remedy := hint.Of(err); remedy != "" {
			line("", "  remedy", remedy)
		}
		return false
	}
	return true
}

// examination holds the checks that every kind of instance shares.
type examination struct {
	a *app
	h host
	// c is set once the API server has answered.
	c *cluster.Cluster
}

func (e *examination) repair(err error) error {
	return hint.With(err, "repair the instance with: %s", e.h.spell("up"))
}

func (e *examination) cluster(ctx context.Context) (string, error) {
	c, err := e.a.connect()
	if err != nil {
		return "", err
	}
	var nodes corev1.NodeList
	if err = c.List(ctx, &nodes); err == nil || apierrors.IsForbidden(err) {
		e.c = c
	}
	if err != nil {
		return "", e.repair(fmt.Errorf("the API server does not answer: %w", err))
	}
	fit, fault := 0, e.repair(errors.New("the cluster has no node"))
	for _, node := range nodes.Items {
		if err := e.checkNode(node); err != nil {
			fault = err
		} else {
			fit++
		}
	}
	if fit == 0 {
		return "", fault
	}
	return fmt.Sprintf("%d of %d nodes ready", fit, len(nodes.Items)), nil
}

func (e *examination) checkNode(node corev1.Node) error {
	for _, c := range node.Status.Conditions {
		switch {
		case strings.HasSuffix(string(c.Type), "Pressure") && c.Status == corev1.ConditionTrue:
			return hint.With(fmt.Errorf("node %s is under %s", node.Name, c.Type), "stop or delete sandboxes; see them with: %s", e.a.line("list"))
		case c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue:
			return e.repair(fmt.Errorf("node %s is not ready: %s", node.Name, c.Message))
		}
	}
	return nil
}

func (e *examination) operator(ctx context.Context) (string, error) {
	return "running", e.repair(install.CheckOperator(ctx, e.c))
}

func (e *examination) images(ctx context.Context) (string, error) {
	seen, err := e.ownImages(ctx)
	if err != nil {
		return "", e.repair(err)
	}
	var pods corev1.PodList
	if err := e.c.List(ctx, &pods, client.InNamespace(e.c.Namespace)); err != nil {
		return "", e.repair(err)
	}
	for _, pod := range pods.Items {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if waiting := container.State.Waiting; waiting != nil && strings.Contains(waiting.Reason, "Image") {
				return "", hint.With(fmt.Errorf("pod %s cannot get %s: %s", pod.Name, container.Image, waiting.Reason),
					"check the image's name, and that the node can pull it")
			}
		}
	}
	return seen + "no sandbox waits for one", nil
}

// ownImages checks that the node has the images that new sandboxes get, where the driver can tell.
func (e *examination) ownImages(ctx context.Context) (string, error) {
	lister, ok := e.h.driver.(imageLister)
	if !ok {
		return "", nil
	}
	stored, err := lister.storedImages(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	var secret corev1.Secret
	if err := e.c.Get(ctx, client.ObjectKey{Namespace: settings.SystemNamespace, Name: settings.SecretName}, &secret); err != nil {
		return "", fmt.Errorf("read the operator's settings: %w", err)
	}
	s, err := settings.Decode(secret.Data[settings.SecretKey])
	if err != nil {
		return "", err
	}
	for _, image := range []string{s.SidecarImage, s.AgentImage} {
		if !slices.Contains(stored, image) {
			return "", fmt.Errorf("the node lacks %s", image)
		}
	}
	return "the node has cage's; ", nil
}

// credentials checks their form. Only a service could say whether it still accepts one.
func (e *examination) credentials(ctx context.Context) (string, error) {
	stored, err := e.c.Credentials(ctx)
	if err != nil {
		return "", e.repair(err)
	}
	var names []string
	for _, s := range stored {
		if s.Fault != nil {
			return "", hint.With(fmt.Errorf("the Secret %s is not a usable credential: %w", s.Secret, s.Fault),
				"delete it with: kubectl --kubeconfig %s -n %s delete secret %s", plain.Command(e.h.kubeconfig()), e.c.Namespace, s.Secret)
		}
		names = append(names, s.Name)
	}
	if len(names) == 0 {
		return "none, so no sandbox can push; add one with: " + e.a.line("auth", "set", "github"), nil
	}
	return strings.Join(slices.Compact(names), ", ") + " (stored; not tried on their services)", nil
}
