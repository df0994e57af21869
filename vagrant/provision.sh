#!/usr/bin/env bash
# Runs as root in cage's VM, one step at a time. Every step is safe to repeat
# and to interrupt. Only a step's result goes to stdout.
#
#   provision.sh secure            close the guest to all but cage, and store the proxy and CAs on stdin
#   provision.sh microk8s          install and start MicroK8s
#   provision.sh addons [DNS]      enable its add-ons, with that resolver upstream, and cage's volumes
#   provision.sh programs          print the digest of the programs that it has
#   provision.sh receive DIGEST    replace them with the archive on stdin
#   provision.sh images ENGINE     build and import the images, with the engine's if "true", and print their names
#   provision.sh change-images     build, load or remove an image, as the request on stdin says
#   provision.sh ranges            print the address ranges of pods and Services
#   provision.sh kubeconfig        print an administrator's kubeconfig
#   provision.sh inspect           fail unless the guest is as the steps left it
#   provision.sh stored-images     list the node's images
set -euo pipefail

readonly channel=1.36/stable node_name=cage
# The tests give a folder in place of /.
readonly root=${CAGE_GUEST_ROOT:-}
readonly programs=$root/opt/cage snap_data=$root/var/snap/microk8s
readonly args=$snap_data/current/args uplink_env=$root/etc/cage/containerd-env extra_cas=$root/etc/cage/extra-cas/extra.pem
export PATH=$PATH:$root/snap/bin DEBIAN_FRONTEND=noninteractive LC_ALL=C

die() { printf 'error: %s\n' "$*" >&2 && exit 1; }
have() { type -P "$1" >/dev/null; }
kubectl() { microk8s kubectl "$@"; }

