// Package pki is the certificate authority of a local node.
package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/internal/authority"
	"cage.dev/cage/internal/stored"
)

type Identity struct {
	Name   string
	Groups []string
	// Client lets the holder authenticate to a server.
	Client bool
	// Hosts are the names and addresses at which the holder may serve.
	Hosts []string
}

// Admin may do anything in the cluster.
func Admin() Identity {
	return Identity{Name: "cage-admin", Groups: []string{"system:masters"}, Client: true}
}

type Authority struct {
	policy.KeyPair
	// Renewed means that Open has just replaced the certificate, so a running node has the old one.
	Renewed bool
}

// New makes an authority that is stored nowhere.
func New() (*Authority, error) {
	pair, err := authority.New(pkix.Name{CommonName: "cage local node"}, time.Now())
	return &Authority{KeyPair: pair}, err
}

// Open reads the authority stored at path. It makes one if there is none, and renews one that is due.
func Open(path string) (*Authority, error) {
	text, err := os.ReadFile(path)
	a := &Authority{}
	if errors.Is(err, fs.ErrNotExist) {
		a, err = New()
	} else if err == nil {
		_, key := pem.Decode(text) // The certificate comes first.
		old := policy.KeyPair{Cert: string(text[:len(text)-len(key)]), Key: string(key)}
		a.KeyPair, err = authority.Renew(old, time.Now())
		a.Renewed = a.KeyPair != old
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	if string(text) == a.Cert+a.Key {
		return a, nil
	}
	return a, stored.WriteFile(path, []byte(a.Cert+a.Key))
}

func (a *Authority) Issue(id Identity) (policy.KeyPair, error) {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: id.Name, Organization: id.Groups},
		KeyUsage: x509.KeyUsageDigitalSignature,
	}
	if id.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	if len(id.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if len(template.ExtKeyUsage) == 0 { // Such a certificate would be good for anything.
		return policy.KeyPair{}, fmt.Errorf("%q is neither a client nor a server", id.Name)
	}
	for _, host := range id.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return authority.Issue(template, &a.KeyPair, time.Now())
}

// Kubeconfig returns a self-contained kubeconfig whose one context is called name.
func (a *Authority) Kubeconfig(name, server string, id Identity) ([]byte, error) {
	pair, err := a.Issue(id)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(clientapi.Config{
		Clusters:       map[string]*clientapi.Cluster{name: {Server: server, CertificateAuthorityData: []byte(a.Cert)}},
		AuthInfos:      map[string]*clientapi.AuthInfo{name: {ClientCertificateData: []byte(pair.Cert), ClientKeyData: []byte(pair.Key)}},
		Contexts:       map[string]*clientapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
