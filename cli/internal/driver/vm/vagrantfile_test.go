//go:build release

package vm

import (
	"os"
	"strings"
	"testing"
)

// The real Vagrant reads what the driver writes. It checks no provider's own options.
func TestVagrantValidates(t *testing.T) {
	validate := func(t *testing.T, s state) error {
		t.Parallel()
		m := Machine{Name: "test", Dir: t.TempDir(), Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}}
		s.Options, s.ID, s.Firmware, s.BootSeconds, s.SSHPort, s.APIPort = s.WithDefaults(), m.id(), armFirmware, 600, 50022, 50443
		if err := m.writeState(s); err != nil {
			t.Fatal(err)
		}
		if s.CloudImage {
			if err := m.write(keyFile, nil); err != nil {
				t.Fatal(err)
			}
		}
		// Vagrant must know the default provider, even to ignore it.
		_, err := m.vagrant(t.Context(), VirtualBox, "validate", "--ignore-provider")
		return err
	}
	for _, provider := range Providers() {
		o := Options{Provider: provider}
		for _, arch := range []string{"amd64", "arm64"} {
			if arch == "arm64" && !o.usesQEMU() { // Only those two look at it.
				continue
			}
			t.Run(provider+"/"+arch, func(t *testing.T) {
				if err := validate(t, state{Options: o, Arch: arch, CloudImage: o.usesQEMU()}); err != nil {
					t.Error(err)
				}
			})
		}
	}
	t.Run("a control that must fail", func(t *testing.T) {
		if err := validate(t, state{Options: Options{Provider: "docker"}}); err == nil || !strings.Contains(err.Error(), "does not support the provider") {
			t.Errorf("got %v", err)
		}
	})
}
