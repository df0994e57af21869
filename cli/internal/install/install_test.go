package install

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/hint"
)

func TestTheClusterRemembersItsSettings(t *testing.T) {
	s := someSettings()
	s.PullSecret, s.Floor = `{"auths":{}}`, settings.Floor{NoRawTCP: true}
	for _, want := range []settings.Settings{s, someSettings()} {
		must(t, apply(t.Context(), want))
		got, err := Installed(t.Context(), admin)
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		err = admin.Get(t.Context(), client.ObjectKey{Namespace: settings.SystemNamespace, Name: pullSecretName}, &corev1.Secret{})
		if apierrors.IsNotFound(err) != (want.PullSecret == "") {
			t.Errorf("with the pull secret %q, reading its Secret gives %v", want.PullSecret, err)
		}
	}
}

func TestSurveyWantsStorageAndKeepsOffOthersNamespaces(t *testing.T) {
	refused := func(class *string, want string) {
		t.Helper()
		s := someSettings()
		s.StorageClass = class
		if _, err := Survey(t.Context(), admin, &s, "cage"); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err, hint.Of(err)), want) {
			t.Errorf("got %v (%s), want %q", err, hint.Of(err), want)
		}
	}
	refused(nil, "install a storage driver")
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "gp2"}, Provisioner: "example.com/disks"}
	must(t, admin.Create(t.Context(), class))
	refused(nil, "--storage-class among: gp2")
	refused(new("gp3"), `no storage class "gp3"`)
	refused(new("gp2"), "")
	class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	must(t, admin.Update(t.Context(), class))
	for namespace, ok := range map[string]bool{"cage": true, "new": true, "default": false} {
		if _, err := Survey(t.Context(), admin, new(someSettings()), namespace); (err == nil) != ok {
			t.Errorf("Survey for %q: %v", namespace, err)
		}
	}
}

func TestJudgeNodes(t *testing.T) {
	node := func(system, architecture, address string) corev1.Node {
		return corev1.Node{Status: corev1.NodeStatus{
			NodeInfo:  corev1.NodeSystemInfo{OperatingSystem: system, Architecture: architecture},
			Addresses: []corev1.NodeAddress{{Address: address}, {Address: "node.example.com"}},
		}}
	}
	fit, arm := node("linux", "amd64", "10.0.0.1"), node("linux", "arm64", "100.64.0.1")
	s := someSettings()
	s.Uplink.ClusterCIDRs = []string{"198.51.100.0/24"}
	for _, tt := range []struct {
		nodes        []corev1.Node
		warning, err string
	}{
		{nodes: []corev1.Node{fit, node("linux", "amd64", "198.51.100.7")}},
		{nodes: []corev1.Node{fit, arm}, warning: "leaves out the linux/arm64 nodes"},
		{nodes: []corev1.Node{node("linux", "amd64", "203.0.113.7")}, warning: "1 public address(es) of nodes and pods, such as 203.0.113.7"},
		{nodes: nil, warning: "no node yet"},
		{nodes: []corev1.Node{node("windows", "amd64", "")}, err: "the cluster's nodes are windows/amd64"},
		{nodes: []corev1.Node{arm, node("windows", "amd64", "")}, warning: "for linux/arm64, so cage leaves out the windows/amd64 nodes"},
	} {
		found, err := judgeNodes(tt.nodes, &s)
		warnings := found.Warnings
		warning := strings.Join(warnings, "\n")
		if (warning == "") != (tt.warning == "") || !strings.Contains(warning, tt.warning) || (err == nil) != (tt.err == "") || !strings.Contains(fmt.Sprint(err), tt.err) {
			t.Errorf("got %q and %v, want %q and %q", warnings, err, tt.warning, tt.err)
		}
	}
	if diff := cmp.Diff([]string{"198.51.100.0/24", "203.0.113.7/32"}, s.Uplink.ClusterCIDRs); diff != "" {
		t.Error(diff)
	}
}

func TestParseRegistry(t *testing.T) {
	for text, want := range map[string]string{
		"registry.example.com": "registry.example.com", "registry.example.com:5000/team/": "registry.example.com:5000/team",
		"localhost:5000": "localhost:5000", "docker.io/acme": "index.docker.io/acme",
		"acme": "", "registry.example.com/Team": "", "registry.example.com/team:v1": "", "registry.example.com//a": "",
		"https://registry.example.com": "", "me:word@registry.example.com": "",
	} {
		r, err := ParseRegistry(text)
		if r.String() != want || (err == nil) != (want != "") || strings.Contains(fmt.Sprint(err), "me:word") {
			t.Errorf("ParseRegistry(%q) = %q, %v; want %q", text, r, err, want)
		}
		if got := RegistryOf(settings.Settings{SidecarImage: want + "/cage-sidecar@sha256:0"}); got != want {
			t.Errorf("RegistryOf gives %q, want %q", got, want)
		}
	}
}

func TestThePullSecretHoldsOneLogin(t *testing.T) {
	own, other := rand.Text(), rand.Text()
	config := fmt.Sprintf(`{"credsStore":"x","auths":{"https://registry.example.com/v2/":{"auth":%q},
		"https://index.docker.io/v1/":{"username":"me","password":%q},"helper.example.com":{}}}`, base64.StdEncoding.EncodeToString([]byte("me:"+own)), other)
	for _, tt := range []struct{ registry, file, key, password string }{
		{"registry.example.com/team", config, "registry.example.com/team", own},
		{"docker.io/acme", config, "https://index.docker.io/v1/", other},
		{registry: "helper.example.com", file: config},
		{registry: "registry.example.com:5000", file: config},
		{registry: "registry.example.com", file: own},
	} {
		r, err := ParseRegistry(tt.registry)
		must(t, err)
		got, err := r.PullSecret(strings.NewReader(tt.file))
		want := ""
		if tt.key != "" {
			want = fmt.Sprintf(`{"auths":{%q:{"username":"me","password":%q,"auth":%q}}}`, tt.key, tt.password, base64.StdEncoding.EncodeToString([]byte("me:"+tt.password)))
		}
		if got != want || (err == nil) != (want != "") || strings.Contains(fmt.Sprint(err), own) {
			t.Errorf("for %s: got %s, %v; want %s", tt.registry, got, err, want)
		}
	}
}
