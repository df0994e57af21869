package transfer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// StagingPrefix starts the name of the folder that holds a copy until all of it has come.
const StagingPrefix = ".cage-cp-"

// Result is what became of a copy. Its names are relative to the target, which is ".".
type Result struct {
	// Written are the files and links that are new, or were replaced.
	Written []string
	// LeftOut tells in words of git's folders, and of the links that could lead into one or out of the target.
	LeftOut []string
}

// Unpack makes target from a stream that anyone may have written. It writes nothing outside target or
// in a .git, and replaces what differs only with force. It changes nothing until it has judged the whole copy.
func Unpack(r io.Reader, target string, force bool) (Result, error) {
	if err := OutsideGit(target); err != nil {
		return Result{}, err
	}
	archive := tar.NewReader(io.MultiReader(r, brokenOff{}))
	top, err := archive.Next()
	if err != nil {
		return Result{}, fmt.Errorf("read the copy: %w", err)
	}
	if top.Typeflag != tar.TypeReg && top.Typeflag != tar.TypeDir {
		return Result{}, errors.New("only a file or a folder can be copied")
	}
	// The copy waits on the target's file system, so that it treats names alike and moves by a rename.
	dir, name := filepath.Split(strings.TrimRight(target, "/"))
	beside := resolve(dir)
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		target = resolve(target)
		beside = target
	} else {
		target = filepath.Join(beside, name)
	}
	staging, err := os.MkdirTemp(beside, StagingPrefix)
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(staging)
	m := merge{from: filepath.Join(staging, "copy"), to: target}
	if m.LeftOut, err = stage(archive, top, m.from); err != nil {
		return Result{}, err
	}
	if err := m.plan(".", true); err != nil {
		return Result{}, err
	}
	return m.apply(force)
}

// brokenOff follows the stream. A whole archive has an end mark, so nothing reads this far.
type brokenOff struct{}

func (brokenOff) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }

// stage writes the archive, whose first entry is top, at a new path.
func stage(archive *tar.Reader, top *tar.Header, at string) (leftOut []string, err error) {
	if top.Typeflag == tar.TypeReg {
		return nil, writeFile(os.OpenFile, at, top, archive)
	}
	if err := os.Mkdir(at, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(at) // It lets neither ".." nor a link lead out.
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return leftOut, nil
		} else if err != nil {
			return nil, err
		}
		switch name := header.Name; {
		case !fs.ValidPath(name):
			err = fmt.Errorf("the copy holds the path %q, which leads outside it", name)
		case NamesGit(path.Dir(name)): // Its folder has been told of.
		case NamesGit(name) || header.Typeflag == gitsOwn:
			leftOut = append(leftOut, "git's own "+name)
		case header.Typeflag == tar.TypeDir:
			err = root.MkdirAll(name, 0o755)
		case header.Typeflag == tar.TypeReg:
			err = writeFile(root.OpenFile, name, header, archive)
		case header.Typeflag == tar.TypeSymlink && !NamesGit(header.Linkname) && staysInside(root, name, header.Linkname):
			err = root.Symlink(header.Linkname, name)
		default:
			leftOut = append(leftOut, "the link "+name)
		}
		if err != nil {
			return nil, err
		}
	}
}

// staysInside judges a link by its text, which is sound only if no link lies above
// it and it climbs only at its start: "link/.." is not where it seems to be.
func staysInside(root *os.Root, name, link string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := root.Lstat(dir); err != nil || !info.IsDir() {
			return false
		}
	}
	tidy := path.Clean(link)
	return !path.IsAbs(link) && (link == tidy || link == "./"+tidy || link == tidy+"/") && filepath.IsLocal(path.Join(path.Dir(name), link))
}

// writeFile makes a new file, so it never writes through a link.
func writeFile(open func(string, int, fs.FileMode) (*os.File, error), name string, header *tar.Header, content io.Reader) error {
	file, err := open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, header.FileInfo().Mode().Perm()|0o400)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
