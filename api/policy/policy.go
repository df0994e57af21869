// Package policy is the contract between the operator and the sidecars: the
// document that each sidecar's Secret holds.
package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Version is the format of both documents. An upgrade restarts no pod, and a sidecar refuses a field that it
// does not know. So a field that is added is left out when empty, and its zero value is the safe default.
const Version = 1

// Header starts both documents.
type Header struct {
	Version int `json:"version"`
	// Sandbox is the AgentSandbox's name, for audit lines. It never changes in a running pod.
	Sandbox string `json:"sandbox"`
	// ValidUntil is set while the document holds an approval that ends. The operator replaces it before then.
	// Should it fail to, the sidecar refuses everything.
	ValidUntil time.Time `json:"validUntil,omitzero"`
}

// Uplink says how a sidecar reaches the internet.
type Uplink struct {
	// ExtraCAs are PEM certificates to trust beside the system's roots.
	ExtraCAs string `json:"extraCAs,omitempty"`
	// Proxy is the http or https URL of a company proxy. It may hold a password.
	Proxy string `json:"proxy,omitempty"`
	// NoProxy lists the host patterns that are dialled directly all the same.
	NoProxy []string `json:"noProxy,omitempty"`
	// ClusterCIDRs count as private addresses even when they are public.
	ClusterCIDRs []string `json:"clusterCIDRs,omitempty"`
}

// Secrets adjusts the secret scan, in the egress and in the push scanner alike.
type Secrets struct {
	Patterns []Pattern `json:"patterns,omitempty"`
	// Waivers are the fingerprints of findings that the user has let through.
	Waivers []string `json:"waivers,omitempty"`
}

// Pattern is a user's own kind of secret.
type Pattern struct {
	Name string `json:"name"`
	// Regex is in RE2 syntax.
	Regex string `json:"regex"`
}

// FingerprintLength is the number of hex digits in a fingerprint.
const FingerprintLength = 16

// Fingerprint names a finding by its rule and value alone, so that it is the
// same wherever the value moves. Users store fingerprints, so it must never change.
func Fingerprint(rule string, value []byte) string {
	sum := sha256.Sum256(append([]byte(rule+"\x00"), value...))
	return hex.EncodeToString(sum[:])[:FingerprintLength]
}

// Digest identifies a document by its bytes.
func Digest(document []byte) string {
	sum := sha256.Sum256(document)
	return hex.EncodeToString(sum[:])
}

// Decode reads one versioned JSON document of this package or of its
// neighbours. A field that the reader does not know may be a restriction, so it
// is an error, as is any version but want.
func Decode[T any](document []byte, want int) (T, error) {
	var doc, zero T
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(document, &head); err != nil {
		return zero, errors.New("it is not a JSON object with a version") // The parser's error may quote a secret.
	}
	if head.Version != want {
		return zero, fmt.Errorf("it has version %d, and this program reads version %d", head.Version, want)
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&doc); err != nil {
		return zero, fmt.Errorf("it is not understood: %w", err)
	}
	return doc, nil
}
