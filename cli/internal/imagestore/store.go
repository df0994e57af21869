// Package imagestore keeps cage's images in a node's containerd, through ctr.
package imagestore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/hosttool"
	"cage.dev/cage/cli/internal/images"
)

const (
	// pinLabel keeps the kubelet from collecting an image that it could not pull again.
	pinLabel = "io.cri-containerd.pinned=pinned"
	// doneLabel is set last: containerd lists an image before it has unpacked it.
	doneLabel = "cage.dev/imported=true"
)

// Ctr runs ctr on a node, in the kubelet's namespace.
type Ctr func(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args []string) error

// Command is the Ctr that runs a command on this machine.
func Command(env []string, command ...string) Ctr {
	return func(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args []string) error {
		cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], args)...)
		cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, stdin, stdout, stderr
		return cmd.Run()
	}
}

// Store is a node's containerd.
type Store struct {
	Ctr Ctr
	// PauseAlias is the name under which containerd looks for the pause image, if it is to use cage's.
	PauseAlias string
}

// storedImage is one name of an image. containerd adds a "sha256:" name to each.
type storedImage struct {
	ref, digest string
	done        bool
}

// alias reports whether this is a name by digest, which containerd adds.
func (i storedImage) alias() bool { return strings.Contains(i.ref, "sha256:") }

// Ensure imports and pins the images that the store lacks.
func (s Store) Ensure(ctx context.Context, wanted []images.Image, step func(name string)) error {
	stored, err := s.list(ctx)
	if err != nil {
		return err
	}
	find := func(ref string) storedImage {
		if i := slices.IndexFunc(stored, func(image storedImage) bool { return image.ref == ref }); i >= 0 {
			return stored[i]
		}
		return storedImage{}
	}
	for _, image := range wanted {
		have := find(image.Ref)
		if !have.done {
			step("Importing the " + image.Name + " image")
			if err := s.add(ctx, image); err != nil {
				return fmt.Errorf("import %s: %w", image.Ref, err)
			}
		}
		if image.Name == images.PauseName && (!have.done || find(s.PauseAlias).digest != have.digest) {
			if _, err := s.run(ctx, nil, "images", "tag", "--local", "--force", image.Ref, s.PauseAlias); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s Store) add(ctx context.Context, image images.Image) error {
	blobs, err := s.run(ctx, nil, "content", "list", "--quiet")
	if err != nil {
		return err
	}
	have := map[string]bool{}
	for digest := range strings.FieldsSeq(blobs) {
		have[digest] = true
	}
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := image.WriteArchive(w, have)
		w.CloseWithError(err)
		written <- err
	}()
	err = s.importArchive(ctx, r)
	r.Close()
	if writeErr := <-written; writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	if err != nil {
		return err
	}
	return s.pin(ctx, image.Ref)
}

func (s Store) importArchive(ctx context.Context, archive io.Reader) error {
	return s.stream(ctx, archive, io.Discard, "images", "import", "--local", "-")
}

func (s Store) pin(ctx context.Context, ref string) error {
	_, err := s.run(ctx, nil, "images", "label", ref, pinLabel, doneLabel)
	return err
}

// Prune removes cage's images that are neither current, nor derived from a current one, nor in use.
func (s Store) Prune(ctx context.Context, current []images.Image, inUse []string) error {
	keep := append([]string{s.PauseAlias}, inUse...)
	for _, image := range current {
		keep = append(keep, image.Ref)
	}
	stored, err := s.list(ctx)
	if err != nil {
		return err
	}
	for _, image := range stored {
		if slices.ContainsFunc(current, func(base images.Image) bool { return images.DerivedFrom(image.ref, base.Ref) }) {
			keep = append(keep, image.ref)
		}
	}
	return s.remove(ctx, staleImages(stored, keep))
}

func (s Store) remove(ctx context.Context, refs []string) (err error) {
	if len(refs) > 0 {
		_, err = s.run(ctx, nil, append([]string{"images", "remove"}, refs...)...)
	}
	return err
}

// staleImages returns cage's names outside keep.
func staleImages(stored []storedImage, keep []string) []string {
	return withAliases(stored, func(ref string) bool { return images.Own(ref) && !slices.Contains(keep, ref) })
}

// withAliases returns the names to drop, and the names by digest that would otherwise hold on to their content.
func withAliases(stored []storedImage, drop func(ref string) bool) []string {
	var stale []string
	dropped, held := map[string]bool{}, map[string]bool{}
	for _, image := range stored {
		switch {
		case drop(image.ref):
			stale = append(stale, image.ref)
			dropped[image.digest] = true
		case !image.alias():
			held[image.digest] = true
		}
	}
	for _, image := range stored {
		if image.alias() && !drop(image.ref) && dropped[image.digest] && !held[image.digest] {
			stale = append(stale, image.ref)
		}
	}
	return stale
}

// Names lists the images, but for one of cage's whose import was cut short.
func (s Store) Names(ctx context.Context) ([]string, error) {
	stored, err := s.list(ctx)
	var names []string
	for _, image := range stored {
		if image.done || !images.Own(image.ref) {
			names = append(names, image.ref)
		}
	}
	return names, err
}

func (s Store) list(ctx context.Context) ([]storedImage, error) {
	table, err := s.run(ctx, nil, "images", "list")
	return parseImages(table), err
}

// parseImages reads ctr's table: REF TYPE DIGEST SIZE PLATFORMS LABELS.
func parseImages(table string) []storedImage {
	var stored []storedImage
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[0] != "REF" {
			labels := strings.Split(fields[len(fields)-1], ",")
			stored = append(stored, storedImage{ref: fields[0], digest: fields[2], done: slices.Contains(labels, doneLabel)})
		}
	}
	return stored
}

func (s Store) run(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var out strings.Builder
	err := s.stream(ctx, stdin, &out, args...)
	return out.String(), err
}

func (s Store) stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var stderr bytes.Buffer
	err := s.Ctr(ctx, stdin, stdout, &stderr, args)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("ctr %s %s: %w: %s", args[0], args[1], err, hosttool.LastWords(stderr.Bytes()))
	}
	return nil
}

// PullEnv is the environment in which containerd reaches registries as the sidecars reach the
// internet. caDir is a folder on the node that holds u.ExtraCAs.
func PullEnv(u policy.Uplink, caDir string) (env []string) {
	if u.ExtraCAs != "" {
		env = append(env, "SSL_CERT_DIR=/etc/ssl/certs:"+caDir) // The system's bundle is read all the same.
	}
	if u.Proxy != "" {
		env = append(env, "HTTP_PROXY="+u.Proxy, "HTTPS_PROXY="+u.Proxy, "NO_PROXY="+strings.Join(u.NoProxy, ","))
	}
	return env
}
