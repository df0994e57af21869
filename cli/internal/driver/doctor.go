package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/driver/vm"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/instance"
)

// checkTimeout keeps one hung part from hiding the others.
const checkTimeout = time.Minute

// check returns what it saw, or an error with the remedy as its hint.
type check struct {
	name string
	run  func(ctx context.Context) (string, error)
}

// Finding is the outcome of one of Doctor's checks.
type Finding struct {
	Name, Seen string
	// Err has the remedy as its hint.
	Err error
	// Skipped says that the user's role may not look.
	Skipped bool
}

// Doctor passes on the outcome of each check as it comes. It changes nothing. Git tokens are tried on here too.
func (s Selection) Doctor(ctx context.Context, here repo.Repo, found func(Finding)) error {
	in, err := s.load()
	if err != nil {
		return err
	}
	run := func(checks ...check) {
		for _, c := range checks {
			ctx, cancel := context.WithTimeout(ctx, checkTimeout)
			seen, err := c.run(ctx)
			cancel()
			found(Finding{c.name, seen, err, apierrors.IsForbidden(err) || errors.Is(err, install.ErrOperatorHidden)})
		}
	}
	if in.Driver != nil {
		run(in.checks()...)
	} else { // What "cage up" would need.
		in.Record.VM = instance.VM(vm.Options{}.WithDefaults())
		run(newVMDriver(in.site).checks()[0])
	}
	e := examination{Instance: in, here: here}
	run(check{"cluster", e.cluster})
	if e.c == nil {
		return nil
	}
	run(check{"operator", e.operator}, check{"images", e.images}, check{"credentials", e.credentials})
	if in.Record.Driver != instance.Cluster {
		run(check{"volumes", func(ctx context.Context) (string, error) { return "each has a size limit", in.checkLimits(ctx, e.c) }})
	}
	return nil
}

// examination holds the checks that every kind of instance shares.
type examination struct {
	Instance
	here repo.Repo
	// c is set once the API server has answered.
	c *cluster.Cluster
}

func (e *examination) cluster(ctx context.Context) (string, error) {
	c, err := e.Connect(ctx)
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
			return hint.With(fmt.Errorf("node %s is under %s", node.Name, c.Type), "stop or delete sandboxes; see them with: %s", e.Cage("list"))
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
	stored, err := e.storedImages(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	s, err := install.Installed(ctx, e.c)
	if err != nil {
		return "", err
	}
	for _, image := range []string{s.SidecarImage, s.AgentImage, s.EngineImage} {
		if image != "" && !slices.Contains(stored, image) {
			return "", fmt.Errorf("the node lacks %s", image)
		}
	}
	return "the node has cage's; ", nil
}

// credentials checks their form, and tries those of git hosts and models.
func (e *examination) credentials(ctx context.Context) (string, error) {
	stored, err := e.c.Credentials(ctx)
	if err != nil {
		return "", e.repair(err)
	}
	var names, lacks []string
	for _, s := range stored {
		if s.Fault != nil {
			return "", hint.With(fmt.Errorf("the Secret %s is not a usable credential: %w", s.Secret, s.Fault),
				"delete it with: kubectl --kubeconfig %s -n %s delete secret %s", plain.Command(e.Kubeconfig()), e.c.Namespace, s.Secret)
		}
		if s.Kind != credential.Forge && s.Kind != credential.Model {
			names = append(names, s.Name+" (not tried)")
			continue
		}
		here := e.here
		for _, other := range stored {
			if other.Kind == credential.Forge && other.Fit(e.here) > s.Fit(e.here) { // That is the one which its sandboxes get.
				here = repo.Repo{}
			}
		}
		outcome := e.c.Try(ctx, s.Secret, here)
		if s.Kind == credential.Forge && outcome.API != s.GitHost().Kind && outcome.API != githost.Plain {
			outcome.Lacks = append(outcome.Lacks, fmt.Sprintf("it is stored as a token for plain git, and %s has the API of %s", s.Hosts[0], outcome.API))
		}
		if len(outcome.Lacks) > 0 {
			lacks = append(lacks, fmt.Sprintf("%s for %s: %s", s.Name, s.Repos, strings.Join(outcome.Lacks, ", ")))
		}
		if outcome.Unknown != "" {
			s.Name += " (not tried: " + outcome.Unknown + ")"
		}
		names = append(names, s.Name)
	}
	if len(names) == 0 {
		return "none, so no sandbox can push; add one with: " + e.Cage("auth", "set", "github"), nil
	}
	if len(lacks) > 0 {
		return "", hint.With(errors.New(strings.Join(lacks, "; ")), "set it again with: %s", e.Cage("auth", "set", "NAME"))
	}
	return strings.Join(slices.Compact(names), ", "), nil
}
