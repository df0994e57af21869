package supervisor

import (
	"errors"
	"path/filepath"

	"cage.dev/cage/cli/internal/driver/local/pki"
)

// credentials issues this run's certificates. etcd has an authority of its
// own, because it admits any certificate that its authority has signed.
func credentials(dataDir string) (files []file, admin []byte, err error) {
	cluster, clusterErr := pki.Open(filepath.Join(dataDir, AuthorityFile))
	tokens, tokensErr := pki.Open(filepath.Join(dataDir, tokenSignerKey))
	store, storeErr := pki.New()
	if err := errors.Join(clusterErr, tokensErr, storeErr); err != nil {
		return nil, nil, err
	}
	files = []file{{"ca.crt", []byte(cluster.Cert)}, {"etcd-ca.crt", []byte(store.Cert)}, {"tokens.key", []byte(tokens.Key)}}
	for _, c := range []struct {
		name      string
		authority *pki.Authority
		id        pki.Identity
	}{
		{"etcd", store, pki.Identity{Name: "etcd", Client: true, Hosts: []string{"127.0.0.1"}}},
		{"etcd-client", store, pki.Identity{Name: "kube-apiserver", Client: true}},
		{"apiserver", cluster, pki.Identity{Name: "kube-apiserver", Hosts: []string{
			"127.0.0.1", nodeIP, apiIP, "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc",
		}}},
		{"kubelet", cluster, pki.Identity{Name: nodeName, Hosts: []string{nodeName, nodeIP}}},
		{"kubelet-client", cluster, pki.Identity{Name: "kube-apiserver", Groups: []string{"system:masters"}, Client: true}},
	} {
		pair, err := c.authority.Issue(c.id)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, file{c.name + ".crt", []byte(pair.Cert)}, file{c.name + ".key", []byte(pair.Key)})
	}
	for name, id := range map[string]pki.Identity{
		"controller-manager": {Name: "system:kube-controller-manager", Client: true},
		"scheduler":          {Name: "system:kube-scheduler", Client: true},
		"volumes":            {Name: "cage-volumes", Groups: []string{"system:masters"}, Client: true},
		"kubelet":            {Name: "system:node:" + nodeName, Groups: []string{"system:nodes"}, Client: true},
	} {
		kubeconfig, err := cluster.Kubeconfig(nodeName, "https://"+apiAddress, id)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, file{name + ".kubeconfig", kubeconfig})
	}
	admin, err = cluster.Kubeconfig(nodeName, "https://"+apiAddress, pki.Admin())
	return files, admin, err
}
