//go:build e2e

// Package e2e tests the built programs in real pods, in a simulated internet.
package e2e

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"cage.dev/cage/e2e/rig"
)

var (
	keep     = flag.String("keep", "", "keep the instance, under this `name`, for the next run")
	borrowed = flag.String("instance", "", "use the running instance of this `name`, of any kind, and make none")
	worldDir = flag.String("world", "", "the `folder` of the running world that it reaches")
)

// shared is the instance of every test that does not need its own. Tests stay
// apart by repository: each makes one.
var shared *rig.Rig

// startShared starts it when a test first asks, so that a run of other tests costs no node.
var startShared = sync.OnceValue(func() error { return shared.Up(context.Background(), os.Stderr) })

func sharedBox(t *testing.T) box {
	t.Helper()
	if *borrowed == "" {
		if err := startShared(); err != nil {
			t.Fatal(err)
		}
	}
	return box{T: t, Rig: shared}
}

func TestMain(m *testing.M) {
	flag.Parse()
	status, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		status = 1
	}
	os.Exit(status)
}

func runTests(m *testing.M) (status int, err error) {
	if *borrowed != "" || *worldDir != "" {
		return runOnBorrowed(m)
	}
	if os.Geteuid() != 0 {
		return 1, errors.New(`these tests need root; "make test" asks for that`)
	}
	if shared, err = newRig("shared"); err != nil {
		return 1, err
	}
	ctx := context.Background()
	if *keep == "" {
		if err := shared.Down(ctx); err != nil { // What a killed run left.
			return 1, err
		}
		defer func() { err = errors.Join(err, tearDown(shared)) }()
		interrupted := make(chan os.Signal, 1)
		signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
		go func() {
			<-interrupted
			fmt.Fprintln(os.Stderr, "e2e: interrupted", tearDown(shared))
			os.Exit(1)
		}()
	}
	return m.Run(), nil
}

func runOnBorrowed(m *testing.M) (int, error) {
	if *borrowed == "" || *worldDir == "" {
		return 1, errors.New("-instance and -world go together")
	}
	bin, err := filepath.Abs("../bin")
	if err != nil {
		return 1, err
	}
	waitLimit *= 5 // It may be a VM under emulation.
	shared = &rig.Rig{Bin: bin, Instance: *borrowed, WorldDir: *worldDir}
	if err := shared.Borrow(context.Background()); err != nil {
		return 1, err
	}
	status := m.Run()
	return status, shared.GiveBack(context.Background())
}

// newRig names an instance that is this checkout's own, apart from the user's instances.
func newRig(name string) (*rig.Rig, error) {
	bin, err := filepath.Abs("../bin")
	id := fmt.Sprintf("%.4x", sha256.Sum256([]byte(bin)))
	if *keep != "" {
		id = *keep
	}
	dir := filepath.Join("/var/lib/cage-tests", id, name)
	return &rig.Rig{Bin: bin, Instance: name, Home: filepath.Join(dir, "home"), WorldDir: filepath.Join(dir, "world")}, err
}

func tearDown(r *rig.Rig) error {
	err := r.Down(context.Background())
	for dir := r.Home; dir != "/var/lib"; dir = filepath.Dir(dir) {
		_ = os.Remove(dir) // Only those that are empty.
	}
	return err
}
