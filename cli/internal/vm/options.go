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
	"strconv"
	"strings"
)

// The providers whose ports cage knows how to keep off the host's network.
const (
	Libvirt    = "libvirt"
	QEMU       = "qemu"
	VirtualBox = "virtualbox"
	Parallels  = "parallels"
	VMware     = "vmware_desktop"
)

// Providers lists them.
func Providers() []string { return []string{Libvirt, QEMU, VirtualBox, Parallels, VMware} }

var (
	sha256Hex   = regexp.MustCompile(`^[0-9a-f]{64}$`)
	sizePattern = regexp.MustCompile(`^(?i)([0-9]{1,7}) ?([MGT])i?B?$`)
)

// Options describe a VM. CPUs and memory apply at each boot; the rest cannot change once it is made.
type Options struct {
	Provider  string `json:"provider"`
	CPUs      int    `json:"cpus"`
	MemoryMiB int    `json:"memoryMiB"`
	DiskGiB   int    `json:"diskGiB,omitempty"`
	// Box is the URL or absolute path of a cloud image or a Vagrant box. Empty means Ubuntu's cloud image.
	Box string `json:"box,omitempty"`
	// BoxChecksum is its SHA-256. Empty means the one in the SHA256SUMS beside it.
	BoxChecksum string `json:"boxChecksum,omitempty"`
	// Emulate does without hardware virtualization.
	Emulate bool `json:"emulate,omitempty"`
}

// usesQEMU is true of the providers that can boot a cloud image, resize its disk and emulate.
func (o Options) usesQEMU() bool { return o.Provider == Libvirt || o.Provider == QEMU }

// WithDefaults fills in what is not set.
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

// ParseMiB reads a size such as 8G, 8Gi or 8192MB. The units are powers of two.
func ParseMiB(text string) (int, error) {
	if match := sizePattern.FindStringSubmatch(text); match != nil {
		if number, _ := strconv.Atoi(match[1]); number > 0 { // Seven digits always fit.
			return number << (10 * strings.Index("MGT", strings.ToUpper(match[2]))), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size such as 8G or 8192M", text)
}
