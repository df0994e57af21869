// Package vm runs MicroK8s in a VM that Vagrant boots, and gives it cage's images.
package vm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"cage.dev/cage/internal/stored"
	"cage.dev/cage/vagrant"
)

// What a Machine's folder holds. The Vagrantfile knows some of these names.
const (
	stateFile       = "vm.json"
	logFile         = "vm.log"
	lockFile        = "lock"
	keyFile         = "id_ed25519"
	sshConfigFile   = "ssh_config"
	sshDefaultsFile = "ssh_defaults"
	diskFile        = "disk.img"
	seedFile        = "seed.img"
	boxFile         = "vm.box"
	metadataFile    = "metadata.json"
	downloadsDir    = "downloads"
)

const stateVersion = 1

type Machine struct {
	Name string
	// Dir holds all that is not the provider's own.
	Dir string
	// BinDir holds the Linux programs for the guest.
	BinDir string
	// Env is the environment of Vagrant and ssh, and its PATH finds them.
	Env []string
}

// state is vm.json: what the Vagrantfile reads, and what the last boot found.
type state struct {
	Version int `json:"version"`
	Options
	// ID starts the name of everything that the provider keeps for this VM.
	ID          string `json:"id"`
	Arch        string `json:"arch"`
	CloudImage  bool   `json:"cloudImage"`
	Firmware    string `json:"firmware,omitempty"`
	BootSeconds int    `json:"bootSeconds"`
	// SSHPort and APIPort are on the host's loopback, for the providers that forward.
	SSHPort int `json:"sshPort,omitempty"`
	APIPort int `json:"apiPort,omitempty"`
	// API is where the API server was last reached.
	API string `json:"api,omitempty"`
}

func (m Machine) path(name string) string { return filepath.Join(m.Dir, name) }

// Log is the path of the output of Vagrant and the guest.
func (m Machine) Log() string { return m.path(logFile) }

// SSHConfig is the path of an ssh configuration in which the guest is the host "default".
func (m Machine) SSHConfig() string { return m.path(sshConfigFile) }

// id differs between two people's instances of the same name.
func (m Machine) id() string {
	return fmt.Sprintf("cage-%s-%.4x", m.Name, sha256.Sum256([]byte(m.Dir)))
}

func (m Machine) getenv(name string) string {
	for _, entry := range slices.Backward(m.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// readState returns the zero state for a VM that Vagrant has never been told of.
func (m Machine) readState() (state, error) {
	return stored.Read[state](m.path(stateFile), stateVersion)
}

// writeState also writes this cage's Vagrantfile, which goes with that format.
func (m Machine) writeState(s state) error {
	s.Version = stateVersion
	vagrantfile, err := vagrant.Files.ReadFile(vagrant.Vagrantfile)
	if err != nil {
		return err
	}
	if err := errors.Join(m.write(sshDefaultsFile, nil), m.write(vagrant.Vagrantfile, vagrantfile)); err != nil {
		return err
	}
	return stored.Write(m.path(stateFile), s)
}

func (m Machine) write(name string, content []byte) error {
	return stored.WriteFile(m.path(name), content)
}

func (m Machine) lock() (*flock.Flock, error) {
	if err := os.MkdirAll(m.Dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(m.path(lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the VM's folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another cage is changing instance %q", m.Name)
	}
	return lock, nil
}

// Running asks Vagrant, which takes seconds, only if the API's port does not answer.
func (m Machine) Running(ctx context.Context) (bool, error) {
	s, err := m.readState()
	if err != nil {
		return false, err
	}
	if s.API != "" {
		if conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", s.API); err == nil {
			return true, conn.Close()
		}
	}
	status, err := m.status(ctx, s)
	return status.running(), err
}

// Down shuts the VM down, and keeps its disk.
func (m Machine) Down(ctx context.Context) error {
	return m.change(func(s state) error {
		if _, err := m.vagrant(ctx, s.Provider, "halt"); err != nil {
			return err
		}
		s.API = "" // Something else may get that address.
		return m.writeState(s)
	})
}

// Destroy removes the VM, its disk and its box. The folder stays.
func (m Machine) Destroy(ctx context.Context) error {
	return m.change(func(s state) error {
		if _, err := m.vagrant(ctx, s.Provider, "destroy", "--force"); err != nil {
			return err
		}
		return m.removeBox(ctx, s)
	})
}

// change calls do under the lock, unless Vagrant has never been told of the VM.
func (m Machine) change(do func(state) error) error {
	lock, err := m.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	s, err := m.readState()
	if err != nil || s.ID == "" {
		return err
	}
	return do(s)
}