# outward COMMAND... runs a command that reaches the internet, through the instance's proxy.
outward() (
	set -a
	# shellcheck disable=SC1090 # store_uplink writes it.
	[[ ! -e $uplink_env ]] || . "$uplink_env"
	set +a
	# apt and curl read only these.
	# shellcheck disable=SC2153 # That file sets it.
	[[ -z ${HTTPS_PROXY:-} ]] || export http_proxy=$HTTPS_PROXY https_proxy=$HTTPS_PROXY no_proxy=${NO_PROXY//\*/}
	"$@"
)

# retry SECONDS COMMAND... passes as soon as the command does.
retry() {
	local deadline=$((SECONDS + $1))
	until "${@:2}"; do
		((SECONDS < deadline)) || return 1
		sleep 2
	done
}

# apt waits for no lock in an update. Any other failure shows in the install.
apt_update() {
	local output
	output=$(outward apt-get update 2>&1) || true
	echo "$output"
	[[ $output != *'Could not get lock'* ]]
}

apt_install() {
	retry 600 apt_update || die "another apt-get has held its lock for 10 minutes"
	outward apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends --no-remove "$@" || die "cannot install $*; behind a proxy, give cage up --proxy"
}

# put PATH replaces a file with stdin, all at once.
put() {
	mkdir -p "${1%/*}"
	cat >"$1.new"
	mv "$1.new" "$1"
}

# once FUNCTION FILE... calls a function, unless it has passed since the files last changed.
once() {
	local record=$root/etc/cage/$1.sha256 sum
	sum=$(cat "${@:2}" | sha256sum)
	[[ $(cat "$record" 2>/dev/null) != "$sum" ]] || return 0
	rm -f "$record"
	"$1"
	put "$record" <<<"$sum"
}

# The guest

check_mounts() {
	local shared
	shared=$(findmnt --noheadings --list --output TARGET --types 9p,virtiofs,vboxsf,prl_fs,fuse.prl_fsd,fuse.vmhgfs-fuse,nfs,nfs4,cifs) || true
	[[ -z $shared ]] || die "a folder from outside is mounted in the VM at ${shared//$'\n'/, }"
}

check_sshd() {
	local settings want
	settings=$(sshd -T)
	for want in 'passwordauthentication no' 'kbdinteractiveauthentication no' 'permitrootlogin no' 'allowagentforwarding no'; do
		grep -qxF "$want" <<<"$settings" || die "sshd does not have \"$want\": its configuration overrides sshd_config.d/00-cage.conf"
	done
}

close_sshd() {
	passwd --lock "$SUDO_USER"
	# The first value wins. AllowUsers shuts out any other account that has Vagrant's published key.
	put "$root/etc/ssh/sshd_config.d/00-cage.conf" <<-END
		PasswordAuthentication no
		KbdInteractiveAuthentication no
		PermitRootLogin no
		AllowAgentForwarding no
		X11Forwarding no
		AllowUsers $SUDO_USER
	END
	check_sshd
	systemctl try-reload-or-restart ssh
}

# The default gateway is the host, or leads to the host's loopback.
raise_firewall() {
	local route gateway uplink
	route=$(ip -4 route show default)
	[[ $route =~ via\ ([0-9.]+)\ dev\ ([[:alnum:]_.-]+) ]] || die "the VM has no default route"
	gateway=${BASH_REMATCH[1]} uplink=${BASH_REMATCH[2]}
	have nft || apt_install nftables
	put "$root/etc/cage/firewall.nft" <<-END
		table inet cage
		delete table inet cage
		table inet cage {
			chain input {
				type filter hook input priority filter - 10
				iifname "lo" accept
				ct state established,related accept
				iifname != "$uplink" tcp dport { 22, 25000 } drop comment "ssh, and the cluster agent of MicroK8s"
				iifname != "$uplink" accept
				tcp dport { 22, 16443 } accept
				udp dport 68 accept
				meta l4proto { 1, 58 } accept comment "ICMP"
				drop
			}
			chain forward {
				type filter hook forward priority filter - 10
				ct state established,related accept
				iifname "$uplink" drop
				ip daddr $gateway meta l4proto { tcp, udp } th dport 53 accept
				ip daddr $gateway reject
			}
		}
	END
	put "$root/etc/systemd/system/cage-firewall.service" <<-END
		[Unit]
		Description=cage's firewall
		After=nftables.service
		Before=network-pre.target
		Wants=network-pre.target
		DefaultDependencies=no

		[Service]
		Type=oneshot
		RemainAfterExit=yes
		ExecStart=$(type -P nft) -f /etc/cage/firewall.nft

		[Install]
		WantedBy=multi-user.target
	END
	nft -f "$root/etc/cage/firewall.nft" || die "cannot load the firewall"
	systemctl enable cage-firewall.service
}

# store_uplink reads variables, one a line, and the CAs that follow an empty line.
store_uplink() (
	local line
	umask 077
	# MicroK8s reads the file as a script.
	while IFS= read -r line && [[ -n $line ]]; do printf '%s=%q\n' "${line%%=*}" "${line#*=}"; done | put "$uplink_env"
	put "$extra_cas"
)

trust_cas() {
	put "$root/usr/local/share/ca-certificates/cage.crt" <"$extra_cas"
	[[ -s $extra_cas ]] || rm "$root/usr/local/share/ca-certificates/cage.crt"
	update-ca-certificates --fresh
}

step_secure() {
	store_uplink <<<"$(cat)"
	# A failure of cloud-init's lasts until the next boot, and the steps check all that they need.
	if have cloud-init; then cloud-init status --wait || echo "warning: see /var/log/cloud-init.log"; fi
	check_mounts
	close_sshd
	once trust_cas "$extra_cas"
	raise_firewall
	# The node's name, its certificate and its volumes all depend on the host name.
	[[ $(hostname) == "$node_name" ]] || hostnamectl set-hostname $node_name
	grep -qsx "127.0.1.1 $node_name" "$root/etc/hosts" || echo "127.0.1.1 $node_name" >>"$root/etc/hosts"
}

# MicroK8s

# By default the API server and the kubelet both let any token do anything.
check_arguments() {
	local service flag
	while read -r service flag; do
		grep -qxE -- "${flag%%=*}[= ]\"?${flag#*=}\"?" "$args/$service" || die "MicroK8s runs $service without $flag"
	done <<-END
		kube-apiserver --authorization-mode=RBAC,Node
		kubelet --authorization-mode=Webhook
		kubelet --pod-max-pids=4096
	END
}

install_microk8s() {
	# The snap applies this before any service starts. It replaces the bundled file, whose DNS flags it repeats.
	# The default range for pods, 10.1.0.0/16, would hide many a company's hosts.
	put "$snap_data/common/.microk8s.yaml" <<-END
		version: 0.1.0
		extraKubeAPIServerArgs:
		  --authorization-mode: RBAC,Node
		  --kubelet-preferred-address-types: Hostname,InternalIP
		extraKubeletArgs:
		  --cluster-domain: cluster.local
		  --cluster-dns: 10.152.183.10
		  --authorization-mode: Webhook
		  --pod-max-pids: "4096"
		  --config: /etc/cage/kubelet.yaml
		extraCNIEnv:
		  IPv4_CLUSTER_CIDR: 10.213.0.0/22
		extraKubeControllerManagerArgs:
		  --bind-address: 127.0.0.1
		extraKubeSchedulerArgs:
		  --bind-address: 127.0.0.1
	END
	snap install microk8s --classic --channel=$channel || die "cannot install MicroK8s; behind a proxy, give cage up --proxy"
}

# "snap set system proxy" would give the proxy to all of Kubernetes too.
restart_snapd() {
	(umask 077 && outward printenv | sed -n '/^\(https\?\|no\)_proxy=/p' | put "$root/etc/cage/snapd-env")
	put "$root/etc/systemd/system/snapd.service.d/cage.conf" <<<$'[Service]\nEnvironmentFile=/etc/cage/snapd-env'
	systemctl daemon-reload
	systemctl try-restart snapd
}

# Containers go on running while these two restart.
restart_containerd() { snap restart microk8s.daemon-containerd; }
restart_kubelet() { snap restart microk8s.daemon-kubelite; }

# add_line FILE LINE
add_line() { grep -qsxF -- "$2" "$1" || printf '\n%s\n' "$2" >>"$1"; }

# configure_node also brings the VMs of earlier releases up to date: the launch file is read only once.
configure_node() {
	local runc='[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]'
	"$programs/cage-guest" runtime | put "$root/etc/cage/runc.next"
	chmod 755 "$root/etc/cage/runc.next"
	mv "$root/etc/cage/runc.next" "$root/etc/cage/runc"
	grep -qF "$runc" "$args/containerd-template.toml" || printf '\n%s\nBinaryName = "/etc/cage/runc"\n' "$runc" >>"$args/containerd-template.toml"
	add_line "$args/containerd-env" ". $uplink_env"
	once restart_containerd "$uplink_env" "$extra_cas" "$args/containerd-template.toml"
	add_line "$args/kubelet" --config=/etc/cage/kubelet.yaml
	once restart_kubelet "$root/etc/cage/kubelet.yaml"
}

step_microk8s() {
	# By default, one process that runs out of memory would end its whole container.
	put "$root/etc/cage/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		singleProcessOOMKill: true
		containerLogMonitorInterval: 3s
	END
	have snap || apt_install snapd
	once restart_snapd "$uplink_env" "$extra_cas"
	snap wait system seed.loaded
	snap watch --last='install?' || true # snapd carries on with an install whose client was interrupted.
	snap list microk8s &>/dev/null || install_microk8s
	snap refresh --hold microk8s
	# Without this, a new address makes MicroK8s kill every container.
	put "$snap_data/current/var/lock/no-cert-reissue" </dev/null
	check_arguments
	configure_node
	# "status" succeeds on a stopped MicroK8s, so it proves nothing alone.
	[[ ! -e $snap_data/current/var/lock/stopped.lock ]] || microk8s start
	# The certificate lasts a year, and nothing else renews it.
	openssl x509 -noout -checkend $((30 * 86400)) -in "$snap_data/current/certs/server.crt" || microk8s refresh-certs --cert server.crt
	microk8s status --wait-ready --timeout 600 || die "MicroK8s is not ready after 10 minutes"
	retry 300 kubectl get --raw /readyz || die "the API server is not ready after 5 minutes"
}

set_resolver() {
	local before after
	before=$(kubectl -n kube-system get configmap coredns -o 'jsonpath={.data.Corefile}')
	[[ $before == *'forward . '* ]] || die "CoreDNS's configuration has no forward line"
	after=$(sed -E "s|(forward \.)( +[^ {]+)+|\1 $1|" <<<"$before")
	[[ $after != "$before" ]] || return 0
	kubectl -n kube-system create configmap coredns --from-literal=Corefile="$after" --dry-run=client -o yaml | kubectl apply -f -
	kubectl -n kube-system rollout restart deploy/coredns
}

# cage's provisioner takes over the folder and the volumes of MicroK8s's, which enforces no size.
start_volumes() {
	local dir=/var/snap/microk8s/common/default-storage
	# Disabling that add-on would delete its volumes.
	kubectl -n kube-system delete --ignore-not-found deploy/hostpath-provisioner
	# This one runs only at boot, when no pod is using a volume.
	put "$root/etc/systemd/system/cage-open-volumes.service" <<-END
		[Unit]
		Description=Mount cage's volumes
		Before=snap.microk8s.daemon-kubelite.service cage-volumes.service

		[Service]
		Type=oneshot
		RemainAfterExit=yes
		ExecStart=/opt/cage/cage-guest open $dir

		[Install]
		WantedBy=multi-user.target
	END
	put "$root/etc/systemd/system/cage-volumes.service" <<-END
		[Unit]
		Description=Provide and limit cage's volumes
		StartLimitIntervalSec=0

		[Service]
		ExecStart=/opt/cage/cage-guest volumes $dir /var/snap/microk8s/current/credentials/client.config
		Restart=always
		RestartSec=1

		[Install]
		WantedBy=multi-user.target
	END
	mkdir -p "$root$dir"
	systemctl daemon-reload
	systemctl enable cage-open-volumes.service cage-volumes.service
	systemctl restart cage-volumes.service
}

step_addons() {
	local addon workload
	for addon in rbac dns; do microk8s enable $addon; done
	set_resolver "${1:-/etc/resolv.conf}"
	once start_volumes "$programs/digest" "${BASH_SOURCE[0]}"
	# "enable" succeeds even for an add-on that it does not know.
	for workload in ds/calico-node deploy/coredns; do
		kubectl -n kube-system rollout status --timeout=600s $workload ||
			die "$workload does not start: $(kubectl -n kube-system get events --field-selector type=Warning --sort-by .lastTimestamp -o 'jsonpath={.items[-1:].message}')"
	done
}

# cage's programs and images

step_programs() { [[ ! -f $programs/digest ]] || cat "$programs/digest" >&3; }

# containerd needs cage-guest whenever a container starts, so each program is replaced in one step.
step_receive() {
	local new=$programs.new
	rm -rf "$new" "$programs/digest"
	mkdir -p "$new" "$programs"
	cat >"$new/.tar"
	[[ $(sha256sum <"$new/.tar") == "$1 "* ]] || die "cage's programs did not arrive whole"
	tar --extract --no-same-owner --directory "$new" --file "$new/.tar"
	mv "$new"/* "$programs/"
	rm -r "$new"
	echo "$1" | put "$programs/digest"
}

step_images() {
	# Ubuntu gives no capability in a user namespace to a process that lacks an AppArmor profile, as the engine does.
	local restriction=kernel/apparmor_restrict_unprivileged_userns
	if [[ -e $root/proc/sys/$restriction ]]; then
		echo "$restriction = $([[ $1 == true ]] && echo 0 || echo 1)" >"$root/etc/sysctl.d/99-cage.conf"
		sysctl --quiet --load "$root/etc/sysctl.d/99-cage.conf"
	fi
	outward "$programs/cage-setup" images
	outward "$programs/cage-guest" images "$1" >&3
}

step_change-images() { outward "$programs/cage-guest" change; }

step_ranges() { sed -n 's/^IPv4_\(CLUSTER\|SERVICE\)_CIDR="\?\([0-9./]*\).*/\2/p' "$args/cni-env" >&3; }

step_kubeconfig() { microk8s config --use-loopback >&3; }

# containerd lists an image before it has unpacked it, and cage labels its own after that.
step_stored-images() { microk8s ctr images list | awk '$1 != "REF" && ($1 !~ /^cage\.local\// || /cage\.dev\/imported=true/) { print $1 }' >&3; }

step_inspect() {
	local free
	check_mounts
	check_sshd
	nft list table inet cage >/dev/null || die "the VM's firewall is not loaded"
	have microk8s || die "MicroK8s is not installed"
	check_arguments
	systemctl is-active cage-volumes.service || die "cage's volume service is not running"
	free=$(df --output=avail --block-size=1M "$snap_data" | tail -n 1)
	((free >= 2048)) || die "the VM's disk has only $((free)) MiB free"
	echo "$((free / 1024)) GiB of disk free" >&3
}

[[ $(type -t "step_${1:-}") == function ]] || die "unknown step $(printf %q "${1:-}")"
exec 3>&1 >&2
case $1 in
inspect | stored-images) "step_$1" ;;
*)
	# A step outlives the connection of a cage that was interrupted. Its daemons must not keep the lock.
	exec 9>"$root/run/cage-provision.lock"
	flock 9
	"step_$1" "${@:2}" 9>&-
	;;
esac
