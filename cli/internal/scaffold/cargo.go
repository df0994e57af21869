package scaffold

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// cargoConfig is the part of Cargo's config.toml that names registries.
type cargoConfig struct {
	Source map[string]struct {
		Registry    string
		ReplaceWith string `toml:"replace-with"`
	}
	Registries map[string]struct{ Index string }
}

// cargo reads Cargo's files: "cargo config" is not stable, and rustup's cargo may fetch a toolchain.
func (d *drafter) cargo(context.Context) {
	if !d.uses("Cargo", "Cargo.toml") {
		return
	}
	home := cmp.Or(d.machine.getenv("CARGO_HOME"), filepath.Join(d.machine.getenv("HOME"), ".cargo"))
	downloads := d.cargoDownloads(home)
	replaced := false
	for _, file := range []struct {
		source, text string
		from         origin
	}{
		{"Cargo, from .cargo/config.toml", d.read(".cargo/config.toml", maxSettings), public},
		{"Cargo, from your config.toml", cmp.Or(d.machine.file(home, "config"), d.machine.file(home, "config.toml")), chosen},
	} {
		var config cargoConfig
		if toml.Unmarshal([]byte(file.text), &config) != nil {
			d.leave("%s: it is malformed", file.source)
			continue
		}
		var indexes []string
		for _, source := range config.Source {
			indexes, replaced = append(indexes, source.Registry), replaced || source.ReplaceWith != ""
		}
		for _, registry := range config.Registries {
			indexes = append(indexes, registry.Index)
		}
		indexes = slices.DeleteFunc(slices.Sorted(slices.Values(indexes)), func(index string) bool { return index == "" })
		for _, index := range indexes[:min(len(indexes), maxAlike)] {
			m, ok := d.allowMirror(file.source, index, file.from)
			name, _, _ := strings.Cut(m.host, ":")
			if address := downloads[name]; ok && address != "" {
				d.allowMirror(file.source, address, file.from)
			}
			if ok && file.from == chosen {
				d.leave("%s: %s has a rule, but only the repository's .cargo/config.toml can tell Cargo to use it", file.source, m.host)
			}
		}
	}
	if !replaced {
		d.allowReads("Cargo's default", "index.crates.io", "static.crates.io")
	}
}

// cargoDownloads maps the host of each sparse index that Cargo has used to the address of its crates.
func (d *drafter) cargoDownloads(home string) map[string]string {
	dir, downloads := filepath.Join(home, "registry", "index"), map[string]string{}
	entries, _ := os.ReadDir(dir) // Cargo may never have run.
	for _, entry := range entries {
		var config struct{ DL string }
		hash := strings.LastIndex(entry.Name(), "-")
		if json.Unmarshal([]byte(d.machine.file(dir, entry.Name(), "config.json")), &config) == nil && hash > 0 {
			downloads[entry.Name()[:hash]] = config.DL
		}
	}
	return downloads
}
