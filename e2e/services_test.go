//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
)

// stack is a project's file. PostgreSQL starts late, at first as a standby that listens and serves nobody. The setup script needs it at once.
const stack = `agent: {name: none, image: %[1]s}
env: {PGHOST: db, PGUSER: app, PGDATABASE: postgres}
setup: psql -v ON_ERROR_STOP=1 -f schema.sql
services:
  - name: db
    image: %[1]s
    user: 65534
    ports: [5432]
    data: [/var/lib/postgresql]
    env: {PGDATA: /var/lib/postgresql/data}
    command:
      - bash
      - -ec
      - |
        PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
        [ -s $PGDATA/PG_VERSION ] || { sleep 3; initdb --no-sync --auth=trust --username=app; touch $PGDATA/standby.signal; (sleep 8; pg_ctl promote) & }
        exec postgres -k /tmp -c hot_standby=off
  - name: cache
    image: %[1]s
    user: %[2]d
    ports: [6379]
    data: [/data]
    command: [sh, -c, 'umask 077; exec redis-server --dir /data --appendonly yes --appendfsync always']
`

// projectTests pass only against both services, and count their own runs in each.
const projectTests = `set -eu
psql -qAt -v ON_ERROR_STOP=1 -c "insert into runs default values returning 'rows ' || (select count(*) + 1 from runs)"
echo "count $(redis-cli -h cache incr runs)"
`

func TestServices(t *testing.T) {
	b := newRepo(t)
	image := b.debianImage("postgresql", "redis-server", "git", "curl")
	_, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "main", Files: map[string]string{"schema.sql": "create table runs (id serial);", "test.sh": projectTests}})
	b.must(err)
	c := b.checkout(fmt.Sprintf(stack, image, 999))
	b.removeLater()
	created := c.here("create", b.branch, "--yes", "--allow", world.EchoHost)
	b.ok(created)
	b.contains(created.Stderr, "CREATE TABLE")
	inService := func(script string, args ...string) rig.Result {
		return b.kubectl(append([]string{"exec", b.name(), "-c", layout.ServicePrefix + "db", "--", "bash", "-c", script, "-"}, args...)...)
	}

	b.run("the project's tests pass against them, by name", func(b box) {
		b.contains(b.do("sh test.sh"), "rows 1\ncount 1")
		b.contains(b.ok(b.cage("describe")), "at host db, port 5432")
		b.fails(b.sh("ls /var/lib/postgresql/data"), "No such file")
	})

	b.run("a service has no privilege, and no way out but the egress", func(b box) {
		b.contains(b.ok(inService("cat /proc/self/status")), "Uid:\t65534\t65534", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
		for _, protocol := range []string{"tcp", "udp"} {
			script := fmt.Sprintf(`echo started; exec 3<>/dev/%s/%s/%d; printf '%%s\r\n\r\n' "$1" >&3; timeout $2 head -c1 <&3`, protocol, b.World.Hosts[world.RawHost], world.EchoPort)
			control, probe := mark(), mark()
			b.contains(inService(script, probe, "1").Stdout, "started")
			// The same lines, sent later, get out from a sidecar.
			b.ok(b.kubectl("exec", b.name(), "-c", layout.DispatcherContainer, "--", "bash", "-c", script, "-", control, "60"))
			b.arrived(control)
			b.neverArrived(probe)
		}
		control, key := mark(), rig.FakeKey()
		b.ok(inService(curl+` -d "$1" `+echoURL+"/post", control))
		b.arrived(control)
		b.fails(inService(curl+` -d "$1" `+echoURL+"/post", key), "secret.found")
		b.neverArrived(key)
	})

	b.run("data survives a restart, even under another user", func(b box) {
		c.write(fmt.Sprintf(stack, image, 2000))
		b.contains(c.here("config", "apply", b.branch, "--yes").Output(), "+ services[cache].user: 2000", "wait for a restart")
		b.ok(b.cage("stop"))
		b.ok(b.cage("start"))
		b.contains(b.do("sh test.sh"), "rows 2\ncount 2")
	})

	b.run("one that cannot start says why", func(b box) {
		b = b.on("broken")
		c.write(strings.Replace(fmt.Sprintf(stack, image, 999), "--dir /data", "--dir /nowhere", 1))
		b.removeLater()
		b.fails(c.here("create", b.branch, "--yes"), `service "cache" exited with status 1`, "No such file or directory")
	})
}
