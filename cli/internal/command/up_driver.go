package command

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"github.com/spf13/pflag"

	"cage.dev/cage/cli/internal/instance"
)

// boundary says what stands between the sandboxes and this machine.
func boundary(driver string) string {
	if driver == instance.Local {
		return "The local driver has no VM boundary: sandboxes share this machine's kernel."
	}
	return "Sandboxes run in a VM, which has its own kernel and none of this machine's folders."
}

// choosesDriver reports whether the command line names a driver, or has a flag that only a VM takes.
func (upFlags) choosesDriver(flags *pflag.FlagSet) bool {
	return slices.ContainsFunc([]string{"driver", "provider", "cpus", "memory", "disk", "box", "box-checksum", "emulate"}, flags.Changed)
}

// prefersLocal offers the local driver where no VM could run, whatever was installed. Only a yes on a terminal takes it.
func (a *app) prefersLocal(ctx context.Context, h host) bool {
	if _, err := os.Stat("/dev/kvm"); err == nil || runtime.GOOS != "linux" || !isTerminal(a.In) {
		return false
	}
	a.say("This machine offers no hardware virtualization (KVM), so a VM would be very slow.")
	a.say("%s", boundary(instance.Local))
	return a.agreed(ctx, "Make instance "+h.Name+" with the local driver, which needs root?")
}

// upLocally replaces this process with the same command for the local driver, as root.
func (a *app) upLocally() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := slices.Concat([]string{self}, a.args, []string{"--instance", a.instanceName, "--driver", instance.Local})
	if os.Geteuid() != 0 {
		command = append([]string{"sudo", "--preserve-env=CAGE_HOME,XDG_STATE_HOME,http_proxy,https_proxy,no_proxy"}, command...)
	}
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, command, os.Environ())
}
