//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/record"
)

// ownInstance starts an instance and a world for one test, beside the shared ones.
func ownInstance(t *testing.T, name string) box {
	t.Helper()
	return ownInstanceOf(t, name, "cage")
}

// ownInstanceOf is ownInstance by another cage below bin/.
func ownInstanceOf(t *testing.T, name, program string) box {
	t.Helper()
	t.Parallel()
	r, err := newRig(name)
	b := box{T: t, Rig: r}
	b.must(err)
	r.Program = filepath.Join(r.Bin, program)
	b.must(r.Down(t.Context()))
	t.Cleanup(func() { b.must(tearDown(r)) })
	b.must(r.Up(t.Context(), t.Output()))
	return b.anotherRepo()
}

// traces lists the processes, mounts and cgroups of this machine that mention any of the texts.
func traces(texts ...string) []string {
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	lines := strings.Split(string(mounts), "\n")
	for _, file := range []string{"cmdline", "cgroup"} {
		paths, _ := filepath.Glob("/proc/[0-9]*/" + file)
		for _, path := range paths {
			content, _ := os.ReadFile(path) // Processes come and go.
			lines = append(lines, path+" "+string(content))
		}
	}
	lines = append(lines, strings.Fields(rig.Run(exec.Command("find", "/sys/fs/cgroup", "-maxdepth", "2", "-type", "d"), "").Stdout)...)
	var found []string
	for _, line := range lines {
		for _, text := range texts {
			if strings.Contains(line, text) {
				found = append(found, line)
			}
		}
	}
	return found
}

func TestAnInstancesLife(t *testing.T) {
	b := ownInstance(t, "lifecycle")
	derived := b.smallDerivedImage()
	b.create("--image", derived)
	neighbour := sharedBox(t).anotherRepo().create()
	neighbourBoot, ownBoot := neighbour.do(bootTime), b.do(bootTime)
	dir := filepath.Join(b.Home, b.Instance)
	cage := func(args ...string) rig.Result { return b.Cage(b.bounded(), args...) }
	b.do("echo a >uncommitted.txt")

	b.run("its folder is private, and its kubelet takes no anonymous request", func(b box) {
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
			b.Errorf("the folder is %v, %v", info, err)
		}
		node := b.ok(b.kubectl("get", "pod", b.name(), "-o", "jsonpath={.status.hostIP}"))
		b.ok(b.cage("allow", node+":10250", "--tcp", "--private"))
		b.contains(b.do("curl -sSk --noproxy '*' -w '%%{http_code}' https://%s:10250/pods", node), "401")
	})

	b.run("up again restarts no sandbox, and keeps the images that sandboxes name", func(b box) {
		// These stand for images that were derived from an earlier cage's.
		const named, unnamed = "cage.local/agent:earlier-named", "cage.local/agent:earlier-unnamed"
		b.nodeImages("tag", derived, named, unnamed)
		stopped := b.on("stopped")
		b.ok(rig.Run(b.kubectlCommand("create", "-f", "-"), fmt.Sprintf(`{"apiVersion":"cage.dev/v1alpha1","kind":"AgentSandbox","metadata":{"name":%q},
			"spec":{"repo":%q,"branch":%q,"suspended":true,"agent":{"image":%q}}}`, stopped.name(), b.url(), stopped.branch, named)))
		up := cage("up", "--proxy", fmt.Sprintf("http://%s:%d", world.ProxyHost, world.ProxyPort), "--no-proxy", "*.direct.example.com")
		b.ok(up)
		b.contains(up.Stderr, "after the next down and up")
		if b.do(bootTime) != ownBoot {
			b.Error("the agent was restarted")
		}
		stored := b.nodeImages("list", "--quiet")
		b.contains(stored, named)
		b.lacks(stored, unnamed)
		b.contains(b.nodeImages("list", "name=="+derived), "io.cri-containerd.pinned=pinned")
		b.ok(stopped.cage("delete", "--force", "--purge"))
	})

	b.run("down, then up, brings the files back", func(b box) {
		b.ok(cage("down"))
		for _, verb := range []string{"list", "status"} {
			b.fails(cage(verb), `instance "lifecycle" is stopped`, "hint")
		}
		b.ok(cage("up"))
		b.contains(b.ok(cage("status")), "running")
		if got := b.do("git fetch; cat uncommitted.txt"); got != "a" || b.do(bootTime) == ownBoot {
			b.Errorf("the file holds %q, or the agent never stopped", got)
		}
		b.contains(b.do("hello; find /usr/bin/sudo -perm /6000 -printf setuid -o -printf plain"), "Hello, world!", "plain")
	})

	b.run("the node pulls with the instance's resolver, proxy and CA", func(b box) {
		proxied, direct := mark()+".example.com", mark()+".direct.example.com"
		for _, host := range []string{proxied, direct} {
			b.ok(b.kubectl("run", strings.Split(host, ".")[0], "--image", host+"/db:1"))
		}
		for _, host := range []string{proxied, direct} {
			// The site is no registry. That it read the request shows that the node trusted it.
			b.eventually(func() error {
				if !slices.ContainsFunc(b.arrivals(host), func(e record.Entry) bool { return e.Path == "/v2/db/manifests/1" }) {
					return errors.New("the node has not asked " + host + " for the image")
				}
				return nil
			})
			b.same(host+" is proxied", slices.ContainsFunc(b.arrivals(host), func(e record.Entry) bool { return e.Kind == record.Proxy }), host == proxied)
		}
	})

	b.run("destroy names the work, asks, and leaves nothing", func(b box) {
		uid := b.ok(b.kubectl("get", "pod", b.name(), "-o", "jsonpath={.metadata.uid}"))
		cgroup := "/" + strings.Split(b.ok(rig.Run(exec.Command("find", "/sys/fs/cgroup", "-ignore_readdir_race", "-name", "pod"+uid, "-printf", "%P", "-quit"), "")), "/kubepods")[0]
		ours := []string{dir, uid, filepath.Base(cgroup)}
		if len(traces(ours...)) == 0 {
			b.Fatal("the search for traces finds none of a running instance")
		}
		b.fails(cage("destroy"), "uncommitted.txt", "--force")
		term := b.terminal(b.Command(b.bounded(), "destroy"))
		term.expect("[y/N]")
		term.send("y\r")
		b.must(term.cmd.Wait())
		if _, err := os.Stat(dir); !os.IsNotExist(err) {
			b.Errorf("the folder remains: %v", err)
		}
		for _, trace := range traces(ours...) {
			b.Errorf("it left %q", trace)
		}
	})

	if neighbour.do(bootTime) != neighbourBoot {
		t.Error("the other instance's agent was restarted")
	}
	neighbour.do("git fetch")
}
