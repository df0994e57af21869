//go:build e2e && cluster

package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
)

// member is someone with a kubeconfig for a cluster, and a cage that has never seen it.
type member struct {
	box
	kubeconfig, dockerConfig string
}

// join makes a member whose context "team" is on b's cluster, and is not the current one.
// Without a token it is the administrator.
func (b box) join(token string) member {
	own, err := clientcmd.LoadFromFile(b.ok(b.Cage(b.bounded(), "status", "--kubeconfig")))
	b.must(err)
	context := own.Contexts[own.CurrentContext]
	own.Contexts, own.CurrentContext = map[string]*clientcmdapi.Context{"team": {Cluster: context.Cluster, AuthInfo: context.AuthInfo}}, ""
	if token != "" {
		own.AuthInfos = map[string]*clientcmdapi.AuthInfo{context.AuthInfo: {Token: token}}
	}
	m := member{box: b, kubeconfig: filepath.Join(b.TempDir(), "kubeconfig"), dockerConfig: b.TempDir()}
	m.Rig = &rig.Rig{Bin: b.Bin, Instance: "default", Home: b.TempDir(), World: b.World}
	b.must(clientcmd.WriteToFile(*own, m.kubeconfig))
	return m
}

// as runs a command that is about no one sandbox.
func (m member) as(args ...string) rig.Result {
	cmd := m.Command(m.boundedForBuild(), args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+m.kubeconfig, "DOCKER_CONFIG="+m.dockerConfig)
	return rig.Run(cmd, "")
}

// kube runs kubectl with what "cage status --kubeconfig" gives.
func (m member) kube(stdin string, args ...string) rig.Result {
	cmd := exec.CommandContext(m.bounded(), filepath.Join(m.Bin, "tools", "kubectl"), append([]string{"--cache-dir", filepath.Join(m.Home, ".cache")}, args...)...)
	cmd.Env = []string{"KUBECONFIG=" + m.ok(m.as("status", "--kubeconfig"))}
	return rig.Run(cmd, stdin)
}

