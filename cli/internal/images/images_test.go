package images

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// program returns the headers of a Linux program for this machine, then body.
func program(t *testing.T, segment elf.ProgType, body string) []byte {
	machine := machines[runtime.GOARCH]
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	var b bytes.Buffer
	must(t, binary.Write(&b, binary.LittleEndian, header))
	must(t, binary.Write(&b, binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	return append(b.Bytes(), body...)
}

// newOptions returns programs, and a cache that already holds small Debian layers.
func newOptions(t *testing.T) Options {
	o := Options{BinDir: t.TempDir(), CacheDir: t.TempDir()}
	o.ToolDirs = []string{o.BinDir}
	for _, name := range []string{"cage-pause", "cage-operator", "cage-keeper", "cage-egress", "cage-dispatcher", "cage-gate", "cage-agent", "gh", "tea"} {
		must(t, os.WriteFile(filepath.Join(o.BinDir, name), program(t, elf.PT_LOAD, name), 0o755))
	}
	sidecar, agent := sidecarSystem(), agentSystem()
	for name, key := range map[string]string{sidecar.name: sidecar.key(), agent.name: agent.key(), agentPackagesName: builtInAgents().key()} {
		_, err := layerCache{filepath.Join(o.CacheDir, "layers")}.get(t.Context(), name, key, func(w io.Writer) error {
			return writeEntries(w, []entry{textFile("/debian", name)})
		})
		must(t, err)
	}
	return o
}

func build(t *testing.T, o Options) Set {
	t.Helper()
	set, err := Build(t.Context(), o)
	must(t, err)
	return set
}

type member struct {
	*tar.Header
	content []byte
}

func readArchive(t *testing.T, r io.Reader) []member {
	var members []member
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		must(t, err)
		content, err := io.ReadAll(archive)
		must(t, err)
		members = append(members, member{header, content})
	}
}

func TestTagsFollowContent(t *testing.T) {
	before := build(t, newOptions(t)).All()
	for changed, want := range map[string][]string{
		"":              nil,
		"cage-operator": {"operator"},
		"cage-egress":   {"sidecar"},
		"cage-gate":     {"sidecar"},
		"cage-agent":    {"sidecar"},
		"cage-pause":    {"pause"},
		"gh":            {"agent"},
	} {
		o := newOptions(t)
		must(t, os.Chtimes(filepath.Join(o.BinDir, "cage-agent"), time.Time{}, time.Unix(1e9, 0)))
		if changed != "" {
			must(t, os.WriteFile(filepath.Join(o.BinDir, changed), program(t, elf.PT_LOAD, "new"), 0o755))
		}
		var got []string
		for i, image := range build(t, o).All() {
			if image.Ref != before[i].Ref {
				got = append(got, image.Name)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("images with a new tag after changing %q (-want +got):\n%s", changed, diff)
		}
	}
}

func TestArchivesHoldTheirFiles(t *testing.T) {
	want := map[string]string{
		"pause":    "usr/local/bin/cage-pause",
		"operator": "usr/local/bin/cage-operator",
		"sidecar": `usr/local/bin/cage-agent usr/local/bin/cage-egress usr/local/bin/cage-dispatcher usr/local/bin/cage-gate
			usr/local/bin/cage-keeper usr/share/doc/cage-gate/copyright debian`,
		"agent": "usr/local/bin/gh etc/chromium.d/cage etc/mise/config.toml etc/npmrc etc/profile.d/cage.sh usr/local/bin/corepack usr/bin/tea usr/bin/gh debian",
	}
	for _, image := range build(t, newOptions(t)).All() {
		var archive bytes.Buffer
		must(t, image.WriteArchive(&archive, nil))
		dir := t.TempDir()
		must(t, os.MkdirAll(filepath.Join(dir, "blobs/sha256"), 0o755))
		for _, m := range readArchive(t, &archive) {
			must(t, os.WriteFile(filepath.Join(dir, m.Name), m.content, 0o644))
		}
		index, err := layout.ImageIndexFromPath(dir)
		must(t, err)
		manifest, err := index.IndexManifest()
		must(t, err)
		if name := manifest.Manifests[0].Annotations["io.containerd.image.name"]; name != image.Ref {
			t.Errorf("the archive of %s is named %q", image.Ref, name)
		}
		read, err := index.Image(manifest.Manifests[0].Digest)
		must(t, err)
		var files []string
		for _, m := range readArchive(t, mutate.Extract(read)) {
			if m.Typeflag != tar.TypeDir {
				files = append(files, m.Name)
			}
		}
		if diff := cmp.Diff(strings.Fields(want[image.Name]), files); diff != "" {
			t.Errorf("files of %s (-want +got):\n%s", image.Name, diff)
		}
		config, err := read.ConfigFile()
		must(t, err)
		if user := config.Config.User; user != "65532:65532" && user != "1000:1000" {
			t.Errorf("%s runs as %q", image.Name, user)
		}
	}
}

func TestArchiveLeavesOutKnownLayers(t *testing.T) {
	sidecar := build(t, newOptions(t)).Sidecar
	manifest, err := sidecar.Content.Manifest()
	must(t, err)
	var archive bytes.Buffer
	must(t, sidecar.WriteArchive(&archive, map[string]bool{manifest.Layers[0].Digest.String(): true}))
	written := map[string]bool{}
	for _, m := range readArchive(t, &archive) {
		written[m.Name] = true
	}
	for i, l := range manifest.Layers {
		if got := written[blobName(l.Digest)]; got != (i > 0) {
			t.Errorf("layer %d written: %t", i, got)
		}
	}
}

func TestArchiveRefusesAProgramThatChanged(t *testing.T) {
	for _, body := range []string{"short", "cage-PAUSE", strings.Repeat("long", 1000)} {
		o := newOptions(t)
		pause := build(t, o).Pause
		must(t, os.WriteFile(filepath.Join(o.BinDir, "cage-pause"), program(t, elf.PT_LOAD, body), 0o755))
		var archive bytes.Buffer
		if err := pause.WriteArchive(&archive, nil); err == nil || bytes.Contains(archive.Bytes(), []byte("index.json")) {
			t.Errorf("a body of %d bytes gave an archive with an index, or no error: %v", len(body), err)
		}
	}
}

func TestBuildChecksPrograms(t *testing.T) {
	foreign := program(t, elf.PT_LOAD, "")
	foreign[18] = byte(elf.EM_S390)
	tests := []struct {
		name    string
		content []byte
		want    string
	}{
		{"cage-gate", nil, "cage-gate: no such file"},
		{"cage-agent", []byte("#!/bin/sh\n# A script, and long enough for a header.\n"), "cage-agent is not a Linux program"},
		{"cage-egress", foreign, "cage-egress is not built for"},
		{"cage-operator", program(t, elf.PT_INTERP, ""), "cage-operator is linked dynamically"},
		{"gh", program(t, elf.PT_INTERP, ""), ""},
	}
	for _, tt := range tests {
		o := newOptions(t)
		path := filepath.Join(o.BinDir, tt.name)
		must(t, os.Remove(path))
		if tt.content != nil {
			must(t, os.WriteFile(path, tt.content, 0o755))
		}
		_, err := Build(t.Context(), o)
		if (err == nil) != (tt.want == "") || (err != nil && !strings.Contains(err.Error(), tt.want)) {
			t.Errorf("%s: got %v, want %q", tt.name, err, tt.want)
		}
	}
}
