package images

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// FullName formats an image's name as a node does: "redis:7" is "docker.io/library/redis:7".
func FullName(text string) (string, error) {
	ref, err := name.ParseReference(text)
	if err != nil || strings.HasPrefix(text, "-") {
		return "", fmt.Errorf("%.200q is not an image's name", text)
	}
	if rest, found := strings.CutPrefix(ref.Name(), name.DefaultRegistry+"/"); found {
		return "docker.io/" + rest, nil
	}
	return ref.Name(), nil
}

// Unzip returns r's content, without gzip's compression if it has that.
func Unzip(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 1<<20)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // The next read gives any error again.
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

// ArchiveNames returns the names under which containerd imports the images of an OCI or a
// Docker archive. It refuses an archive with none, and a name of cage's. An entry without a name, such as an attestation, is passed over.
func ArchiveNames(archive io.Reader) ([]string, error) {
	const layoutFile, indexFile, dockerFile = "/oci-layout", "/index.json", "/manifest.json"
	files, err := readFiles(archive, layoutFile, indexFile, dockerFile)
	var names []string
	switch {
	case err != nil:
		return nil, fmt.Errorf("it is not a whole tar archive: %w", err)
	case files[layoutFile] != nil:
		names, err = ociNames(files[indexFile])
	case files[dockerFile] != nil:
		names, err = dockerNames(files[dockerFile])
	default:
		return nil, errors.New("it has neither oci-layout nor manifest.json, so it is no image archive")
	}
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, errors.New("its image has no name")
	}
	for _, text := range names {
		if full, err := FullName(text); err != nil {
			return nil, err
		} else if Own(full) {
			return nil, fmt.Errorf("the name %q is kept for cage's own images", text)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// Own reports whether ref names an image that cage made for a node.
func Own(ref string) bool { return strings.HasPrefix(ref, Registry+"/") }

func ociNames(document []byte) (names []string, err error) {
	var index v1.IndexManifest
	if err := json.Unmarshal(document, &index); err != nil {
		return nil, fmt.Errorf("read its index.json: %w", err)
	}
	for _, image := range index.Manifests {
		text := image.Annotations["io.containerd.image.name"]
		// This one may be a bare tag, which names no repository.
		if ref := image.Annotations["org.opencontainers.image.ref.name"]; text == "" && strings.ContainsAny(ref, "/:@") {
			text = ref
		}
		if text != "" {
			names = append(names, text)
		}
	}
	return names, nil
}

func dockerNames(document []byte) (names []string, err error) {
	var manifest []struct{ RepoTags []string }
	if err := json.Unmarshal(document, &manifest); err != nil {
		return nil, fmt.Errorf("read its manifest.json: %w", err)
	}
	for _, image := range manifest {
		for _, tag := range image.RepoTags {
			full, err := FullName(tag)
			if err != nil {
				return nil, err
			}
			names = append(names, full)
		}
	}
	return names, nil
}