func TestInstallingOnAnExistingCluster(t *testing.T) {
	node := ownInstance(t, "existing")
	admin, registry := node.join(""), node.startRegistry()
	node.ok(admin.as("uninstall", "--context", "team")) // Now it is just a cluster.
	node.forgetImages()
	node.fails(admin.as("connect", "--context", "team"), "not installed")

	flags := []string{
		"-n", "cage-alice", "--registry", registry.address + "/team", "--pull-secret", filepath.Join(registry.puller, "config.json"),
		"--extra-ca", node.World.CAFile, "--cluster-cidr", "198.51.100.0/24", "--engine",
	}
	install := append([]string{"install", "--context", "team"}, flags...)
	admin.dockerConfig = registry.puller
	node.fails(admin.as(install...), "401", "docker login "+registry.address)
	admin.dockerConfig = registry.pusher
	node.ok(admin.as(install...))
	node.ok(rig.Run(admin.Command(node.bounded(), "auth", "set", "github"), node.World.Token))
	node.ok(admin.kube("", "create", "serviceaccount", "alice"))
	token := node.ok(admin.kube("", "create", "token", "alice"))
	alice := node.join(token)
	node.fails(alice.as("connect", "--context", "team", "-n", "cage-alice"), "bind the ClusterRole cage-user")
	node.ok(admin.kube("", "create", "rolebinding", "alice", "--clusterrole=cage-user", "--serviceaccount=cage-alice:alice"))
	node.eventually(func() error { return alice.as("connect", "--context", "team", "-n", "cage-alice").Err() })
	node.ok(alice.cage("create"))
	const boot = "cut -d' ' -f22 /proc/1/stat" // When PID 1 started.
	started := alice.do("echo kept >uncommitted.txt; " + boot)

	run := func(name string, test func(b box, admin, alice member)) {
		node.run(name, func(b box) {
			admin, alice := admin, alice
			admin.T, alice.T = b.T, b.T
			test(b, admin, alice)
		})
	}

	run("the node pulled what was pushed, and GitOps gets the same manifests", func(b box, admin, alice member) {
		for under, least := range map[string]int{"cage-operator/blobs": 2, "cage-sidecar/blobs": 6} {
			if got := registry.reads(under); got < least {
				b.Errorf("the node read %d of %s, want %d or more", got, under, least)
			}
		}
		if registry.reads("cage-agent/manifests") == 0 {
			b.Error("the node never asked the registry for the agent's image")
		}
		b.contains(b.ok(alice.kube("", "get", "pod", b.name(), "-o", "jsonpath={.spec.containers[*].image}")), registry.address+"/team/cage-agent@sha256:")
		offline := admin
		offline.kubeconfig = os.DevNull
		manifests := b.ok(offline.as(append([]string{"install", "--dry-run", "-o", "yaml", "--push", "--show-secrets"}, flags...)...))
		diff := func(manifests string) rig.Result {
			cmd := b.kubectlCommand("diff", "--server-side", "--field-manager=cage", "-f", "-")
			return rig.Run(cmd, manifests)
		}
		b.ok(diff(manifests))
		b.fails(diff(strings.Replace(manifests, "replicas: 1", "replicas: 2", 1)), "replicas: 2")
	})

	run("an instance holds no credential", func(b box, admin, alice member) {
		found := rig.Run(exec.Command("grep", "-rlE", "token|key-data|password|"+token[len(token)-20:], filepath.Join(admin.Home, "default"), filepath.Join(alice.Home, "default"), alice.kubeconfig), "")
		if got := b.ok(found); got != alice.kubeconfig {
			b.Errorf("credentials are in:\n%s", got)
		}
	})

	run("the role keeps a person from the credentials", func(b box, admin, alice member) {
		read := []string{"exec", b.name(), "-c", layout.DispatcherContainer, "--", "cat", layout.PolicyFile}
		b.contains(b.ok(admin.kube("", read...)), b.World.Token)
		refused := alice.kube("", read...)
		b.fails(refused, `may enter only the container "agent"`)
		if strings.Contains(refused.Output(), b.World.Token) {
			b.Error("she read the token")
		}
		b.ok(alice.kube("", "exec", b.name(), "--", "true"))
		b.fails(alice.kube("", "get", "secrets"), "forbidden")
		b.fails(alice.as("auth", "list"), "ask an administrator")
		b.fails(alice.as("install"), "takes the cluster's administrator")
		b.fails(alice.as("uninstall", "--force"), "takes the cluster's administrator")
		b.contains(b.ok(alice.as("status")), "cage-alice", "does not show the operator")

		// Port-forward is not fenced, so the egress's status port must ask for its token.
		address := strings.Fields(b.readLine(b.start(b.kubectlCommand("-n", "cage-alice", "port-forward", alice.name(), fmt.Sprint(":", layout.StatusPort)))))[2]
		resp, err := (&http.Client{Timeout: waitLimit, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}).Get("https://" + address + "/metrics")
		b.must(err)
		if resp.Body.Close(); resp.StatusCode != http.StatusUnauthorized {
			b.Errorf("the status port answers %s", resp.Status)
		}
	})

	run("a person gets the engine, and cannot enter its container", func(b box, admin, alice member) {
		docker := alice.on("docker")
		b.ok(docker.cage("create", "--engine", "--agent", "none"))
		docker.do("docker ps")
		b.fails(alice.kube("", "exec", docker.name(), "-c", layout.EngineContainer, "--", "true"), `may enter only the container "agent"`)
		b.ok(docker.cage("delete", "--force", "--purge"))
	})

	run("the administrator adds packages, and a person names that image", func(b box, admin, alice member) {
		build := []string{"image", "build", "hello", "sudo"}
		b.fails(alice.as(build...), "takes the cluster's administrator", "cage image build hello sudo")
		reader := admin
		reader.dockerConfig = registry.puller
		b.fails(reader.as(build...), "push to", "docker login "+registry.address)
		image := b.ok(admin.as(build...))
		b.contains(image, registry.address+"/team/cage-agent@sha256:")
		again := reader.as(build...)
		b.same("its name, and what is said the second time", b.ok(again)+again.Stderr, image)
		other := alice.on("packages")
		b.ok(other.cage("create", "--image", image))
		b.contains(other.do("hello"), "Hello, world!")
		b.ok(other.cage("delete", "--force"))
		b.fails(admin.as("image", "list"), "whose nodes pull their images")
	})

	run("a new minimum policy reaches the running sandbox", testFloor)
	if alice.do(boot) != started {
		t.Error("installing again restarted the agent")
	}

	run("uninstalling keeps the work", func(b box, admin, alice member) {
		b.fails(admin.as("uninstall"), b.repo, "--force")
		b.ok(admin.as("uninstall", "--force"))
		left := b.ok(b.kubectl("get", "-A", "-o", "name", "namespace,crd,clusterrole,clusterrolebinding,validatingadmissionpolicy,validatingadmissionpolicybinding,pod,secret"))
		for name := range strings.FieldsSeq(left) {
			if strings.HasPrefix(name, "pod/") || strings.Contains(name, b.name()) || (strings.Contains(name, "/cage-") && name != "namespace/cage-alice") || strings.Contains(name, "cage.dev") {
				b.Errorf("it left %s", name)
			}
		}
		b.fails(admin.as("list"), "no such instance")
		b.ok(admin.as(append(install, "--floor-mode", "allowlist")...))
		b.contains(b.ok(alice.cage("create")), "Network mode: Allowlist")
		b.contains(b.ok(alice.sh("git fetch; cat uncommitted.txt")), "kept")
		b.ok(alice.cage("delete", "--force"))
	})

	run("it is not called ready if it can run no sandbox", func(b box, admin, _ member) {
		b.ok(admin.kube("", "create", "quota", "none", "--hard=pods=0"))
		defer admin.kube("", "delete", "quota", "none")
		result := admin.as("install")
		b.fails(result, "a sandbox cannot start", "quota: none", "must admit the pod")
		b.lacks(result.Stderr, "is ready")
		b.lacks(b.ok(admin.kube("", "get", "agentsandboxes,pvc", "-o", "name")), "trial")
	})

	run("k3s needs no registry, and a machine that cannot build images has a pod do it", testWithoutRegistry)
}

