// Package identity makes the secrets that are a sandbox's own: its CA, and the
// token for its status port.
package identity

import (
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/internal/authority"
)

// Identity lasts as long as its AgentSandbox. It is stored only in the egress's policy.
type Identity struct {
	CA          policy.KeyPair `json:"ca"`
	StatusToken string         `json:"statusToken"`
}

func New(now time.Time) (Identity, error) {
	ca, err := authority.New(pkix.Name{Organization: []string{"cage"}, CommonName: "cage sandbox CA " + rand.Text()[:8]}, now)
	return Identity{CA: ca, StatusToken: rand.Text()}, err
}

// Renewed returns id, with a new CA certificate if that is due.
func (id Identity) Renewed(now time.Time) (_ Identity, err error) {
	if id.CA, err = authority.Renew(id.CA, now); err != nil {
		return id, fmt.Errorf("renew the sandbox's CA: %w", err)
	}
	return id, nil
}

// FromPolicy recovers the identity from a stored egress policy of any version.
func FromPolicy(document []byte) (Identity, bool) {
	var id Identity
	err := json.Unmarshal(document, &id)
	return id, err == nil && id.CA.Cert != "" && id.CA.Key != "" && id.StatusToken != ""
}
