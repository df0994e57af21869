// Package waiver is the format of the ConfigMap that lets findings through for
// every sandbox of one repository.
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

// Key is the ConfigMap's one key.
const Key = "waivers.json"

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

// Read returns the fingerprints in cm. A ConfigMap with no data holds none.
func Read(cm *corev1.ConfigMap) ([]string, error) {
	if len(cm.Data) == 0 {
		return nil, nil
	}
	list, err := policy.Decode[List]([]byte(cm.Data[Key]), Version)
	if err != nil {
		return nil, fmt.Errorf("read exceptions in ConfigMap %q: %w", cm.Name, err)
	}
	return list.Fingerprints, nil
}

// Write makes cm the exceptions of r.
func Write(cm *corev1.ConfigMap, r repo.Repo, fingerprints []string) error {
	document, err := json.Marshal(List{Version: Version, Fingerprints: fingerprints})
	if err != nil {
		return fmt.Errorf("encode exceptions: %w", err)
	}
	cm.Labels = map[string]string{v1alpha1.RoleLabel: v1alpha1.RoleWaivers}
	cm.Annotations = map[string]string{v1alpha1.RepoAnnotation: r.URL()}
	cm.Data = map[string]string{Key: string(document)}
	return nil
}
