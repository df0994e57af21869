// Package instance keeps each instance's folder: its record and its kubeconfig.
package instance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"

	"cage.dev/cage/internal/stored"
)

// Default is the instance that commands use without -I.
const Default = "default"

var validName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)

// Store is the folder that holds all instances.
type Store struct {
	// Home is $CAGE_HOME.
	Home string
	// uid and gid are the user's when cage runs under sudo, and else -1.
	uid, gid int
}

// Open finds the store. Under sudo it is that of the user who ran sudo.
func Open(getenv func(string) string) (Store, error) {
	s := Store{Home: getenv("CAGE_HOME"), uid: -1, gid: -1}
	home := getenv("HOME")
	if uid, err := strconv.Atoi(getenv("SUDO_UID")); err == nil && os.Geteuid() == 0 {
		if s.gid, err = strconv.Atoi(getenv("SUDO_GID")); err != nil {
			return Store{}, errors.New("SUDO_UID is set without SUDO_GID")
		}
		s.uid, home = uid, ""
		if person, err := user.LookupId(strconv.Itoa(uid)); err == nil {
			home = person.HomeDir
		}
	}
	switch state := getenv("XDG_STATE_HOME"); {
	case s.Home != "":
	case filepath.IsAbs(state):
		s.Home = filepath.Join(state, "cage")
	case home != "":
		s.Home = filepath.Join(home, ".local", "state", "cage")
	default:
		return Store{}, errors.New("cannot find a home folder, and CAGE_HOME is not set")
	}
	var err error
	s.Home, err = filepath.Abs(s.Home)
	return s, err
}

// Instance returns the instance of that name, which need not exist.
func (s Store) Instance(name string) (Instance, error) {
	if !validName.MatchString(name) {
		return Instance{}, fmt.Errorf("invalid instance name %q: use up to 40 lower-case letters, digits and hyphens", name)
	}
	return Instance{Name: name, Dir: filepath.Join(s.Home, name), store: s}, nil
}

func (s Store) Names() []string {
	entries, _ := os.ReadDir(s.Home) // No folder, no instances.
	var names []string
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(s.Home, entry.Name(), recordFile)); err == nil {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Write stores a private file of the user's below Home.
func (s Store) Write(path string, data []byte) error {
	if err := s.mkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	if err := stored.WriteFile(path, data); err != nil {
		return err
	}
	return os.Lchown(path, s.uid, s.gid)
}

// mkdirAll is os.MkdirAll that gives each folder it makes to the user.
func (s Store) mkdirAll(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.mkdirAll(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Lchown(dir, s.uid, s.gid)
}
