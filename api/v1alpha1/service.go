package v1alpha1

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/profile"
)

// defaultServiceUser is the schema's default for Service.User.
const defaultServiceUser = 999

// Service is a container beside the agent, such as a database. It is locked down
// like the agent's, and all that it sends goes through the egress.
type Service struct {
	// Name is the host name at which the agent and the other services reach it. Required.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z]([a-z0-9-]*[a-z0-9])?$`
	Name string `json:"name"`

	// Image is its container image. Required.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][A-Za-z0-9._:/@-]*$`
	Image string `json:"image"`

	// User is the user ID and group ID that it runs as: never root's or a sidecar's.
	// Default: 999, which the official PostgreSQL and Redis images use.
	// +optional
	// +kubebuilder:default=999
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:XValidation:rule="self < 61300 || self > 61399",message="61300 to 61399 are kept for cage's sidecars"
	User *int32 `json:"user,omitempty"`

	// Command replaces the image's entrypoint. Default: the image's.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=8192
	Command []string `json:"command,omitempty"`

	// Args replace the image's arguments. Default: the image's.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=8192
	Args []string `json:"args,omitempty"`

	// Env is its environment. The agent can reach the service, so it is no place for
	// a credential that counts outside the sandbox. Default: the image's.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=128
	Env []profile.Variable `json:"env,omitempty"`

	// Ports are the TCP ports that it listens on. It is ready once each takes a connection
	// on loopback. The containers share one network, so no two can use one port. Default: none.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:Minimum=1
	// +kubebuilder:validation:items:Maximum=65535
	// +kubebuilder:validation:items:XValidation:rule="self != 53 && (self < 61300 || self > 61399)",message="53 and 61300 to 61399 are kept for cage's sidecars"
	Ports []int32 `json:"ports,omitempty"`

	// Data lists the folders that it owns and that are kept, in the workspace's volume and
	// out of the agent's sight. Each starts empty. Default: none.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=200
	// +kubebuilder:validation:items:Pattern=`^(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+$`
	Data []string `json:"data,omitempty"`

	// Resources are its CPU and memory. Default: limits of 1 CPU and 1Gi, requests of 10m and 64Mi.
	// +optional
	Resources Resources `json:"resources,omitzero"`
}

// UID is the user ID and group ID that the service runs as.
func (s Service) UID() int32 {
	if s.User == nil {
		return defaultServiceUser
	}
	return *s.User
}

// Check returns an error if the service cannot run beside the earlier ones. It does not rely
// on the schema for the user ID: the firewall would take a sidecar's for the sidecar.
func (s Service) Check(earlier []Service) error {
	switch {
	case s.UID() <= 0 || layout.Reserved(s.UID()):
		return fmt.Errorf("user %d is root or is kept for cage's sidecars", s.UID())
	case s.Name == "localhost":
		return errors.New("its name is taken")
	}
	for _, port := range s.Ports {
		if port == 53 || layout.Reserved(port) {
			return fmt.Errorf("port %d is kept for cage's sidecars", port)
		}
		if i := slices.IndexFunc(earlier, func(e Service) bool { return slices.Contains(e.Ports, port) }); i >= 0 {
			return fmt.Errorf("port %d is taken by %q, and all services share one network", port, earlier[i].Name)
		}
	}
	within := func(inner, outer string) bool { return strings.HasPrefix(inner+"/", outer+"/") }
	for i, folder := range s.Data {
		for _, other := range slices.Concat(s.Data[:i], []string{layout.KitDir, "/etc/ssl/certs", "/proc", "/sys", "/dev"}) {
			if within(folder, other) || within(other, folder) {
				return fmt.Errorf("its data folder %s overlaps %s", folder, other)
			}
		}
	}
	for _, v := range s.Env {
		if err := v.Check(); err != nil {
			return err
		}
	}
	return nil
}
