package desired

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
)

// services returns those that may run, and a fault for each of the others.
func (s Sandbox) services() (good []v1alpha1.Service, faults []error) {
	for _, service := range s.Object.Spec.Services {
		err := service.Check(good)
		if s.sidecarsDial(service.Name) {
			err = errors.New("the sidecars reach the git host or the company's proxy by that name")
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("services[%s]: %w", service.Name, err))
			continue
		}
		good = append(good, service)
	}
	return good, faults
}

// sidecarsDial reports whether a sidecar sends a password to a host of that name. The
// whole pod shares one hosts file, so a service's name would draw the sidecar to the agent.
func (s Sandbox) sidecarsDial(name string) bool {
	is := func(host string) bool { return strings.EqualFold(strings.TrimSuffix(host, "."), name) }
	proxy, err := url.Parse(s.Settings.Uplink.Proxy)
	return is(s.Repo.Hostname()) || (err == nil && is(proxy.Hostname()))
}

// eachService visits each service that may run.
func eachService[T any](s Sandbox, spell func(v1alpha1.Service) T) (spelled []T) {
	services, _ := s.services() // Policies reports the faults.
	for _, service := range services {
		spelled = append(spelled, spell(service))
	}
	return spelled
}

func (s Sandbox) serviceContainers() []corev1.Container { return eachService(s, serviceContainer) }

// serviceContainer gets no proxy variables: the firewall redirects it, and its peers are on loopback.
func serviceContainer(service v1alpha1.Service) corev1.Container {
	c := corev1.Container{
		Name:                     layout.ServicePrefix + service.Name,
		Image:                    service.Image,
		ImagePullPolicy:          corev1.PullIfNotPresent, // Or "latest" would change under its data, and fail offline.
		Command:                  literals(service.Command),
		Args:                     literals(service.Args),
		Env:                      trustEnv(),
		VolumeMounts:             append(kitMounts(), layerMount(layout.ServicePrefix+service.Name)),
		Resources:                resources(service.Resources, amounts{"10m", "64Mi"}, amounts{"1", "1Gi"}),
		SecurityContext:          lockedDown(int64(service.UID())),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	c.SecurityContext.ReadOnlyRootFilesystem = new(false) // Images keep sockets and pid files there.
	for _, v := range service.Env {
		c.Env = slices.DeleteFunc(c.Env, func(ours corev1.EnvVar) bool { return ours.Name == v.Name })
		c.Env = append(c.Env, corev1.EnvVar{Name: v.Name, Value: literal(v.Value)})
	}
	for _, folder := range service.Data {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: workVolume, MountPath: folder, SubPath: dataSubPath(service, folder)})
	}
	if len(service.Ports) > 0 {
		// The kubelet's own TCP probe comes from outside the pod, and the firewall drops it.
		c.StartupProbe = startupProbe(append([]string{"listening"}, ports(service)...)...)
	}
	return c
}

// dataSubPath is where a data folder lies in the workspace's volume. Users' data is found by it, so it must never change.
func dataSubPath(service v1alpha1.Service, folder string) string {
	return "service-" + service.Name + "-" + repo.Slug(path.Base(folder), service.Name+":"+folder)
}

// literal keeps the kubelet from reading $(NAME) and $$ in a text.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func literals(texts []string) (escaped []string) {
	for _, text := range texts {
		escaped = append(escaped, literal(text))
	}
	return escaped
}

func ports(service v1alpha1.Service) []string {
	return strings.Fields(strings.Trim(fmt.Sprint(service.Ports), "[]"))
}

func (s Sandbox) serviceNames() []string {
	return eachService(s, func(service v1alpha1.Service) string { return service.Name })
}

func (s Sandbox) serviceAliases() []corev1.HostAlias {
	if names := s.serviceNames(); len(names) > 0 {
		return []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: names}}
	}
	return nil
}

// servicesEnv tells cage-agent which folders to make and which ports to wait for.
func (s Sandbox) servicesEnv() []corev1.EnvVar {
	services := eachService(s, func(service v1alpha1.Service) session.Service {
		told := session.Service{Name: service.Name, Ports: service.Ports, User: service.UID()}
		for _, folder := range service.Data {
			told.Folders = append(told.Folders, dataSubPath(service, folder))
		}
		return told
	})
	if len(services) == 0 {
		return nil
	}
	document, _ := json.Marshal(services) // It holds only text and numbers.
	return variables(string(document), session.ServicesEnv)
}

func (s Sandbox) servicesInWords() []string {
	return eachService(s, func(service v1alpha1.Service) string {
		where := ""
		if len(service.Ports) > 0 {
			where = fmt.Sprintf(" at host %s, port %s,", service.Name, strings.Join(ports(service), " and "))
		}
		return fmt.Sprintf("The service %s (%s) runs beside it,%s under the same rules.", service.Name, service.Image, where)
	})
}
