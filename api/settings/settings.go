// Package settings is what an instance tells its operator: one JSON document
// in a Secret, read when the operator starts.
package settings

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"net/url"

	"cage.dev/cage/api/policy"
)

const Version = 1

// Where the operator and its settings live.
const (
	SystemNamespace = "cage-system"
	// SandboxNamespace holds the sandboxes, unless the user picks another.
	SandboxNamespace = "cage"
	// SecretName is the Secret in SystemNamespace that holds the settings.
	SecretName = "cage-settings"
	// SecretKey is its one key.
	SecretKey = "settings.json"
	// File is where the operator's pod mounts it.
	File = "/etc/cage/" + SecretKey
)

// Settings apply to every sandbox of an instance.
type Settings struct {
	Version int `json:"version"`
	// SidecarImage runs the firewall, the egress and the dispatcher.
	SidecarImage string `json:"sidecarImage"`
	// AgentImage is the default of spec.agent.image.
	AgentImage string `json:"agentImage"`
	// Engine permits spec.engine, which then runs EngineImage.
	Engine      bool          `json:"engine,omitempty"`
	EngineImage string        `json:"engineImage,omitempty"`
	Uplink      policy.Uplink `json:"uplink,omitzero"`
	// Architecture, if set, keeps pods on the nodes that can run the images.
	Architecture string `json:"architecture,omitempty"`
	// PullSecret, if set, is the Docker configuration, with its password, that pulls the images.
	PullSecret string `json:"pullSecret,omitempty"`
	// StorageClass, if set, is the default of spec.workspace.storageClassName.
	StorageClass *string `json:"storageClass,omitempty"`
	Floor        Floor   `json:"floor,omitzero"`
}

func Decode(document []byte) (Settings, error) {
	s, err := policy.Decode[Settings](document, Version)
	if err == nil && (s.SidecarImage == "" || s.AgentImage == "" || s.Engine && s.EngineImage == "") {
		err = errors.New("an image is missing")
	}
	if err == nil {
		err = errors.Join(CheckUplink(s.Uplink), s.Floor.Check())
	}
	if err != nil {
		return Settings{}, fmt.Errorf("read settings: %w", err)
	}
	return s, nil
}

// CheckUplink returns an error that names the first value a sidecar could not use.
func CheckUplink(u policy.Uplink) error {
	if u.ExtraCAs != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(u.ExtraCAs)) {
		return errors.New("the extra CAs hold no PEM certificate")
	}
	if u.Proxy != "" {
		proxy, err := url.Parse(u.Proxy)
		if err != nil || proxy.Hostname() == "" || (proxy.Scheme != "http" && proxy.Scheme != "https") {
			return errors.New("the proxy is not an http or https URL") // It may hold a password.
		}
	}
	for _, pattern := range u.NoProxy {
		if canonical, err := policy.CanonicalPattern(pattern); err != nil || canonical != pattern {
			return fmt.Errorf("the proxy exception %q is not a host or *.suffix in lower case", pattern)
		}
	}
	for _, cidr := range u.ClusterCIDRs {
		if _, err := netip.ParsePrefix(cidr); err != nil {
			return fmt.Errorf("read cluster address range: %w", err)
		}
	}
	return nil
}