func testWithoutRegistry(b box, admin, alice member) {
	noRegistry := []string{"install", "--engine=false", "--registry", "", "--helper-image", b.builderImage()}
	b.fails(admin.as(noRegistry...), "--registry is missing", "kind and k3s")
	// The node becomes one of k3s's in all that cage looks at. Only its own namespace sees these files.
	b.ok(b.kubectl("patch", "node", "cage", "-p", `{"spec":{"providerID":"k3s://cage"}}`))
	b.ok(rig.Run(exec.Command("nsenter", "--mount="+b.nodeProcess()+"/ns/mnt", "sh", "-ec", `mkdir -p /run/k3s/containerd
		ln -s /run/cage-node/containerd.sock /run/k3s/containerd/
		mount --no-mtab -t tmpfs tmpfs /usr/local/sbin
		# k3s has a pause image of its own, so the local driver's is hidden.
		printf '#!/bin/bash\nset -o pipefail\n/run/cage-node/bin/ctr "$@" | sed /pause/d\n' >/usr/local/sbin/ctr; chmod +x /usr/local/sbin/ctr`), ""))

	install := admin.Command(b.boundedForBuild(), noRegistry...)
	install.Env = append(install.Env, "PATH=/nonexistent", "KUBECONFIG="+admin.kubeconfig) // With no apt, as on a Mac.
	result := rig.Run(install, "")
	b.ok(result)
	b.contains(result.Stderr, "Starting a pod to build", "Loading the images into node cage", "Importing the agent image")
	built := alice.on("built")
	b.ok(built.cage("create", "--agent", "none"))
	b.contains(b.ok(alice.kube("", "get", "pod", built.name(), "-o", "jsonpath={.spec.containers[*].image}")), "cage.local/sidecar:", "cage.local/agent:")
	tip := built.commit("a.txt", "a")
	built.do("git push")
	b.same("the branch upstream", b.upstream().Tip(built.branch), tip)
	b.eventually(func() error {
		if left := b.ok(b.kubectl("get", "namespaces", "-o", "name")); strings.Contains(left, "cage-install-") {
			return errors.New("the helpers' namespaces remain:\n" + left)
		}
		return nil
	})
}

