//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/sites"
)

// startPostgres starts as root and then becomes its own user, as the official image does.
const startPostgres = `PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; export PGDATA=/var/lib/postgresql/data
chown postgres /var/lib/postgresql
as="setpriv --reuid postgres --regid postgres --init-groups"
[ -s $PGDATA/PG_VERSION ] || { $as initdb --no-sync --auth=trust; echo 'host all all all trust' >>$PGDATA/pg_hba.conf; }
exec $as postgres -k /tmp -h '*'`

// greeter makes an apt repository with one package, which gives a file to another user as it is installed.
const greeter = `mkdir -p package/DEBIAN package/usr/bin packages.example.com
printf 'Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: cage\nDescription: greets\n' >package/DEBIAN/control
printf '#!/bin/sh\necho hello\n' >package/usr/bin/greeter
printf '#!/bin/sh -e\nuseradd greeter\nchown greeter /usr/bin/greeter\n' >package/DEBIAN/postinst
chmod -R 755 package; cd packages.example.com; dpkg-deb --build ../package greeter.deb
{ cat ../package/DEBIAN/control; echo "Filename: greeter.deb"; echo "Size: $(stat -c %s greeter.deb)"; echo "SHA256: $(sha256sum <greeter.deb | cut -c-64)"; } >Packages
printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum <Packages | cut -c-64)" "$(stat -c %s Packages)" >Release`

// publishImages fills the simulated Docker Hub, and an apt repository. The images share one layer, which is quick to pull.
func (b box) publishImages() {
	system, err := b.Debian(b.boundedForBuild(), "apt", "ca-certificates", "curl", "nftables", "postgresql", "redis-server", "wget")
	b.must(err)
	for name, command := range map[string][]string{
		"debian": {"bash"}, "private/tools": {"bash"}, "postgres": {"sh", "-ec", startPostgres}, "redis": {"redis-server", "--protected-mode", "no"},
	} {
		b.must(b.World.AddImage(sites.Image{Name: name, System: system, Config: v1.Config{Cmd: command}}))
	}
	pack := exec.Command("sh", "-ec", greeter)
	pack.Dir = b.TempDir()
	b.ok(rig.Run(pack, ""))
	b.must(b.World.Publish(pack.Dir))
}

// stackFiles are a project with a compose file.
func (b box) stackFiles() map[string]string {
	paths, _ := filepath.Glob("testdata/stack/*")
	files := map[string]string{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		b.must(err)
		files[filepath.Base(path)] = string(content)
	}
	return files
}

// contained makes of a script one that runs it in a container, with flags for "docker run".
func contained(flags, script string) string {
	return "export M; docker run --rm -i -e M " + flags + " debian bash -euo pipefail <<'END'\n" + script + "\nEND"
}
