//go:build linux

package bench

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"cage.dev/cage/e2e/world/sites"
)

const rootless = "rootless Podman"

// engineWork builds an image and starts a container with the client in its arguments, and prints the microseconds of each.
const engineWork = `mkdir -p app; printf 'FROM debian\nRUN useradd app\nCOPY Dockerfile /\nRUN tar -czf /etc.tgz /etc\n' >app/Dockerfile
"$@" run --rm debian true
took() { start=${EPOCHREALTIME/./}; "$@" >&2; echo $((${EPOCHREALTIME/./} - start)); }
took "$@" build --no-cache -t app app
took "$@" run --rm app true`

// asNobody runs its arguments as a user with subordinate IDs and a TUN device, in namespaces that Isolate has made.
const asNobody = `mount -t proc proc /proc; mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /dev/net; mount -t tmpfs tmpfs /dev/shm; mount --make-rshared /
mknod -m 666 /dev/net/tun c 10 200; ip link set lo up; mount -t cgroup2 none /sys/fs/cgroup # crun takes no mix of versions.
echo nobody:100000:65536 >/run/ids; mount --bind /run/ids /etc/subuid; mount --bind /run/ids /etc/subgid
install -d -o nobody /run/nobody; chown nobody .
setpriv --reuid nobody --regid nogroup --clear-groups env -i PATH=/usr/sbin:/usr/bin "HOME=$PWD" XDG_RUNTIME_DIR=/run/nobody "$@"`

// Engine measures a build and a container's start in a sandbox, beside this machine's Podman. It permits the engine on the instance.
func (p *Pods) Engine(ctx context.Context) error {
	s := sandbox{"acme/app", "engine"}
	system, err := p.rig.Debian(ctx, "essential", "passwd")
	if err != nil {
		return err
	}
	if err := errors.Join(p.rig.World.AddImage(sites.Image{Name: "debian", System: system}), p.rig.Cage(ctx, "up", "--engine").Err()); err != nil {
		return err
	}
	if _, err := p.cage(ctx, s, "create", "--engine"); err != nil {
		return err
	}
	unused, err := p.footprint(ctx, s)
	if err != nil {
		return err
	}
	p.report(shown("engine: memory while it is unused (MiB)", unused.programs["cage-engine"]).below(30))

	home, err := os.MkdirTemp("/var/tmp", "cage-podman-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	onHost := func(stdin string, args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, "bash", append([]string{"-ec", asNobody, "-"}, args...)...)
		cmd.Dir = home
		Isolate(cmd)
		return output(cmd, stdin)
	}
	podman := []string{"podman", "--storage-driver=overlay", "--events-backend=none", "--cgroup-manager=cgroupfs"}
	archive, err := os.ReadFile(system)
	if err == nil {
		_, err = onHost(string(archive), append(podman, "import", "-", "debian")...)
	}
	if err != nil {
		return err
	}
	builds, starts := make(rounds, 9), make(rounds, 9)
	for n := range builds {
		builds[n], starts[n] = round{}, round{}
		for i := range 2 {
			name, out := []string{cage, rootless}[(n+i)%2], ""
			if name == cage {
				out, err = p.cage(ctx, s, "exec", "--", "bash", "-ec", engineWork, "-", "docker")
			} else {
				out, err = onHost("", append([]string{"bash", "-ec", engineWork, "-"}, podman...)...)
			}
			first, second, _ := strings.Cut(out, "\n")
			build, buildErr := strconv.ParseFloat(first, 64)
			start, startErr := strconv.ParseFloat(second, 64)
			if err := errors.Join(err, buildErr, startErr); err != nil {
				return err
			}
			builds[n][name], starts[n][name] = build/1e3, start/1e3
		}
	}
	for row, all := range map[string]rounds{"engine, build": builds, "engine, start": starts} {
		p.report(all.of(row, rootless, "ms"))
		p.report(all.of(row, cage, "ms"))
		p.report(all.ratio(row, cage, rootless).atMost(1.5))
	}
	return errors.Join(p.refusesKey(ctx, s), p.remove(ctx, s))
}
