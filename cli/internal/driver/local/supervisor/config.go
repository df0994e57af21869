package supervisor

import (
	"fmt"

	"cage.dev/cage/cli/internal/driver/local/cgroup"
)

type file struct {
	name    string
	content []byte
}

func config(name string) string {
	return configDir + "/" + name
}

func (s Spec) configFiles() []file {
	return []file{
		{"kubelet.yaml", s.kubeletConfig()},
		{"containerd.toml", []byte(containerdConfig)},
		{"cni/cage.conflist", fmt.Appendf(nil, cniConfig, mtu)},
		{caFolder + "/extra.pem", []byte(s.Pulls.ExtraCAs)},
		{"scheduler.yaml", []byte(schedulerConfig)},
	}
}

func (s Spec) kubeletConfig() []byte {
	document := fmt.Appendf(nil, kubeletConfig, s.CgroupRoot, s.resolver())
	if s.Cgroup == cgroup.V2 {
		// Otherwise one process that runs out of memory ends the agent's whole container.
		return append(document, "singleProcessOOMKill: true\n"...)
	}
	return append(document, "failCgroupV1: false\n"...)
}

// The disk is the host's and may be nearly full for reasons of its own, so
// images are never collected and pods are evicted only as a last resort.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: ` + nodeIP + `
readOnlyPort: 0
healthzPort: 0
tlsCertFile: ` + configDir + `/kubelet.crt
tlsPrivateKeyFile: ` + configDir + `/kubelet.key
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: true}
  x509: {clientCAFile: ` + configDir + `/ca.crt}
authorization: {mode: Webhook}
containerRuntimeEndpoint: unix://` + RuntimeSocket + `
cgroupDriver: cgroupfs
cgroupRoot: %q
clusterDNS: [%q]
volumePluginDir: ` + runDir + `/volume-plugins
makeIPTablesUtilChains: false
hairpinMode: none
failSwapOn: false
maxPods: 110
podPidsLimit: 4096
containerLogMonitorInterval: 3s
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 100Mi
  nodefs.available: 100Mi
  imagefs.available: 100Mi
evictionPressureTransitionPeriod: 30s
`

// restrict_oom_score_adj lets pods start where root lacks CAP_SYS_RESOURCE.
// The "opt" plugin would create /opt/containerd on the host.
const containerdConfig = `version = 3
root = "/var/lib/containerd"
state = "/run/containerd"
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  "io.containerd.nri.v1.nri",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]

[grpc]
address = "` + RuntimeSocket + `"

[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "` + PauseImage + `"

[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "` + runtimeScript + `"}

[plugins."io.containerd.cri.v1.runtime".cni]
bin_dirs = ["` + binDir + `/cni"]
conf_dir = "` + configDir + `/cni"
`

// Leases are kept under /run, so none outlives the pods that held them.
const cniConfig = `{
  "cniVersion": "0.4.0",
  "name": "cage",
  "plugins": [{
    "type": "bridge",
    "bridge": "` + bridgeName + `",
    "mtu": %d,
    "ipam": {
      "type": "host-local",
      "dataDir": "` + runDir + `/leases",
      "ranges": [[{"subnet": "` + podCIDR + `", "gateway": "` + nodeIP + `"}]],
      "routes": [{"dst": "0.0.0.0/0", "gw": "` + nodeIP + `"}]
    }
  }]
}
`

const schedulerConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: ` + configDir + `/scheduler.kubeconfig}
leaderElection: {leaderElect: false}
podMaxBackoffSeconds: 1
`
