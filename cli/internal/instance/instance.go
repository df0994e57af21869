package instance

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/internal/stored"
)

// Version is the format of an instance's folder and its Record.
const Version = 1

// The drivers that make a cluster.
const (
	// Vagrant runs MicroK8s in a VM.
	Vagrant = "vagrant"
	// Local runs Kubernetes on this machine.
	Local = "local"
)

const recordFile = "instance.json"

// ErrNotFound means that the instance was never made, or was destroyed.
var ErrNotFound = errors.New("no such instance")

// Instance is one cluster's folder.
type Instance struct {
	Name, Dir string

	store Store
}

// Record is what "cage up" was told, so that the next one needs no flags.
type Record struct {
	Version int    `json:"version"`
	Driver  string `json:"driver"`
	// Uplink is passed on to every sandbox.
	Uplink policy.Uplink `json:"uplink,omitzero"`
	// UplinkNetns is the local driver's.
	UplinkNetns string     `json:"uplinkNetns,omitempty"`
	DNS         netip.Addr `json:"dns,omitzero"`
	// Engine permits sandboxes the container engine.
	Engine bool `json:"engine,omitempty"`

	VM      VM            `json:"vm,omitzero"`
	Cluster ClusterRecord `json:"cluster,omitzero"`
}

// Kubeconfig is the path of a kubeconfig whose default namespace holds the sandboxes.
func (i Instance) Kubeconfig() string { return filepath.Join(i.Dir, "kubeconfig") }

// NodeDir is the driver's.
func (i Instance) NodeDir() string { return filepath.Join(i.Dir, "node") }

func (i Instance) Load() (Record, error) {
	record, err := stored.Read[Record](filepath.Join(i.Dir, recordFile), Version)
	if err == nil && record.Version == 0 {
		err = fmt.Errorf("%w: %q", ErrNotFound, i.Name)
	}
	return record, err
}

// Save makes the folder if need be, and writes the record. It will not take over
// a folder that holds something else, since Remove would delete it.
func (i Instance) Save(record Record) error {
	if _, err := i.Load(); errors.Is(err, ErrNotFound) {
		if entries, _ := os.ReadDir(i.Dir); len(entries) > 0 {
			return fmt.Errorf("%s holds files, and is not an instance's folder", i.Dir)
		}
	}
	record.Version = Version
	document, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	if err := i.store.Write(filepath.Join(i.Dir, recordFile), append(document, '\n')); err != nil {
		return fmt.Errorf("save instance %q: %w", i.Name, err)
	}
	return errors.Join(os.Chmod(i.Dir, 0o700), i.store.mkdirAll(i.NodeDir()))
}

// SaveKubeconfig stores the driver's kubeconfig, with the sandboxes' namespace as its default.
func (i Instance) SaveKubeconfig(document []byte) error {
	config, err := clientcmd.Load(document)
	if err != nil {
		return fmt.Errorf("read the cluster's kubeconfig: %w", err)
	}
	for _, context := range config.Contexts {
		context.Namespace = settings.SandboxNamespace
	}
	return i.writeKubeconfig(*config)
}

func (i Instance) writeKubeconfig(config clientcmdapi.Config) error {
	document, err := clientcmd.Write(config)
	if err != nil {
		return err
	}
	return i.store.Write(i.Kubeconfig(), document)
}

// ShareNode gives the user the files directly in NodeDir, which the driver
// reads to tell whether the instance runs. Its subfolders keep their owners.
func (i Instance) ShareNode() error {
	entries, err := os.ReadDir(i.NodeDir())
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			err = errors.Join(err, os.Lchown(filepath.Join(i.NodeDir(), entry.Name()), i.store.uid, i.store.gid))
		}
	}
	if err != nil {
		return fmt.Errorf("hand the instance's files over: %w", err)
	}
	return nil
}

// Remove deletes the folder. The driver must have destroyed its node.
func (i Instance) Remove() error {
	if err := os.RemoveAll(i.Dir); err != nil {
		return fmt.Errorf("remove instance %q: %w", i.Name, err)
	}
	return nil
}

// VM is the Vagrant driver's part of a Record. CPUs and memory apply at each boot; the rest cannot change once it is made.
type VM struct {
	Provider  string `json:"provider"`
	CPUs      int    `json:"cpus"`
	MemoryMiB int    `json:"memoryMiB"`
	DiskGiB   int    `json:"diskGiB,omitempty"`
	// Box is the URL or absolute path of a cloud image or a Vagrant box. Empty means Ubuntu's cloud image.
	Box string `json:"box,omitempty"`
	// BoxChecksum is its SHA-256. Empty means the one in the SHA256SUMS beside it.
	BoxChecksum string `json:"boxChecksum,omitempty"`
	Emulate     bool   `json:"emulate,omitempty"`
}

// Cluster is the driver of an instance on a cluster that cage did not make.
const Cluster = "cluster"

// ClusterRecord is that driver's part of a Record. The settings are kept in the
// cluster alone, so that an upgrade from another machine keeps them too.
type ClusterRecord struct {
	// Kubeconfigs are the absolute paths of the user's own files.
	Kubeconfigs []string `json:"kubeconfigs"`
	// Context names the cluster in them.
	Context string `json:"context"`
	// Namespace holds the user's sandboxes.
	Namespace string `json:"namespace"`
}

// SaveContext stores a kubeconfig that holds only a context: the names of a cluster
// and a user, and a namespace. It works in front of the files that define those names.
func (i Instance) SaveContext(r ClusterRecord, cluster, user string) error {
	return i.writeKubeconfig(clientcmdapi.Config{
		CurrentContext: r.Context,
		Contexts:       map[string]*clientcmdapi.Context{r.Context: {Cluster: cluster, AuthInfo: user, Namespace: r.Namespace}},
	})
}
