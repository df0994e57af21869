// Package transfer moves a file or a folder into or out of a sandbox, as a tar stream.
package transfer

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// gitsOwn is the type of an entry that stands for a .git, so that the receiver can say that it was left out.
const gitsOwn = tar.TypeFifo

// Pack writes source, under the name ".". It leaves out devices, sockets and pipes, and of git's folders sends only the names.
func Pack(w io.Writer, source string) error {
	if err := OutsideGit(source); err != nil {
		return err
	}
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	err = filepath.Walk(source, func(file string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return err
		}
		link, _ := os.Readlink(file) // It is empty for all but a link.
		header, err := tar.FileInfoHeader(info, link)
		name, nameErr := filepath.Rel(source, file)
		if err := errors.Join(err, nameErr); err != nil {
			return err
		}
		header.Name, header.Uname, header.Gname = filepath.ToSlash(name), "", ""
		if isDotGit(info.Name()) || (info.IsDir() && isGitDir(file)) {
			if err := archive.WriteHeader(&tar.Header{Name: header.Name, Typeflag: gitsOwn}); err != nil || !info.IsDir() {
				return err
			}
			return fs.SkipDir
		}
		if err := archive.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
			return err
		}
		content, err := os.Open(file)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.CopyN(archive, content, header.Size)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// Target is where cp(1) would put source: in destination if that is a folder, else at it.
func Target(source, destination string) string {
	if info, err := os.Stat(destination); err == nil && info.IsDir() {
		if name := path.Base(source); name != ".." {
			return filepath.Join(destination, name)
		}
	}
	return destination
}
