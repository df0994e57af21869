#!/bin/bash
# Plays MicroK8s with upstream Kubernetes and containerd. It has MicroK8s's paths, services, launch
# file and argument files. A bridge stands for Calico, and two address rules for kube-proxy and CoreDNS.
set -euo pipefail
export PATH=/snap/microk8s/current/bin:$PATH
readonly data=/var/snap/microk8s/current common=/var/snap/microk8s/common
readonly certs=$data/certs socket=$common/run/containerd.sock
export KUBECONFIG=$data/credentials/client.config

# launch SECTION prints that part of the launch file as NAME=VALUE lines.
launch() { sed -n "/^$1:/,/^[a-z]/s/^  \([^:]*\): \"*\([^\"]*\)\"*/\1=\2/p" $common/.microk8s.yaml; }

# issue NAME SUBJECT [OPTION...]
issue() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -keyout "$certs/$1.key" -out "$certs/$1.crt" -subj "${@:2}"
}

make_credentials() {
	local signed=(-CA "$certs/ca.crt" -CAkey "$certs/ca.key" -addext basicConstraints=CA:FALSE)
	issue ca /CN=ca
	issue server /CN=server "${signed[@]}" -addext subjectAltName=DNS:kubernetes,DNS:cage,IP:127.0.0.1,IP:10.152.183.1
	issue admin /O=system:masters/CN=admin "${signed[@]}"
	cat >"$KUBECONFIG" <<-END
		{"apiVersion": "v1", "kind": "Config", "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:16443", "certificate-authority-data": "$(base64 -w0 $certs/ca.crt)"}}],
		"users": [{"name": "c", "user": {"client-certificate-data": "$(base64 -w0 $certs/admin.crt)", "client-key-data": "$(base64 -w0 $certs/admin.key)"}}]}
	END
}

make_arguments() {
	launch extraKubeAPIServerArgs >$data/args/kube-apiserver
	launch extraKubeletArgs >$data/args/kubelet
	{ launch extraCNIEnv && echo IPv4_SERVICE_CIDR=10.152.183.0/24; } >$data/args/cni-env
	: >$data/args/containerd-env
	cat >$data/args/containerd-template.toml <<-END
		version = 2
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "images.invalid/pause:1"
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/snap/microk8s/current/bin"
		conf_dir = "$data/args/cni-network"
	END
	cat >$data/args/cni-network/bridge.conflist <<-END
		{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods0", "isDefaultGateway": true,
		"ipam": {"type": "host-local", "dataDir": "/run/leases", "subnet": "$(launch extraCNIEnv | cut -d= -f2)"}}]}
	END
}

import_pause() (
	cd "$(mktemp -d)"
	tar -c -f layer.tar -C /opt/cage cage-agent
	echo "{\"os\": \"linux\", \"architecture\": \"amd64\", \"config\": {\"Entrypoint\": [\"/cage-agent\", \"pause\"]},
		\"rootfs\": {\"type\": \"layers\", \"diff_ids\": [\"sha256:$(sha256sum <layer.tar | cut -c -64)\"]}}" >config.json
	echo '[{"Config": "config.json", "RepoTags": ["images.invalid/pause:1"], "Layers": ["layer.tar"]}]' >manifest.json
	until [[ -S $socket ]]; do sleep 1; done
	tar -c ./*.json layer.tar | "$0" ctr images import --local -
)

install_hook() {
	local daemon
	mkdir -p $data/{args/cni-network,certs,credentials}
	make_credentials
	make_arguments
	for daemon in containerd:process kubelite:control-group; do
		printf '[Unit]\nAfter=network-online.target\n[Service]\nExecStart=%s run-%s\nRestart=always\nKillMode=%s\nDelegate=yes\nTimeoutStopSec=10\n[Install]\nWantedBy=multi-user.target\n' \
			"$0" "${daemon%:*}" "${daemon#*:}" >"/etc/systemd/system/snap.microk8s.daemon-${daemon%:*}.service"
		systemctl enable --now "snap.microk8s.daemon-${daemon%:*}"
	done
	import_pause
	touch $data/installed
}

route_services() {
	local address resolver
	address=$(ip -4 -o address show eth0 | awk -F '[ /]+' '{print $4}')
	resolver=$(cat $data/resolver 2>/dev/null || ip -4 route show default | awk '{print $3}')
	echo 1 >/proc/sys/net/ipv4/ip_forward
	nft -f - <<-END
		destroy table ip services
		table ip services {
			chain in {
				type nat hook prerouting priority dstnat
				ip daddr 10.152.183.1 tcp dport 443 dnat to $address:16443
				ip daddr 10.152.183.10 dnat to $resolver
			}
			chain out {
				type nat hook postrouting priority srcnat
				iifname "pods0" oifname != "pods0" masquerade
			}
		}
	END
}

# shellcheck disable=SC2046 # An argument file is split into words.
run_kubelite() {
	route_services
	etcd --data-dir $data/etcd --log-level warn --election-timeout 5000 &
	kube-apiserver --secure-port 16443 --etcd-servers http://127.0.0.1:2379 --service-cluster-ip-range 10.152.183.0/24 --profiling=false \
		--tls-cert-file $certs/server.crt --tls-private-key-file $certs/server.key --client-ca-file $certs/ca.crt \
		--kubelet-client-certificate $certs/admin.crt --kubelet-client-key $certs/admin.key --service-account-issuer https://kubernetes.default.svc \
		--service-account-key-file $certs/ca.crt --service-account-signing-key-file $certs/ca.key $(<$data/args/kube-apiserver) &
	until curl -fs --cacert $certs/ca.crt https://127.0.0.1:16443/readyz; do kill -0 $! && sleep 3 || exit; done
	kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false --node-monitor-grace-period 10m \
		--root-ca-file $certs/ca.crt --service-account-private-key-file $certs/ca.key &
	kube-scheduler --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false &
	kubelet --kubeconfig "$KUBECONFIG" --root-dir $common/var/lib/kubelet --client-ca-file $certs/ca.crt --fail-swap-on=false \
		--container-runtime-endpoint unix://$socket $(<$data/args/kubelet) &
	wait -n
}

case $* in
install-hook) install_hook ;;
run-kubelite) run_kubelite ;;
run-containerd)
	set -a
	# shellcheck disable=SC1091 # It exists only in the guest.
	. $data/args/containerd-env
	exec containerd --config $data/args/containerd-template.toml --address $socket --root $common/var/lib/containerd
	;;
'status --wait-ready --timeout '*) timeout "$4" bash -c "until curl -fs --cacert $certs/ca.crt https://127.0.0.1:16443/readyz; do sleep 3; done" ;;
'enable rbac' | *'rollout status'*) ;;
'enable dns') [[ -e $data/dns ]] || kubectl -n kube-system create configmap coredns --from-literal 'Corefile=forward . /etc/resolv.conf' >$data/dns ;;
*'rollout restart deploy/coredns')
	kubectl -n kube-system get configmap coredns -o 'jsonpath={.data.Corefile}' | grep -oE '[0-9.]{7,}' >$data/resolver || rm $data/resolver
	route_services
	;;
'config --use-loopback') cat "$KUBECONFIG" ;;
'ctr '*) exec ctr --address $socket --namespace k8s.io "${@:2}" ;;
'kubectl '*) exec "$@" ;;
*) echo "unexpected call: microk8s $*" >&2 && exit 1 ;;
esac
