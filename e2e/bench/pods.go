//go:build linux

package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
)

// barePod names the pod that has a sandbox's shape and runs nothing of cage.
const barePod = "bare"

// Pods is an instance of the benchmark's own, in a simulated internet.
type Pods struct {
	rig        *rig.Rig
	report     Report
	kubeconfig string
	// bare is the manifest of barePod, whose volumes are bound.
	bare string
}

// WithPods starts an instance in dir, calls use, and removes the instance.
func WithPods(ctx context.Context, bin, dir string, report Report, use func(*Pods) error) (err error) {
	p := &Pods{report: report, rig: &rig.Rig{Bin: bin, Instance: "bench", Home: filepath.Join(dir, "home"), WorldDir: filepath.Join(dir, "world")}}
	remove := func() error {
		if err := p.rig.Down(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		return os.RemoveAll(dir)
	}
	if err := remove(); err != nil { // What a killed run left.
		return err
	}
	defer func() { err = errors.Join(err, remove()) }()
	if err := p.rig.Up(ctx, os.Stderr); err != nil {
		return err
	}
	if p.kubeconfig, err = output(p.rig.Command(ctx, "status", "--kubeconfig"), ""); err != nil {
		return err
	}
	if err := p.prepareBare(ctx); err != nil {
		return err
	}
	return use(p)
}

func output(cmd *exec.Cmd, stdin string) (string, error) {
	result := rig.Run(cmd, stdin)
	if err := result.Err(); err != nil {
		return "", fmt.Errorf("%.200s: %w", cmd, err)
	}
	return strings.TrimSpace(result.Stdout), nil
}

func (p *Pods) kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	args = append([]string{"--kubeconfig", p.kubeconfig, "--cache-dir", filepath.Join(p.rig.Home, "..", "kubectl")}, args...)
	return output(exec.CommandContext(ctx, filepath.Join(p.rig.Bin, "tools", "kubectl"), args...), stdin)
}

// sandbox is a branch of one of the git host's repositories.
type sandbox struct{ repo, branch string }

func (s sandbox) url() string { return "https://" + repo.GitHub + "/" + s.repo }

func (p *Pods) cage(ctx context.Context, s sandbox, verb string, args ...string) (string, error) {
	return output(p.rig.Command(ctx, append([]string{"--repo", s.url(), verb, s.branch}, args...)...), "")
}

func (p *Pods) pod(ctx context.Context, s sandbox) (pod corev1.Pod, err error) {
	r, err := repo.Parse(s.url())
	if err != nil {
		return pod, err
	}
	manifest, err := p.kubectl(ctx, "", "get", "pod", repo.ObjectName(r, s.branch), "-o", "json")
	if err != nil {
		return pod, err
	}
	return pod, json.Unmarshal([]byte(manifest), &pod)
}

// prepareBare copies a sandbox's pod, with its images, limits and volumes, and
// takes out its programs and probes. The sandbox stays stopped, for its volumes.
func (p *Pods) prepareBare(ctx context.Context) error {
	model := sandbox{"acme/model", "fix"}
	if err := p.rig.World.AddRepo(forge.NewRepo{Name: model.repo}); err != nil {
		return err
	}
	if _, err := p.cage(ctx, model, "create"); err != nil {
		return err
	}
	pod, err := p.pod(ctx, model)
	if err != nil {
		return err
	}
	pod.ObjectMeta, pod.Status = metav1.ObjectMeta{Name: barePod}, corev1.PodStatus{}
	pod.Spec.NodeName, pod.Spec.TerminationGracePeriodSeconds = "", new(int64(1))
	for i := range pod.Spec.InitContainers {
		pod.Spec.InitContainers[i].Command = []string{"/bin/true"}
	}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		c.Command, c.Env, c.StartupProbe, c.ReadinessProbe = []string{"/bin/sleep", "3600"}, nil, nil, nil
		// These are single files, which the init container no longer makes.
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "kit" && m.SubPath != "" })
	}
	manifest, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	p.bare = string(manifest)
	_, err = p.cage(ctx, model, "stop")
	return err
}

