#!/usr/bin/env bash
# Builds the Debian 13 cloud image that `make test-vm` boots in place of Ubuntu's,
# from this machine's Debian mirror, and prints its path. It needs root.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

readonly packages=apparmor,ca-certificates,cloud-guest-utils,cloud-init,curl,dbus,dhcpcd-base,e2fsprogs,fdisk,git,ifupdown,iproute2,linux-image-cloud-amd64,mmdebstrap,nftables,openssh-server,sudo,systemd-sysv,udev
readonly boot_mib=96 root_mib=1400

hack=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
recipe=$(sha256sum <"${BASH_SOURCE[0]}")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/cage/test-vm
image=$cache/${recipe:0:16}.img
[[ ! -f $image ]] || exec echo "$image"
[[ $(uname -m) == x86_64 ]] || { echo "vm-image: error: only amd64 is supported" >&2 && exit 1; }

echo "vm-image: building the test image (first time only)" >&2
rm -rf "$cache"
mkdir -p "$cache"
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
cd "$work"

"$hack/debian-root.sh" trixie $packages root >&2

rm -f root/etc/ssh/ssh_host_* root/etc/apt/sources.list root/etc/apt/sources.list.d/*
echo 'deb [trusted=yes] http://packages.invalid/ ./' >root/etc/apt/sources.list # The lab's proxy serves it.
rm -f root/etc/apt/apt.conf.d/99mmdebstrap
: >root/etc/machine-id
: >root/etc/resolv.conf
echo 'LABEL=root / ext4 defaults 0 0' >root/etc/fstab
echo 'source /etc/network/interfaces.d/*' >root/etc/network/interfaces
echo 'datasource_list: [NoCloud]' >root/etc/cloud/cloud.cfg.d/90-datasource.cfg
# By default cloud-init asks for DHCPv6 too. ifupdown fails on that and ends the DHCP client, so the address would last one hour.
echo 'network: {version: 2, ethernets: {eth0: {dhcp4: true}}}' >root/etc/cloud/cloud.cfg.d/91-network.cfg
# As careless as some public boxes, so that the test sees cage close both.
printf 'PasswordAuthentication yes\nAllowAgentForwarding yes\n' >root/etc/ssh/sshd_config.d/10-careless.conf

cat >syslinux.cfg <<'END'
DEFAULT linux
LABEL linux
KERNEL vmlinuz
APPEND initrd=initrd root=LABEL=root rw console=ttyS0 net.ifnames=0 mitigations=off systemd.mask=e2scrub_reap.service systemd.default_timeout_start_sec=600
END
mkfs.vfat -C boot.fs $((boot_mib * 1024)) >/dev/null
mcopy -i boot.fs root/boot/vmlinuz-* ::vmlinuz
mcopy -i boot.fs root/boot/initrd.img-* ::initrd
mcopy -i boot.fs syslinux.cfg ::
syslinux --install boot.fs
mke2fs -q -t ext4 -L root -d root root.fs ${root_mib}M >/dev/null

truncate --size=$((1 + boot_mib + root_mib))M disk.raw
printf '1MiB,%dMiB,e,*\n,,L\n' $boot_mib | sfdisk --quiet disk.raw
dd status=none conv=notrunc if=/usr/lib/syslinux/mbr/mbr.bin of=disk.raw
dd status=none conv=notrunc,sparse bs=1M seek=1 if=boot.fs of=disk.raw
dd status=none conv=notrunc,sparse bs=1M seek=$((1 + boot_mib)) if=root.fs of=disk.raw
qemu-img convert -f raw -O qcow2 disk.raw "$image.partial"
mv "$image.partial" "$image"
echo "$image"
