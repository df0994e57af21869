// Package authority makes and renews the CAs of sandboxes and of local nodes.
package authority

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	"cage.dev/cage/api/policy"
)

// years is how long a certificate lasts. Nothing renews one under a running node.
const years = 10

func New(subject pkix.Name, now time.Time) (policy.KeyPair, error) {
	return Issue(&x509.Certificate{Subject: subject, IsCA: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign}, nil, now)
}

// Renew returns ca, with a new certificate if the old one is in its last year or past it.
// The name and the key stay, so whoever trusts the old one accepts what the new one signs.
func Renew(ca policy.KeyPair, now time.Time) (policy.KeyPair, error) {
	old, err := tls.X509KeyPair([]byte(ca.Cert), []byte(ca.Key))
	if err != nil || old.Leaf.NotAfter.After(now.AddDate(1, 0, 0)) {
		return ca, err
	}
	ca.Cert, err = sign(old.Leaf, old.Leaf.PublicKey, old, now)
	return ca, err
}

// Issue completes template for a new key. With no issuer, it signs itself.
func Issue(template *x509.Certificate, issuer *policy.KeyPair, now time.Time) (pair policy.KeyPair, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pair, err
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		if signer, err = tls.X509KeyPair([]byte(issuer.Cert), []byte(issuer.Key)); err != nil {
			return pair, err
		}
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return pair, err
	}
	pair.Key = string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
	pair.Cert, err = sign(template, key.Public(), signer, now)
	return pair, err
}

func sign(template *x509.Certificate, key crypto.PublicKey, signer tls.Certificate, now time.Time) (string, error) {
	template.SerialNumber, template.BasicConstraintsValid = nil, true
	template.NotBefore, template.NotAfter = now.Add(-24*time.Hour), now.AddDate(years, 0, 0) // Clocks drift.
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key, signer.PrivateKey)
	if err != nil {
		return "", fmt.Errorf("sign a certificate for %q: %w", template.Subject.CommonName, err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), nil
}
