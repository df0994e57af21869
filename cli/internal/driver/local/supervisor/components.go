package supervisor

import (
	"strconv"

	"cage.dev/cage/cli/internal/imagestore"
)

// component is a program that the supervisor keeps running.
type component struct {
	name, path string
	args, env  []string
}

func tool(name string, args ...string) component {
	return component{name: name, path: binDir + "/" + name, args: args}
}

const (
	etcdAddress = "127.0.0.1:2379"
	etcdURL     = "https://" + etcdAddress
	etcdPeerURL = "https://127.0.0.1:2380"
)

func etcd() component {
	return tool("etcd",
		"--name="+nodeName, "--data-dir=/var/lib/etcd", "--logger=zap", "--log-level=warn",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+etcdPeerURL, "--initial-advertise-peer-urls="+etcdPeerURL,
		"--initial-cluster="+nodeName+"="+etcdPeerURL,
		"--client-cert-auth", "--trusted-ca-file="+config("etcd-ca.crt"),
		"--cert-file="+config("etcd.crt"), "--key-file="+config("etcd.key"),
		"--peer-client-cert-auth", "--peer-trusted-ca-file="+config("etcd-ca.crt"),
		"--peer-cert-file="+config("etcd.crt"), "--peer-key-file="+config("etcd.key"),
		// A lone member still waits out an election before it serves.
		"--heartbeat-interval=50", "--election-timeout=250",
		// Each entry since the last snapshot is held in memory and replayed at start.
		"--snapshot-count=5000",
	)
}

func (s Spec) containerd() component {
	c := tool("containerd", "--config="+config("containerd.toml"))
	c.env = imagestore.PullEnv(s.Pulls, caDir)
	return c
}

func apiServer() component {
	return tool("kube-apiserver",
		// With no kube-proxy, the "kubernetes" Service works because the node has its address and port.
		"--secure-port=443", "--bind-address=0.0.0.0", "--advertise-address="+nodeIP,
		"--service-cluster-ip-range="+serviceCIDR,
		"--tls-cert-file="+config("apiserver.crt"), "--tls-private-key-file="+config("apiserver.key"),
		"--client-ca-file="+config("ca.crt"), "--anonymous-auth=false", "--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		// Only the node lifecycle controller, which is off, would lift this plugin's taint.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--etcd-servers="+etcdURL, "--etcd-cafile="+config("etcd-ca.crt"),
		"--etcd-certfile="+config("etcd-client.crt"), "--etcd-keyfile="+config("etcd-client.key"),
		"--kubelet-certificate-authority="+config("ca.crt"), "--kubelet-preferred-address-types=InternalIP",
		"--kubelet-client-certificate="+config("kubelet-client.crt"), "--kubelet-client-key="+config("kubelet-client.key"),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+config("tokens.key"), "--service-account-signing-key-file="+config("tokens.key"),
		"--profiling=false",
	)
}

func controllerManager() component {
	return tool("kube-controller-manager",
		"--kubeconfig="+config("controller-manager.kubeconfig"), "--secure-port=0", "--leader-elect=false",
		// With one node there is nowhere to evict to, and a laptop's sleep must not count as a failure.
		"--controllers=*,-node-lifecycle-controller,-taint-eviction-controller",
		"--use-service-account-credentials", "--kube-api-qps=200", "--kube-api-burst=400",
		"--root-ca-file="+config("ca.crt"), "--service-account-private-key-file="+config("tokens.key"),
		"--flex-volume-plugin-dir="+runDir+"/volume-plugins",
		// A claim that misses its volume's first event waits this long.
		"--pvclaimbinder-sync-period=1s",
	)
}

func scheduler() component {
	return tool("kube-scheduler", "--config="+config("scheduler.yaml"), "--secure-port=0")
}

func kubelet() component {
	return tool("kubelet",
		"--config="+config("kubelet.yaml"), "--kubeconfig="+config("kubelet.kubeconfig"),
		"--hostname-override="+nodeName, "--node-ip="+nodeIP,
	)
}

func volumeTool(args ...string) component {
	return component{name: "volumes", path: binDir + "/" + Guest, args: args}
}

// slirp runs among the host's files, with the node's network namespace as descriptor 3.
func (s Spec) slirp() component {
	args := []string{
		"--configure", "--cidr=" + uplinkCIDR, "--mtu=" + strconv.Itoa(mtu),
		"--disable-host-loopback", "--enable-sandbox", "--enable-seccomp",
	}
	if s.DNS.IsValid() {
		args = append(args, "--disable-dns")
	}
	return component{name: "slirp4netns", path: s.hostPath("slirp4netns"), args: append(args, "--netns-type=path", "/proc/self/fd/3", tapName)}
}
