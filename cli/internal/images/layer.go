package images

import (
	"archive/tar"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// layer is a tar archive that is never compressed: it only travels within one
// machine, where gzip would cost far more time than the copy.
type layer struct {
	digest v1.Hash
	size   int64
	open   func() (io.ReadCloser, error)
}

func (l layer) Digest() (v1.Hash, error)             { return l.digest, nil }
func (l layer) DiffID() (v1.Hash, error)             { return l.digest, nil }
func (l layer) Compressed() (io.ReadCloser, error)   { return l.open() }
func (l layer) Uncompressed() (io.ReadCloser, error) { return l.open() }
func (l layer) Size() (int64, error)                 { return l.size, nil }
func (l layer) MediaType() (types.MediaType, error)  { return types.OCIUncompressedLayer, nil }

// entry is one member of a small layer, under an absolute name.
type entry struct {
	header tar.Header
	text   string
	source string // If set, the file that gives the content.
}

func textFile(name, text string) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(text))}, text: text}
}

func ownedDir(name string, id int) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755, Uid: id, Gid: id}}
}

// programLayer holds the program at source, installed as target.
func programLayer(source, target string, hasLoader bool) (v1.Layer, error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, fmt.Errorf("find a program for the images: %w", err)
	}
	if err := checkStatic(source, hasLoader); err != nil {
		return nil, err
	}
	return entriesLayer(entry{header: tar.Header{Typeflag: tar.TypeReg, Name: target, Mode: 0o755, Size: info.Size()}, source: source})
}

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// checkStatic catches early what would be an obscure exec failure in a pod.
// A position-independent Go program needs no library but still names a loader,
// so it runs only where the image has one.
func checkStatic(program string, hasLoader bool) error {
	file, err := elf.Open(program)
	if err != nil {
		return fmt.Errorf("%s is not a Linux program: %w", program, err)
	}
	defer file.Close()
	if want := machines[runtime.GOARCH]; want != 0 && file.Machine != want {
		return fmt.Errorf("%s is not built for %s", program, runtime.GOARCH)
	}
	libraries, _ := file.ImportedLibraries() // Packaging can spoil the table of sections, which no loader reads.
	needsLoader := slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if len(libraries) > 0 || (needsLoader && !hasLoader) {
		return fmt.Errorf("%s is linked dynamically, and the images need a static build", program)
	}
	return nil
}

// entriesLayer makes its archive anew for each reader, so nothing is stored.
func entriesLayer(entries ...entry) (v1.Layer, error) {
	stream := func() io.ReadCloser {
		r, w := io.Pipe()
		go func() { w.CloseWithError(writeEntries(w, entries)) }()
		return r
	}
	digest, size, err := v1.SHA256(stream())
	if err != nil {
		return nil, fmt.Errorf("pack %s: %w", entries[0].header.Name, err)
	}
	return layer{digest: digest, size: size, open: func() (io.ReadCloser, error) { return stream(), nil }}, nil
}

func writeEntries(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	written := map[string]bool{}
	for _, e := range entries {
		e.header.Name = strings.TrimPrefix(e.header.Name, "/")
		for i, c := range strings.TrimSuffix(e.header.Name, "/") {
			if parent := e.header.Name[:i]; c == '/' && !written[parent] {
				written[parent] = true
				if err := ownedDir(parent, 0).write(archive); err != nil {
					return err
				}
			}
		}
		if err := e.write(archive); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (e entry) write(archive *tar.Writer) error {
	e.header.ModTime = time.Unix(0, 0)
	if err := archive.WriteHeader(&e.header); err != nil {
		return err
	}
	if e.source == "" {
		_, err := io.Copy(archive, strings.NewReader(e.text))
		return err
	}
	file, err := os.Open(e.source)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(archive, file)
	return err
}
