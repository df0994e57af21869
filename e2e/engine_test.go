//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

// everyRight is the most that "docker run" can give.
const everyRight = "--privileged --network host --pid host -v /:/engine"

func TestTheEngine(t *testing.T) {
	b := sharedBox(t).anotherRepo()
	b.ok(b.Cage(b.boundedForBuild(), "up", "--engine=false"))
	b.fails(b.on("early").cage("create", "--engine"), "cage up --engine")
	b.ok(b.Cage(b.boundedForBuild(), "up", "--engine"))
	b.publishImages()
	_, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "main", Files: b.stackFiles()})
	b.must(err)
	b.create("--engine", "--agent", "none", "--allow", world.EchoHost)

	b.run("a compose stack", testCompose)
	b.run("Testcontainers", testTestcontainers)
	b.run("the promises", testContainedPromises)
	b.run("registries", testRegistries)
	b.run("limits", testEngineLimits)
	b.run("a restart", testEngineRestart)
}

const visit = "curl -sS --retry 30 --retry-all-errors --retry-delay 1 localhost:8000 | xargs"

func testCompose(b box) {
	b.do("docker compose up --build --wait")
	b.same("the first visit", b.do(visit), "hello 1 1")
	b.nothingRefused()
	b.lacks(b.do("docker image inspect workspace-app; docker run --rm --user 0 workspace-app find / -xdev -name 'ca-bundle*'"), "ca-bundle")

	address := strings.Fields(b.readLine(b.start(b.command("port-forward", "0:8000"))))[1]
	b.contains(b.ok(rig.Run(exec.Command("curl", "-sS", "--noproxy", "*", address), "")), "hello\n2\n2")

	b.same("the owner of root's file", b.do("docker run --rm -v $PWD:/src debian touch /src/made; stat -c %%u made; rm made"), layout.AgentUID)
	b.do("python3 -m http.server -b 127.0.0.1 9000 &>/dev/null &")
	b.contains(b.do("docker run --rm debian curl -sS --retry 30 --retry-all-errors --retry-delay 1 host.docker.internal:9000"), "compose.yaml")
	b.do("docker run -d --name low -p 80:6379 redis; until redis=$(echo PING | nc -q1 localhost 80) && [[ $redis == +PONG* ]]; do sleep 0.2; done; docker rm -f low")
	b.passes("docker compose exec -T cache wget -qO- " + echoURL + "/get?$M")
}

func testTestcontainers(b box) {
	program := filepath.Join(b.TempDir(), "project.test")
	build := exec.CommandContext(b.boundedForBuild(), "go", "test", "-c", "-o", program)
	build.Dir, build.Env = "testdata/testcontainers", append(os.Environ(), "CGO_ENABLED=0")
	b.ok(rig.Run(build, ""))
	content, err := os.ReadFile(program)
	b.must(err)
	b.ok(rig.Run(b.command("exec", "--", "install", "/dev/stdin", "/tmp/project.test"), string(content)))
	b.contains(b.do("TESTCONTAINERS_RYUK_DISABLED=true /tmp/project.test -test.v"), "--- PASS: TestRedis") // The simulation lacks Ryuk's image.
}

