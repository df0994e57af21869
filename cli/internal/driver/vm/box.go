package vm

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"
)

const (
	qcow2Magic = "QFI\xfb"

	// The seed is a second disk of the box, since libvirt's QEMU could not read a CD in the instance's private folder.
	boxMetadata = `{"provider":"libvirt","disks":[{"path":"` + diskFile + `"},{"path":"` + seedFile + `"}]}`

	userData = `#cloud-config
hostname: cage
locale: false
ssh_pwauth: false
users:
  - name: vagrant
    shell: /bin/bash
    lock_passwd: true
    sudo: ALL=(ALL) NOPASSWD:ALL
    ssh_authorized_keys: [%q]
`
)

// prepare turns a cloud image or a box into what the Vagrantfile names.
func (m Machine) prepare(ctx context.Context, s *state, source string) error {
	var err error
	if s.CloudImage, err = isQCOW2(source); err != nil {
		return err
	}
	if s.CloudImage && !s.usesQEMU() {
		return fmt.Errorf("--box is a cloud image, and --provider %s needs a Vagrant box", s.Provider)
	}
	if err := m.writeState(*s); err != nil {
		return err
	}
	if s.CloudImage {
		if err := m.makeSeed(ctx, s.ID); err != nil {
			return fmt.Errorf("make cloud-init's seed: %w", err)
		}
		defer os.Remove(m.path(boxFile))
		if err := m.packBox(ctx, source); err != nil {
			return fmt.Errorf("pack the box: %w", err)
		}
		source = m.path(boxFile)
	}
	args := []string{"box", "add", "--force", "--name", s.boxName(), source}
	if s.usesQEMU() {
		args = append(args, "--provider", Libvirt)
	} else if s.Provider != VMware { // Which takes several formats.
		args = append(args, "--provider", s.Provider)
	}
	_, err = m.vagrant(ctx, s.Provider, args...)
	return err
}

func isQCOW2(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	magic := make([]byte, len(qcow2Magic))
	if _, err := io.ReadFull(file, magic); err != nil {
		return false, fmt.Errorf("read %s: %w", path, err)
	}
	return string(magic) == qcow2Magic, nil
}

// makeSeed makes a new SSH key, and the disk from which cloud-init gives it to the user "vagrant".
func (m Machine) makeSeed(ctx context.Context, id string) error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, blockErr := ssh.MarshalPrivateKey(private, "")
	authorized, keyErr := ssh.NewPublicKey(public)
	folder := m.path("seed")
	// QEMU can present a folder as a FAT disk, which spares the host an ISO tool.
	drive, driveErr := json.Marshal(struct {
		Driver string `json:"driver"`
		Dir    string `json:"dir"`
		Label  string `json:"label"`
		Floppy bool   `json:"floppy"`
	}{"vvfat", folder, "CIDATA", true})
	if err := errors.Join(blockErr, keyErr, driveErr); err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	if err := errors.Join(
		m.write(keyFile, pem.EncodeToMemory(block)),
		m.write("seed/meta-data", fmt.Appendf(nil, "instance-id: %s\nlocal-hostname: cage\n", id)),
		m.write("seed/user-data", fmt.Appendf(nil, userData, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(authorized))))),
	); err != nil {
		return err
	}
	_, err = m.run(ctx, call{program: "qemu-img", args: []string{"convert", "-O", "qcow2", "json:" + string(drive), m.path(seedFile)}, logged: true})
	return err
}

func (m Machine) packBox(ctx context.Context, image string) error {
	_ = os.Remove(m.path(diskFile)) // A killed cage may have left it.
	defer os.Remove(m.path(diskFile))
	if err := errors.Join(os.Symlink(image, m.path(diskFile)), m.write(metadataFile, []byte(boxMetadata))); err != nil {
		return err
	}
	_, err := m.run(ctx, call{program: "tar", args: []string{"-chf", m.path(boxFile), "-C", m.Dir, metadataFile, diskFile, seedFile}})
	return err
}
