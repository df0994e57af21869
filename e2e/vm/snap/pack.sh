#!/usr/bin/env bash
# pack.sh DIR fills the folder that the lab's proxy serves: an apt repository with
# a stand-in for snapd, and the stand-in for the MicroK8s snap that it downloads.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
tools=$here/../../../bin/tools
cd "$1"

install -D "$here/snap.sh" package/usr/bin/snap
install -D -m 644 /dev/stdin package/usr/lib/systemd/system/snapd.service <<<$'[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target'
install -D /dev/stdin package/DEBIAN/postinst <<<$'#!/bin/sh\nsystemctl enable --now snapd'
control=$'Package: snapd\nVersion: 99\nArchitecture: all\nMaintainer: cage\nDescription: a stand-in'
echo "$control" >package/DEBIAN/control
dpkg-deb --root-owner-group --build package snapd.deb
printf '%s\nFilename: ./snapd.deb\nSize: %s\nSHA256: %s\n' "$control" "$(stat -c %s snapd.deb)" "$(sha256sum <snapd.deb | cut -c -64)" >Packages

bin=snap/snap/microk8s/current/bin
install -D "$here/microk8s.sh" snap/snap/bin/microk8s
install -D -t $bin "$tools"/{etcd,kube-apiserver,kube-controller-manager,kube-scheduler,kubelet,kubectl,containerd,containerd-shim-runc-v2,ctr,runc} \
	"$tools"/cni/{bridge,host-local,loopback}
"$here/../../../hack/warm-cache.sh" snap
tar -c -C snap -f microk8s.tar snap root/.cache
rm -r package snap
