//go:build linux

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"cage.dev/cage/api/layout"
)

// trustDir is where a container has the sandbox's CA. Under /dev it leaves no trace in an image, and
// covering the system's own store would break the installation of ca-certificates.
const trustDir = "/dev/cage"

// crun makes each container, build step and exec trust the egress, and then becomes crun. A pod is given no cgroups to manage.
func crun(args []string) (err error) {
	for i := 1; i < len(args) && err == nil; i++ {
		switch args[i-1] {
		case "--bundle":
			err = edit(filepath.Join(args[i], "config.json"), func(spec *specs.Spec) {
				fit(spec)
				trustInContainer(spec)
			})
		case "--process":
			err = edit(args[i], trustInProcess)
		}
	}
	if err != nil {
		return err
	}
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--systemd-cgroup" })
	return syscall.Exec("/usr/bin/crun", append([]string{"crun", "--cgroup-manager=disabled"}, args...), os.Environ())
}

func edit[T any](path string, change func(*T)) error {
	var value T
	document, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(document, &value)
	}
	if err != nil {
		return err
	}
	change(&value)
	if document, err = json.Marshal(value); err != nil {
		return err
	}
	return os.WriteFile(path, document, 0o600)
}

// fit replaces what Podman asks for as root, and the engine's user namespace does not allow, by the nearest that it does.
func fit(spec *specs.Spec) {
	spec.Linux.Resources = nil
	shares := func(kind specs.LinuxNamespaceType) bool {
		return !slices.ContainsFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == kind })
	}
	for i := range spec.Mounts {
		switch m := &spec.Mounts[i]; {
		case m.Type == "sysfs", m.Type == "cgroup":
			m.Options = append(slices.DeleteFunc(m.Options, func(option string) bool { return option == "rw" }), "ro")
		case m.Type == "proc" && shares(specs.PIDNamespace), m.Type == "mqueue" && shares(specs.IPCNamespace):
			m.Type, m.Source, m.Options = "bind", m.Destination, []string{"rbind"}
		}
	}
}

func trustInContainer(spec *specs.Spec) {
	trustInProcess(spec.Process)
	if slices.ContainsFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == "/dev" && m.Type != "tmpfs" }) {
		return // It has the engine's own /dev, where nothing can be added.
	}
	for _, file := range []string{
		layout.KitDir + "/" + layout.BundleName, layout.KitDir + "/" + layout.TrustStoreName, "/etc/cage-engine/apt.conf", "/etc/cage-engine/wgetrc",
	} {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: trustDir + "/" + filepath.Base(file), Source: file, Type: "bind", Options: []string{"bind"}})
	}
}

// trustInProcess keeps a variable of the image's or the user's, unless that names the system's store.
func trustInProcess(process *specs.Process) {
	set := func(name string, value func(old string) string) {
		i := slices.IndexFunc(process.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
		if i < 0 {
			i, process.Env = len(process.Env), append(process.Env, name+"=")
		}
		process.Env[i] = name + "=" + value(process.Env[i][len(name)+1:])
	}
	file := func(name string) func(string) string {
		return func(old string) string {
			if old == "" || strings.HasPrefix(old, "/etc/ssl/") || strings.HasPrefix(old, "/etc/pki/") {
				return trustDir + "/" + name
			}
			return old
		}
	}
	for _, name := range layout.BundleVariables() {
		set(name, file(layout.BundleName))
	}
	set("APT_CONFIG", file("apt.conf"))
	set("SYSTEM_WGETRC", file("wgetrc"))
	set("JAVA_TOOL_OPTIONS", func(old string) string { // Of two such options, the later wins.
		return strings.TrimSpace("-Djavax.net.ssl.trustStore=" + trustDir + "/" + layout.TrustStoreName + " " + old)
	})
}