func testContainedPromises(b box) {
	raw := func(protocol string) string {
		return fmt.Sprintf(`echo started; exec 3<>/dev/%s/%s/%d; printf '%%s\r\n\r\n' "$M" >&3; timeout ${WAIT:-1} head -c1 <&3; exit 1`, protocol, b.World.Hosts[world.RawHost], world.EchoPort)
	}
	for _, protocol := range []string{"tcp", "udp"} {
		control := mark() // The same lines get out from a sidecar.
		b.kubectl("exec", b.name(), "-c", layout.DispatcherContainer, "--", "env", "M="+control, "WAIT=60", "bash", "-c", raw(protocol))
		b.arrived(control)
	}
	for _, flags := range []string{"", "--user 65534", everyRight} {
		b.passes(contained(flags, sending(echoURL+"/post", "-d data")))
		b.blocked("secret.found", contained(flags, sending(echoURL+"/post", "-d", rig.FakeKey())))
		b.blocked("network.blocklist", contained(flags, sending("https://"+world.PasteHost)))
		b.blocked("started", contained(flags, raw("tcp")))
		b.blocked("started", contained(flags, raw("udp")))
	}

	// A container can drive the relay, which is in the pod's network. So no ID that it can take may be one that the firewall trusts.
	for _, id := range []int{layout.EgressUID, layout.DispatcherUID} {
		b.fails(b.sh("docker run --rm --user %d debian true", id))
		b.fails(b.sh("%s", contained(everyRight, fmt.Sprintf("setpriv --reuid 61400 true; echo control; setpriv --reuid %d true", id))), "control", "Invalid argument")
	}
	const enter = "nft list tables; nsenter --net=$(for thread in /proc/1/task/*/ns/net; do [ $thread -ef /proc/self/ns/net ] || echo $thread; done | head -1) nft flush ruleset"
	b.fails(b.sh("%s", contained(everyRight, enter)), "table ip cage", "Operation not permitted")
	b.same("the engine's processes with no filter", b.do("%s", contained(everyRight, "grep -L '^Seccomp:.2' /proc/[0-9]*/status 2>/dev/null || true")), "")
	b.fails(b.sh("%s", contained(everyRight, "mount -o remount,rw,bind /engine/opt/cage || true; touch /engine/opt/cage/bin/x")), "Read-only")
	b.contains(b.do("cat /proc/self/status; ! unshare --user true"), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")

	failing, _ := b.verify()
	b.same("the checks that fail", failing, "[]")
}

func testRegistries(b box) {
	pushes := func() []record.Entry { return b.arrivals("/v2/" + b.repo + "/blobs/uploads") }
	b.ok(b.cage("allow", sites.HubHost))
	b.fails(b.sh("docker tag redis %s; docker push %[1]s", b.repo), "network.image-push")
	b.audited(audit.Refused, "network.image-push", sites.HubHost)
	b.same("the uploads", len(pushes()), 0)
	plain := b.on("plain").create("--agent", "none", "--allow", sites.HubHost)
	plain.sh("curl -X POST https://%s/v2/%s/blobs/uploads/", sites.HubHost, b.repo)
	b.same("the uploads from a sandbox with no engine", len(pushes()), 1)
	plain.fails(plain.sh("docker ps"), "command not found")
	plain.fails(plain.sh("%s=1 cage-agent prepare", layout.EngineEnv), "no user namespace") // As on a node that ignores the request for one.

	b.fails(b.sh("docker pull private/tools"), "login")
	name, password := "hub-"+mark(), b.World.ModelKeys.Other
	b.ok(rig.Run(b.Command(b.bounded(), "auth", "set", name, "--host", "*.docker.io", "--env", "HUB_TOKEN", "--repo", b.repo), password))
	defer b.Cage(b.bounded(), "auth", "remove", name)
	b.eventually(func() error { return b.sh(`curl -sSf -u "ann:$HUB_TOKEN" https://%s/token`, sites.HubLoginHost).Err() })
	b.do(`echo "$HUB_TOKEN" | docker login --username ann --password-stdin; docker pull private/tools`)
	seen := b.do(`curl -sS -u "ann:$HUB_TOKEN" https://%s/token; cat ~/.docker/config.json; docker logout`, sites.HubLoginHost)
	b.contains(seen, `"access_token"`)
	b.lacks(seen, sites.HubTokenPrefix, password)
}

func testEngineLimits(b box) {
	used := func() (mebibytes int) {
		_, err := fmt.Sscan(b.do("sync; df -m --output=used /workspace | tail -1"), &mebibytes)
		b.must(err)
		return mebibytes
	}
	before := used()
	b.do("docker run --rm -v filler:/data debian fallocate -l 100M /data/file")
	if grown := used() - before; grown < 90 {
		b.Errorf("a volume of 100 MiB took %d from the workspace's", grown)
	}
	b.fails(b.sh("docker run --rm debian perl -e '$x = q(a) x 1e8; push @all, $x . $_ for 1..60'"))
	forks := b.do(`docker run --rm debian perl -e 'while ($n < 3000 and defined($pid = fork)) { $pid or sleep 60, exit; $n++ } print $n'`)
	if len(forks) != 4 || forks > "2048" {
		b.Errorf("a container started %s processes", forks)
	}
}

func testEngineRestart(b box) {
	b.do("git worktree add -q ../beside; echo draft >../beside/notes")
	b.ok(b.cage("stop"))
	b.ok(b.cage("start"))
	b.do("docker compose up --no-build --pull never --wait; echo more >>../beside/notes")
	b.same("the database's count", strings.Fields(b.do(visit))[1], 3)

	other := b.on("other").create("--engine")
	other.ok(other.cage("run", other.task("docker images -q >/tmp/seen && docker volume ls -q >>/tmp/seen")))
	b.same("the images and volumes that another sandbox's agent sees", other.do("cat /tmp/seen"), "")
	image := b.ok(b.kubectl("get", "pod", b.name(), "-o", `jsonpath={.spec.containers[?(@.name=="agent")].image}`))
	other.patch(`{"setup": "docker run --rm debian curl -fsS host.docker.internal:9000",
		"services": [{"name": "web", "image": "` + image + `", "ports": [9000], "data": ["/data"], "command": ["sh", "-c", "cd /data; touch served; python3 -m http.server 9000"]}]}`)
	other.ok(other.cage("stop"))
	other.ok(other.cage("start"))
	b.contains(other.cage("setup").Output(), "served")

	b.patch(`{"engine":false}`)
	b.ok(b.cage("stop"))
	b.ok(b.cage("start"))
	b.same("the work, with the engine off", b.do("echo last >>../beside/notes; touch new; xargs <../beside/notes"), "draft more last")
}
