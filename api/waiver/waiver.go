// Package waiver is the format of the ConfigMap that lets findings through, and holds
// approvals, for every sandbox of one repository.
package waiver

import (
	"encoding/json"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

const Version = 1

// The ConfigMap's keys.
const (
	Key          = "waivers.json"
	ApprovalsKey = "approvals.json"
)

var fingerprint = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{%d}$`, policy.FingerprintLength))

// List is a repository's exceptions.
type List struct {
	Version      int      `json:"version"`
	Fingerprints []string `json:"fingerprints"`
}

// ConfigMapName is the name of the ConfigMap that holds r's exceptions.
func ConfigMapName(r repo.Repo) string { return repo.Slug("waivers-"+r.Path, r.String()) }

// IsFingerprint reports whether s has the form that refusals print.
func IsFingerprint(s string) bool { return fingerprint.MatchString(s) }

// approvals are a repository's.
type approvals struct {
	Version   int                 `json:"version"`
	Approvals []v1alpha1.Approval `json:"approvals"`
}

// Read returns the fingerprints in cm.
func Read(cm *corev1.ConfigMap) ([]string, error) {
	list, err := read[List](cm, Key)
	return list.Fingerprints, err
}

// ReadApprovals returns the approvals in cm.
func ReadApprovals(cm *corev1.ConfigMap) ([]v1alpha1.Approval, error) {
	list, err := read[approvals](cm, ApprovalsKey)
	return list.Approvals, err
}

func read[T any](cm *corev1.ConfigMap, key string) (list T, err error) {
	if document, has := cm.Data[key]; has {
		if list, err = policy.Decode[T]([]byte(document), Version); err != nil {
			return list, fmt.Errorf("read %s in ConfigMap %q: %w", key, cm.Name, err)
		}
	}
	return list, nil
}

// Write gives cm the exceptions of r.
func Write(cm *corev1.ConfigMap, r repo.Repo, fingerprints []string) error {
	return write(cm, r, Key, List{Version, fingerprints})
}

// WriteApprovals gives cm the approvals of r.
func WriteApprovals(cm *corev1.ConfigMap, r repo.Repo, list []v1alpha1.Approval) error {
	return write(cm, r, ApprovalsKey, approvals{Version, list})
}

func write[T any](cm *corev1.ConfigMap, r repo.Repo, key string, list T) error {
	document, err := json.Marshal(list)
	if err != nil {
		return fmt.Errorf("encode %s: %w", key, err)
	}
	cm.Labels = map[string]string{v1alpha1.RoleLabel: v1alpha1.RoleWaivers}
	cm.Annotations = map[string]string{v1alpha1.RepoAnnotation: r.URL()}
	if cm.Data == nil {
		cm.Data = map[string]string{}
	}
	cm.Data[key] = string(document)
	return nil
}
