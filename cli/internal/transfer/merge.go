package transfer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// maxNamed bounds the files that a refusal names.
const maxNamed = 20

// merge moves a staged copy into its target. It follows no link on either side.
type merge struct {
	Result
	from, to string
	// folders are those to make, and differ is what they or Written would replace.
	folders, differ []string
}

// plan judges name, and all below it. merging says whether the target has name's parent as a real folder.
func (m *merge) plan(name string, merging bool) error {
	from, to := filepath.Join(m.from, name), filepath.Join(m.to, name)
	ours, err := os.Lstat(from)
	if err != nil {
		return err
	}
	var theirs fs.FileInfo
	if merging {
		if theirs, err = os.Lstat(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	isFolder := theirs != nil && theirs.IsDir()
	switch {
	case ours.IsDir() && (isGitDir(from) || (isFolder && isGitDir(from, to))):
		if name == "." {
			return ErrGit(m.to)
		}
		m.LeftOut = append(m.LeftOut, "git's own "+name)
		return nil
	case isFolder && !ours.IsDir():
		return fmt.Errorf("nothing was copied, since a file cannot replace the folder %q", to)
	case theirs != nil && !isFolder:
		if same, err := alike(from, to, ours, theirs); same || err != nil {
			return err
		}
		m.differ = append(m.differ, name)
	}
	if !ours.IsDir() {
		m.Written = append(m.Written, name)
		return nil
	}
	if !isFolder {
		m.folders = append(m.folders, name)
	}
	entries, err := os.ReadDir(from)
	for i := 0; err == nil && i < len(entries); i++ {
		err = m.plan(path.Join(name, entries[i].Name()), isFolder)
	}
	return err
}

func (m *merge) apply(force bool) (Result, error) {
	if len(m.differ) > 0 && !force {
		var names []string
		for _, name := range m.differ[:min(len(m.differ), maxNamed)] {
			if name == "." {
				name = filepath.Base(m.to)
			}
			names = append(names, strconv.Quote(name))
		}
		if more := len(m.differ) - len(names); more > 0 {
			names = append(names, fmt.Sprintf("and %d more", more))
		}
		return Result{}, fmt.Errorf("nothing was copied, since it would replace what differs: %s; add --force to do that", strings.Join(names, ", "))
	}
	for _, name := range m.folders {
		to := filepath.Join(m.to, name)
		if slices.Contains(m.differ, name) {
			_ = os.Remove(to) // If it stays, Mkdir says so.
		}
		if err := os.Mkdir(to, 0o755); err != nil {
			return Result{}, err
		}
	}
	for _, name := range m.Written {
		if err := os.Rename(filepath.Join(m.from, name), filepath.Join(m.to, name)); err != nil {
			return Result{}, err
		}
	}
	return m.Result, nil
}

// alike compares as git does: by kind, content and the right to execute.
func alike(from, to string, ours, theirs fs.FileInfo) (bool, error) {
	if ours.Mode().Type() != theirs.Mode().Type() || ours.Size() != theirs.Size() {
		return false, nil
	}
	read := os.Readlink
	if ours.Mode().IsRegular() {
		if (ours.Mode()^theirs.Mode())&0o100 != 0 {
			return false, nil
		}
		read = digest
	}
	a, err := read(from)
	b, unreadable := read(to)
	return a == b && unreadable == nil, err
}

func digest(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return string(hash.Sum(nil)), err
}
