package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"cage.dev/cage/api/policy"
)

func TestAnAuthorityIsRenewedOnceNearItsEndOrPastIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // Its clock is simulated.
		path := filepath.Join(t.TempDir(), "ca.pem")
		const year = 365 * 24 * time.Hour
		var last policy.KeyPair
		for _, step := range []struct {
			wait             time.Duration
			renewed, honours bool
		}{{0, false, false}, {8 * year, false, true}, {3 * year / 2, true, true}, {0, false, true}, {20 * year, true, false}} {
			time.Sleep(step.wait)
			authority, err := Open(path)
			if err != nil {
				t.Fatal(err)
			}
			verify := func(p policy.KeyPair) error {
				pair, err := tls.X509KeyPair([]byte(p.Cert), []byte(p.Key))
				if roots := x509.NewCertPool(); err == nil && roots.AppendCertsFromPEM([]byte(authority.Cert)) {
					_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
				}
				return err
			}
			if honours := verify(last) == nil; authority.Renewed != step.renewed || honours != step.honours {
				t.Errorf("%+v: renewed: %v; it honours the last step's certificate: %v", step, authority.Renewed, honours)
			}
			last, err = authority.Issue(Admin())
			if err := errors.Join(err, verify(last)); err != nil {
				t.Errorf("%+v: %v", step, err)
			}
		}
	})
}
