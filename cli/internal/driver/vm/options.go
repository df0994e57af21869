package vm

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/pbnjay/memory"

	"cage.dev/cage/cli/internal/instance"
)

// The providers whose ports cage knows how to keep off the host's network.
const (
	Libvirt    = "libvirt"
	QEMU       = "qemu"
	VirtualBox = "virtualbox"
	Parallels  = "parallels"
	VMware     = "vmware_desktop"
)

func Providers() []string { return []string{Libvirt, QEMU, VirtualBox, Parallels, VMware} }

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

type Options instance.VM

// usesQEMU is true of the providers that can boot a cloud image, resize its disk and emulate.
func (o Options) usesQEMU() bool { return o.Provider == Libvirt || o.Provider == QEMU }

func (o Options) WithDefaults() Options {
	if o.Provider == "" && runtime.GOOS == "darwin" {
		o.Provider = QEMU
	}
	o.Provider = cmp.Or(o.Provider, Libvirt)
	o.CPUs = cmp.Or(o.CPUs, min(4, runtime.NumCPU()))
	o.MemoryMiB = cmp.Or(o.MemoryMiB, defaultMemoryMiB(hostMemoryMiB()))
	if o.usesQEMU() {
		o.DiskGiB = cmp.Or(o.DiskGiB, 60)
	}
	return o
}

func hostMemoryMiB() int { return int(memory.TotalMemory() >> 20) }

// defaultMemoryMiB is half of the host's, to the nearest GiB, from 2 to 8.
func defaultMemoryMiB(host int) int { return min(max((host/2+512)>>10, 2), 8) << 10 }

// Validate returns the first option that cannot work, under its flag's name.
func (o Options) Validate() error {
	switch {
	case !slices.Contains(Providers(), o.Provider):
		return fmt.Errorf("--provider %q is not one of %s", o.Provider, strings.Join(Providers(), ", "))
	case o.CPUs < 1 || o.CPUs > 255:
		return errors.New("--cpus must be from 1 to 255")
	case o.MemoryMiB < 2<<10:
		return errors.New("--memory must be at least 2G")
	case o.usesQEMU() && o.DiskGiB < 15:
		return errors.New("--disk must be at least 15G")
	case !o.usesQEMU() && o.Box == "":
		return fmt.Errorf("--provider %s cannot boot Ubuntu's cloud image, and needs --box", o.Provider)
	case !o.usesQEMU() && (o.DiskGiB != 0 || o.Emulate):
		return fmt.Errorf("--provider %s takes neither --disk nor --emulate", o.Provider)
	case o.BoxChecksum != "" && !sha256Hex.MatchString(o.BoxChecksum):
		return errors.New("--box-checksum is not a SHA-256 in hexadecimal")
	case o.Box == "" || filepath.IsAbs(o.Box):
		return nil
	}
	if u, err := url.Parse(o.Box); err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return errors.New("--box is neither a file nor an http or https URL; a box registry's names are not supported")
	}
	return nil
}

// fixedChange names the flag of an option that differs from old, and cannot change.
func (o Options) fixedChange(old Options) string {
	switch {
	case o.Provider != old.Provider:
		return "--provider"
	case o.DiskGiB != old.DiskGiB:
		return "--disk"
	case o.Box != old.Box:
		return "--box"
	case o.BoxChecksum != old.BoxChecksum:
		return "--box-checksum"
	case o.Emulate != old.Emulate:
		return "--emulate"
	}
	return ""
}
