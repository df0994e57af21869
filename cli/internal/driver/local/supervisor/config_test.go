package supervisor

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd"

	"cage.dev/cage/cli/internal/driver/local/cgroup"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestKubeletConfig(t *testing.T) {
	type settings struct {
		CgroupRoot                         string
		ClusterDNS                         []string
		SingleProcessOOMKill, FailCgroupV1 *bool
		Authentication                     struct{ Anonymous struct{ Enabled *bool } }
		Authorization                      struct{ Mode string }
	}
	tests := []struct {
		spec Spec
		want settings
	}{
		{
			Spec{Cgroup: cgroup.V1, CgroupRoot: "/cage-1"},
			settings{CgroupRoot: "/cage-1", ClusterDNS: []string{"10.213.2.3"}, FailCgroupV1: new(false)},
		},
		{
			Spec{Cgroup: cgroup.V2, CgroupRoot: "/cage-2", DNS: netip.MustParseAddr("203.0.113.53")},
			settings{CgroupRoot: "/cage-2", ClusterDNS: []string{"203.0.113.53"}, SingleProcessOOMKill: new(true)},
		},
	}
	for _, tt := range tests {
		tt.want.Authentication.Anonymous.Enabled, tt.want.Authorization.Mode = new(false), "Webhook"
		var got settings
		must(t, yaml.Unmarshal(tt.spec.kubeletConfig(), &got))
		if diff := cmp.Diff(tt.want, got); diff != "" {
			t.Errorf("cgroup v%d (-want +got):\n%s", tt.spec.Cgroup, diff)
		}
	}
}

func TestAddressesLieInTheirRanges(t *testing.T) {
	for address, cidr := range map[string]string{nodeIP: podCIDR, apiIP: serviceCIDR, uplinkDNS: uplinkCIDR} {
		ip, inner, outer := netip.MustParseAddr(address), netip.MustParsePrefix(cidr), netip.MustParsePrefix(ClusterCIDR)
		if !inner.Contains(ip) || !outer.Contains(inner.Addr()) || inner.Bits() < outer.Bits() {
			t.Errorf("%s, %s and %s do not nest", ip, inner, outer)
		}
	}
}

func issue(t *testing.T, dataDir string) map[string][]byte {
	files, admin, err := credentials(dataDir)
	must(t, err)
	byName := map[string][]byte{"admin.kubeconfig": admin}
	for _, f := range files {
		byName[f.name] = f.content
	}
	return byName
}

func TestEveryNamedFileIsWritten(t *testing.T) {
	files := issue(t, t.TempDir())
	var text []string
	for _, f := range (Spec{}).configFiles() {
		files[f.name] = f.content
		text = append(text, string(f.content))
	}
	for _, c := range []component{etcd(), Spec{}.containerd(), apiServer(), controllerManager(), scheduler(), kubelet()} {
		text = append(text, c.args...)
	}
	named := regexp.MustCompile(configDir+`/([\w-]+\.\w+)`).FindAllStringSubmatch(strings.Join(text, " "), -1)
	for _, match := range named {
		if len(files[match[1]]) == 0 {
			t.Errorf("%s is named and never written", match[0])
		}
	}
	if len(named) == 0 || !json.Valid(files["cni/cage.conflist"]) {
		t.Errorf("%d files named; CNI config:\n%s", len(named), files["cni/cage.conflist"])
	}
}

// clientsOf lists the identities in files that a server which trusts ca admits.
func clientsOf(t *testing.T, ca []byte, files map[string][]byte) []string {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	var admitted []string
	for name, content := range files {
		cert, key := content, files[strings.TrimSuffix(name, ".crt")+".key"]
		if strings.HasSuffix(name, ".kubeconfig") {
			config, err := clientcmd.RESTConfigFromKubeConfig(content)
			must(t, err)
			cert, key = config.CertData, config.KeyData
		}
		if key == nil {
			continue
		}
		pair, err := tls.X509KeyPair(cert, key)
		must(t, err)
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err == nil {
			admitted = append(admitted, pair.Leaf.Subject.String())
		}
	}
	slices.Sort(admitted)
	return admitted
}

func TestWhoIsAdmitted(t *testing.T) {
	dataDir := t.TempDir()
	first, restarted, other := issue(t, dataDir), issue(t, dataDir), issue(t, t.TempDir())
	members := []string{
		"CN=cage-admin,O=system:masters", "CN=cage-volumes,O=system:masters", "CN=kube-apiserver,O=system:masters",
		"CN=system:kube-controller-manager", "CN=system:kube-scheduler", "CN=system:node:cage,O=system:nodes",
	}
	tests := []struct {
		name string
		ca   []byte
		want []string
	}{
		{"the cluster", first["ca.crt"], members},
		{"the cluster after a restart", restarted["ca.crt"], members},
		{"etcd", first["etcd-ca.crt"], []string{"CN=etcd", "CN=kube-apiserver"}},
		{"another instance", other["ca.crt"], nil},
	}
	for _, tt := range tests {
		if diff := cmp.Diff(tt.want, clientsOf(t, tt.ca, first)); diff != "" {
			t.Errorf("clients of %s (-want +got):\n%s", tt.name, diff)
		}
	}
	if !slices.Equal(first["tokens.key"], restarted["tokens.key"]) {
		t.Error("a restart changes the key that signs service account tokens")
	}
}

func TestTrimLogs(t *testing.T) {
	logs, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer logs.Close()
	must(t, logs.WriteFile("short.log", []byte("1234"), 0o600))
	must(t, logs.WriteFile("long.log", []byte("12345"), 0o600))
	must(t, trimLogs(logs, 4))
	must(t, trimLogs(logs, 4))
	for name, want := range map[string]string{"short.log": "1234", "long.log": "", "long.log.1": "12345"} {
		if got, err := logs.ReadFile(name); err != nil || string(got) != want {
			t.Errorf("%s holds %q, %v; want %q", name, got, err, want)
		}
	}
}
