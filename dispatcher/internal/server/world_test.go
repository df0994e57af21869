package server_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"cage.dev/cage/dispatcher/internal/gate"
	"cage.dev/cage/dispatcher/internal/gate/gatetest"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/tools"
)

// world is what all tests share, because it is slow to make: the practice
// forge, in which each test has its own repository, and the real gate.
var world struct {
	forge  *forge.Forge
	cert   tls.Certificate
	caPEM  string
	caFile string

	gateOnce    sync.Once
	gateProgram string
	gate        *gate.Client
}

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "cage-git")
	if err == nil {
		err = makeWorld(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if world.gate != nil {
		world.gate.Close()
	}
	os.RemoveAll(dir)
	os.Exit(status)
}

func makeWorld(dir string) (err error) {
	if world.forge, err = forge.New(filepath.Join(dir, "forge"), tools.Path("github-schema.graphql")); err != nil {
		return err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, DNSNames: slices.Collect(maps.Keys(world.forge.Hosts())),
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	world.cert = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	world.caPEM, world.caFile = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), filepath.Join(dir, "ca.pem")
	return os.WriteFile(world.caFile, []byte(world.caPEM), 0o600)
}

func realGate(t testing.TB) *gate.Client {
	world.gateOnce.Do(func() {
		world.gateProgram = gatetest.Program(t)
		world.gate = gate.New(gate.Options{Program: world.gateProgram})
	})
	if world.gate == nil {
		t.Fatal("cage-gate did not build")
	}
	return world.gate
}

// tunnel returns the URL of a proxy behind which handler serves every https host, so nothing leaves loopback.
func tunnel(t testing.TB, handler http.HandlerFunc) string {
	origin := httptest.NewUnstartedServer(handler)
	origin.TLS = &tls.Config{Certificates: []tls.Certificate{world.cert}}
	origin.Config.ErrorLog = log.New(io.Discard, "", 0)
	origin.StartTLS()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		far, err := net.Dial("tcp", origin.Listener.Addr().String())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, near)
			far.Close()
		}()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(func() {
		proxy.Close()
		origin.CloseClientConnections()
		origin.Close()
	})
	return proxy.URL
}

// must unwraps the result of a set-up step, which does not fail unless the test is broken.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
