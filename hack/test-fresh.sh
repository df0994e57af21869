#!/usr/bin/env bash
# hack/test-fresh.sh SUITE runs the README's two commands on the last commit, as a user with
# sudo, in a Debian that has only git and make. It then installs the package there. From this
# machine it takes only the ways to the package registries, and Go's caches. It needs root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

root=$(mktemp -d -p /var/tmp cage-fresh.XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
hack/debian-root.sh "$1" ca-certificates,git,make,mount,passwd,sudo "$root"
rm -rf "$root"/var/lib/apt/lists/*
cp -L /etc/hosts "$root/etc/"
cp -RL /usr/local/share/ca-certificates "$root/usr/local/share/"
apt-config dump --no-empty Acquire::http::Proxy Acquire::https::Proxy >"$root/etc/apt/apt.conf.d/90proxy"
chroot "$root" sh -ec 'update-ca-certificates; useradd --create-home --shell /bin/bash tester' >/dev/null
echo 'tester ALL=(ALL) NOPASSWD:ALL' >"$root/etc/sudoers.d/tester"

home=$root/home/tester
git -c safe.directory='*' clone --quiet --no-local . "$home/cage"
mkdir -p "$home/.cache" "$home/go/pkg"
[[ ! -d $(go env GOCACHE) ]] || cp -a "$(go env GOCACHE)" "$home/.cache/go-build"
[[ ! -d $(go env GOMODCACHE) ]] || cp -a "$(go env GOMODCACHE)" "$home/go/pkg/mod"
echo "registry=$(npm config get registry)" >"$home/.npmrc"
settings=("GOPROXY=$(go env GOPROXY)" "GOSUMDB=$(go env GOSUMDB)" "https_proxy=${https_proxy:-}" "no_proxy=${no_proxy:-}")
if type -P micromamba >/dev/null; then # It stands for the download, and must have the pinned checksum.
	install -D "$(type -P micromamba)" "$root/srv/micromamba-linux-$(uname -m | sed s/x86_//)"
	settings+=(CAGE_MICROMAMBA_URL=file:///srv)
fi
chroot "$root" chown -R tester: /home/tester

# shellcheck disable=SC2016 # The tester's shell expands it.
readonly commands='cd ~/cage
make demo
make demo-down
make --keep-going test
make dist PLATFORMS="linux/$(dpkg --print-architecture)"
sudo apt-get install --yes ./dist/*.deb
cd / && rm -rf ~/cage
cage --version
sudo apt-get purge --yes cage
test ! -e /usr/lib/cage'

# shellcheck disable=SC2016 # The inner shell expands these.
unshare --mount --pid --fork --kill-child bash -ec '
	mount --bind "$0" "$0" && cd "$0"
	mount -t proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev && mount -t tmpfs tmpfs run
	pivot_root . mnt && cd / && umount --lazy mnt
	"$@"
	exit' "$root" env -i PATH=/usr/bin:/bin /usr/sbin/runuser -u tester -- env "${settings[@]}" bash -exc "$commands"
