#!/bin/bash
# Plays the program that it is called as: Vagrant and its helpers on the host,
# and the system's tools, snap and MicroK8s in the guest. The guest is a folder.
set -eu
name=${0##*/} state=$STANDIN guest=$STANDIN/guest
snap_data=$guest/var/snap/microk8s
[[ $name == ssh || $name == sudo ]] || echo "$name $*" >>"$state/calls"

emit() { echo "1766660000,default,$1,$2"; }
fail() {
	if [[ $name == vagrant ]]; then emit error-exit "Vagrant::Errors::VagrantError,$1"; else echo "$1" >&2; fi
	exit 1
}
# due KIND passes once, if the test asked for that kind of trouble in this call.
due() { [[ -f $state/$1 && "$name $args" == "$(<"$state/$1")"* ]] && rm "$state/$1"; }
is() { [[ $(<"$state/status") == "$1" ]]; }
setting() { sed -n "s/^  \"$1\": \"*\([^\",]*\).*/\1/p" "$VAGRANT_CWD/vm.json"; }

args=$*
if due fail; then fail 'it broke%!(VAGRANT_COMMA)\nas the test asked'; fi
if due ignore; then exit 0; fi

play_vagrant() {
	[[ $args == *--machine-readable* && -d $VAGRANT_CWD ]] || fail "bad call"
	[[ $1 == plugin || -f $VAGRANT_CWD/Vagrantfile ]] || fail "A Vagrant environment is required"
	echo "A plugin's warning, which is no event"
	case $args in
	'plugin list'*) while read -r plugin; do emit plugin-name "$plugin" && echo "1766660000,$plugin,plugin-version,$(<"$state/plugin-version")%!(VAGRANT_COMMA) global"; done <"$state/plugins" ;;
	'box list'*) for box in "$state"/boxes/*; do [[ ! -e $box ]] || emit box-name "${box##*/}"; done ;;
	'box add --force --name'*) cp "$6" "$state/boxes/$5" ;;
	'box remove --force'*) rm "$state/boxes/$4" ;;
	status*) emit provider-name "$(setting provider)" && emit state "$(<"$state/status")" ;;
	up*)
		[[ -e $state/boxes/$(setting id)-box ]] || fail "The box could not be found"
		[[ $3 != libvirt ]] || touch "$state/volumes/$(setting id)-box_vagrant_box_image_0_1_disk.img"
		echo running >"$state/status"
		if due hang; then exec sleep 600; fi
		;;
	halt*) is not_created || echo shutoff >"$state/status" ;;
	'destroy --force'*) echo not_created >"$state/status" ;;
	ssh-config*)
		is running || fail "The machine is not yet ready for SSH"
		emit ssh-config "Host default\\n  HostName $(<"$state/address")\\n  User vagrant\\n  ForwardAgent yes\\n"
		;;
	*) fail "unexpected call" ;;
	esac
}

play_virsh() {
	shift 3
	case $1 in
	version | domcapabilities) ;;
	pool-list) echo default ;;
	vol-list) for volume in "$state"/volumes/*; do echo " ${volume##*/}   $volume"; done ;;
	vol-delete) rm "$state/volumes/$4" ;;
	*) fail "unexpected call" ;;
	esac
}

play_snap() {
	case $1 in
	wait | watch | restart) ;;
	list | refresh) [[ -e $guest/snap/bin/microk8s ]] || fail "error: no matching snaps installed" ;;
	install)
		mkdir -p "$snap_data"/current/{args,certs} "$guest/snap/bin"
		echo --authorization-mode=AlwaysAllow >"$snap_data/current/args/kube-apiserver"
		touch "$snap_data"/current/args/{kubelet,containerd-template.toml}
		printf 'IPv4_CLUSTER_CIDR="10.213.0.0/22"\nIPv4_SERVICE_CIDR=10.152.183.0/24\n' >"$snap_data/current/args/cni-env"
		if [[ -f $snap_data/common/.microk8s.yaml && ! -e $state/ignore-launch-file ]]; then
			launch_flags extraKubeAPIServerArgs >"$snap_data/current/args/kube-apiserver"
			launch_flags extraKubeletArgs >"$snap_data/current/args/kubelet"
		fi
		ln -s "$state/standin.sh" "$guest/snap/bin/microk8s"
		;;
	*) fail "unexpected call" ;;
	esac
}

launch_flags() { sed -n "/^$1:/,/^[a-z]/s/^  \(--[a-z-]*\): \"*\([^\"]*\)\"*/\1=\2/p" "$snap_data/common/.microk8s.yaml"; }

# With $STANDIN_KUBECTL and $STANDIN_CTR set, a real cluster stands behind MicroK8s.
play_microk8s() {
	local stopped=$snap_data/current/var/lock/stopped.lock
	[[ ! -e $stopped || $1 != kubectl ]] || fail "microk8s is not running, try microk8s start"
	case $args in
	'status --wait-ready --timeout '*) ;; # It succeeds even when stopped.
	start) rm "$stopped" ;;
	'refresh-certs --cert server.crt') rm "$state/expiring" ;;
	'enable '*) touch "$state/addons/$2" ;; # It succeeds for any name.
	'config --use-loopback') cat "$state/kubeconfig" ;;
	'ctr '*)
		if [[ -n ${STANDIN_CTR:-} ]]; then "$STANDIN_CTR" "${@:2}"; else cat "$state/images"; fi
		;;
	'kubectl get --raw /api'*) "$STANDIN_KUBECTL" --kubeconfig "$state/kubeconfig" "${@:2}" ;;
	'kubectl get --raw /readyz' | *'rollout restart deploy/coredns' | *'rollout status'*calico-node) ;;
	*'rollout status'*coredns) [[ -e $state/addons/dns ]] || fail 'deployments.apps "coredns" not found' ;;
	*'delete --ignore-not-found deploy/hostpath-provisioner') ;;
	*'get events'*) echo 'Failed to pull image' ;;
	*'get configmap coredns'*) cat "$state/Corefile" ;;
	*'create configmap coredns'*) echo "${7#--from-literal=Corefile=}" ;;
	'kubectl apply -f -') cat >"$state/Corefile" ;;
	*) fail "unexpected call" ;;
	esac
}

case $name in
vagrant | virsh | snap | microk8s) "play_$name" "$@" ;;
apt-get) echo "$args via ${http_proxy:-}" >>"$state/apt" ;;
qemu-img) echo seed >"${!#}" ;;
ssh)
	is running || { echo "ssh: connect to host: No route to host" >&2 && exit 255; }
	cd "$guest/home"
	CAGE_GUEST_ROOT=$guest exec bash -c "${!#}"
	;;
sudo) SUDO_USER=vagrant exec "${@:3}" ;;
sshd) # The first value wins.
	cat "$guest"/etc/ssh/sshd_config.d/*.conf | while read -r key value; do
		[[ ${seen:=} == *" $key "* ]] || echo "${key,,} $value"
		seen+=" $key "
	done
	;;
cloud-init) exit 2 ;; # Done, with warnings.
findmnt) cat "$state/mounts" ;;
ip) echo "default via 192.168.121.1 dev ens5 proto dhcp" ;;
hostname) cat "$guest/etc/hostname" ;;
hostnamectl) echo "$2" >"$guest/etc/hostname" ;;
openssl) [[ ! -e $state/expiring ]] ;;
df) printf 'Avail\n%s\n' "$(<"$state/free-mib")" ;;
esac