func (p *Pods) startBare(ctx context.Context) error {
	if _, err := p.kubectl(ctx, p.bare, "create", "--validate=false", "-f", "-"); err != nil {
		return err
	}
	if _, err := p.kubectl(ctx, "", "wait", "pod", barePod, "--for=condition=Ready", "--timeout="+waitLimit.String()); err != nil {
		events, _ := p.kubectl(ctx, "", "events", "--for", "pod/"+barePod) // They only help to explain.
		return fmt.Errorf("%w\n%s", err, events)
	}
	return nil
}

// removeBare and remove return once the pod is gone, so that its end slows no other measurement.
func (p *Pods) removeBare(ctx context.Context) error {
	_, err := p.kubectl(ctx, "", "delete", "pod", barePod)
	return err
}

func (p *Pods) remove(ctx context.Context, s sandbox) error {
	pod, err := p.pod(ctx, s)
	if err != nil {
		return err
	}
	if _, err := p.cage(ctx, s, "delete", "--force", "--purge"); err != nil {
		return err
	}
	_, err = p.kubectl(ctx, "", "wait", "pod", pod.Name, "--for=delete", "--timeout="+waitLimit.String())
	return err
}

const bare = "bare pod"

func (p *Pods) bareStart(ctx context.Context) contender {
	return contender{name: bare, measure: func() (float64, error) {
		seconds, err := timed(func() error { return p.startBare(ctx) })
		return seconds, errors.Join(err, p.removeBare(ctx))
	}}
}

func (p *Pods) timed(ctx context.Context, s sandbox, verb string) (seconds float64, err error) {
	return timed(func() error {
		_, err := p.cage(ctx, s, verb)
		return err
	})
}

// Start measures "cage start" of a sandbox that is stopped.
func (p *Pods) Start(ctx context.Context) error {
	s := sandbox{"acme/app", "start"}
	_, createErr := p.cage(ctx, s, "create")
	if _, err := p.cage(ctx, s, "stop"); errors.Join(createErr, err) != nil {
		return errors.Join(createErr, err)
	}
	m, err := race(p.report, "start", "s", 7, 1, []contender{p.bareStart(ctx), {name: cage, measure: func() (float64, error) {
		seconds, err := p.timed(ctx, s, "start")
		control := p.refusesKey(ctx, s)
		_, stopErr := p.cage(ctx, s, "stop")
		return seconds, errors.Join(err, control, stopErr)
	}}})
	if err != nil {
		return err
	}
	p.report(m.ratio("start", cage, bare).atMost(1.1))
	_, err = p.cage(ctx, s, "delete", "--force", "--purge")
	return err
}

// Create measures "cage create" on a small repository.
func (p *Pods) Create(ctx context.Context) error {
	const row = "create"
	count := 0
	m, err := race(p.report, row, "s", 7, 1, []contender{
		p.bareStart(ctx),
		{name: cage, measure: func() (float64, error) {
			count++
			s := sandbox{"acme/app", fmt.Sprint("create-", count)}
			seconds, err := p.timed(ctx, s, "create")
			if err != nil {
				return 0, err
			}
			branch, err := p.cage(ctx, s, "exec", "--", "git", "branch", "--show-current")
			return seconds, errors.Join(expect(branch, s.branch, err), p.refusesKey(ctx, s), p.remove(ctx, s))
		}},
	})
	if err == nil {
		p.report(m.ratio(row, cage, bare).atMost(1.5))
	}
	return err
}

// refusesKey is the control for a sandbox that has not pushed. It does not start the push scanner.
func (p *Pods) refusesKey(ctx context.Context, s sandbox) error {
	rule, err := p.cage(ctx, s, "exec", "--", "curl", "-sS", "-o", "/dev/null", "-w", "%header{x-cage-rule}", "https://echo.example.com/get?q="+rig.FakeKey())
	return expect(rule, "secret.found", err)
}