// builderImage is Debian with a warm cache, since the simulated internet has no mirror. The sidecars'
// layer serves as both Debian layers, and the coding agents are left out.
func (b box) builderImage() string {
	const name = "images.invalid/builder:1"
	dir := b.TempDir()
	cmd := exec.CommandContext(b.boundedForBuild(), "bash", "-ec", `../hack/warm-cache.sh "$0/root" small
		cp "$0"/root/root/.cache/cage/layers/sidecar-*.tar "$0/system.tar"
		mkdir -p "$0/root/usr/local/bin"
		for program in curl mmdebstrap; do ln -s /bin/false "$0/root/usr/local/bin/$program"; done
		tar -c -f "$0/more.tar" -C "$0/root" root usr
		tar --concatenate -f "$0/system.tar" "$0/more.tar"`, dir)
	b.ok(rig.Run(cmd, ""))
	b.must(writeDockerArchive(filepath.Join(dir, "image.tar"), name, filepath.Join(dir, "system.tar")))
	return b.ok(b.Cage(b.boundedForBuild(), "image", "load", filepath.Join(dir, "image.tar")))
}

func testFloor(b box, admin, alice member) {
	const deniedHost = "denied.example.com"
	key := rig.FakeKey()
	// send tries each thing that the minimum policy will forbid, and one read that it will not.
	send := func() (forbidden []string, read string) {
		m := []string{mark(), mark(), mark(), mark(), mark(), mark()}
		alice.do(`get() { curl -s -m 20 -o /dev/null "$@" || true; }
			get -d x https://%[1]s/anything/%[5]s; get https://%[2]s/anything/%[6]s; get https://%[3]s/anything/%[7]s
			echo %[8]s | timeout 20 nc -N %[4]s 7 || true
			get -H 'X-Note: %[11]s' https://%[1]s/anything/%[9]s; get https://%[1]s/anything/%[10]s`,
			world.EchoHost, deniedHost, world.PrivateHost, world.RawHost, m[0], m[1], m[2], m[3], m[4], m[5], key)
		return m[:5], m[5]
	}
	fingerprint := regexp.MustCompile(`fingerprint ([0-9a-f]{16})`).FindStringSubmatch(alice.do("curl -s -H 'X-Note: %s' https://%s/", key, world.EchoHost))
	if fingerprint == nil {
		b.Fatal("the refusal names no fingerprint")
	}
	b.ok(alice.kube("", "patch", "agentsandbox", b.name(), "--type=merge", "-p", `{"spec":{"network":{"mode":"Open","allow":[
		{"name":"denied","host":"`+deniedHost+`"},{"name":"private","host":"`+world.PrivateHost+`","private":true},
		{"name":"raw","host":"`+world.RawHost+`","ports":[7],"rawTCP":true}]}}}`))
	b.ok(alice.cage("allow-secret", fingerprint[1], "--all"))
	forbidden, _ := send()
	for _, text := range forbidden {
		b.arrived(text)
	}

	// It remembers the context, the registry, the pull secret and the CA.
	b.ok(admin.as("install", "--floor-mode", "restrict-writes", "--floor-deny", deniedHost, "--floor-no-private", "--floor-no-raw-tcp", "--floor-no-waivers"))
	b.eventually(func() error {
		const fields = `jsonpath={.status.networkMode} {.status.conditions[?(@.type=="PolicyEnforced")].status}`
		if got := b.ok(alice.kube("", "get", "agentsandbox", b.name(), "-o", fields)); got != "RestrictWrites True" {
			return errors.New("the mode and its enforcement are " + got)
		}
		return nil
	})
	forbidden, read := send()
	b.arrived(read)
	for _, text := range forbidden {
		b.neverArrived(text)
	}
	b.contains(b.ok(alice.cage("logs", "--denied")), "floor:"+deniedHost)

	generation := func() string {
		return b.ok(alice.kube("", "get", "agentsandbox", b.name(), "-o", "jsonpath={.metadata.generation}"))
	}
	before := generation()
	b.fails(alice.cage("allow", deniedHost), "minimum policy denies "+deniedHost, "nothing was changed")
	b.fails(alice.cage("allow", "db.example.com", "--private"), "no private hosts")
	b.fails(alice.cage("allow", "db.example.com:5432", "--tcp"), "no raw TCP")
	b.fails(alice.cage("allow-secret", "0123456789abcdef", "--all"), "no exceptions")
	if generation() != before {
		b.Error("a refused grant changed the sandbox")
	}
	b.ok(alice.cage("allow", "other.example.com"))
	b.contains(alice.as("list").Output(), "Ready", "RestrictWrites", "runs without", "network.allow[raw]")
}
