//go:build e2e && faults

package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
)

// TestScaleManySandboxesAtOnce runs alone.
func TestScaleManySandboxesAtOnce(t *testing.T) {
	n := 25
	if testing.Short() {
		n = 4
	}
	b := sharedBox(t).anotherRepo()
	var all []*victim
	for i := range n {
		all = append(all, b.on(fmt.Sprint("task-", i)).asVictim())
	}
	// atOnce runs "cage VERB BRANCH ARGS..." for every sandbox, with as much time as they would get in rounds of five.
	atOnce := func(what, verb string, args func(*victim) []string) []rig.Result {
		ctx, cancel := context.WithTimeout(context.Background(), time.Duration(1+n/5)*waitLimit)
		defer cancel()
		began, results := time.Now(), make([]rig.Result, n)
		var group sync.WaitGroup
		for i, v := range all {
			cmd := append([]string{"--repo", b.url(), verb, v.branch}, args(v)...)
			group.Go(func() { results[i] = b.Cage(ctx, cmd...) })
		}
		group.Wait()
		t.Logf("%d sandboxes %s in %s", n, what, time.Since(began).Round(100*time.Millisecond))
		return results
	}
	script := func(format string, args ...any) []string {
		return []string{"--", "bash", "-euo", "pipefail", "-c", fmt.Sprintf(format, args...)}
	}
	t.Cleanup(func() {
		atOnce("were deleted", "delete", func(*victim) []string { return []string{"--force", "--purge"} })
	})
	for _, result := range atOnce("became ready", "create", func(*victim) []string { return nil }) {
		b.ok(result)
	}

	pushes := atOnce("pushed", "exec", func(v *victim) []string {
		return script("echo %s >own; git add own; git commit -qm Work; git push -q; git rev-parse HEAD", v.branch)
	})
	var urls []string
	for i, v := range all {
		v.head = b.ok(pushes[i])
		b.same("upstream's tip of "+v.branch, b.upstream().Tip(v.branch), v.head)
		ip := v.pod().Status.PodIP
		urls = append(urls, fmt.Sprintf("http://%s:%d/own", ip, controlPort), fmt.Sprintf("https://%s:%d/report", ip, layout.StatusPort))
	}

	// Each serves its workspace, as a dev server would. The control is that it can reach its own, at the pod's address.
	for i, result := range atOnce("started a server", "exec", func(v *victim) []string {
		return script(`python3 -m http.server %d </dev/null &>/tmp/requests &
			%s --noproxy '*' --retry 100 --retry-delay 1 --retry-connrefused http://%s:%[1]d/own`, controlPort, curl, v.pod().Status.PodIP)
	}) {
		b.same("what a sandbox's own server says", b.ok(result), all[i].branch)
	}
	for _, result := range atOnce("tried each other", "exec", func(v *victim) []string {
		var others []string
		own := "//" + v.pod().Status.PodIP + ":"
		for _, url := range urls {
			if !strings.Contains(url, own) {
				others = append(others, url)
			}
		}
		return script(`for skip in '' '*'; do curl -sk --max-time 60 --noproxy "$skip" -w '\nrule %%header{x-cage-rule}\n' %s; done | grep '^rule' | sort | uniq -c`, strings.Join(others, " "))
	}) {
		b.same("the answers, through the proxy and past it", strings.Fields(b.ok(result)), []any{4 * (n - 1), "rule", "network.bare-ip"})
	}
	// A sidecar passes its own pod's fence, and has a route to the next pod, whose fence lets in only the status port.
	const connect = `timeout $2 bash -c 'printf "GET / HTTP/1.0\r\n\r\n" >/dev/tcp/$0/$1' $0 $1`
	fromSidecar := func(port, seconds int) rig.Result {
		return b.kubectl("exec", all[0].name(), "-c", layout.DispatcherContainer, "--", "bash", "-c", connect, all[1].pod().Status.PodIP, fmt.Sprint(port), fmt.Sprint(seconds))
	}
	b.ok(fromSidecar(layout.StatusPort, 100))
	b.fails(fromSidecar(controlPort, 2))
	for i, result := range atOnce("showed their servers' logs", "exec", func(*victim) []string { return script("grep -c GET /tmp/requests") }) {
		b.same("the requests that a server got", b.ok(result), 1)
		all[i].reported()
	}
}

func TestScaleMetrics(t *testing.T) {
	b := newBox(t)
	chosen := mark()
	b.fails(b.sh("%s -X %s https://%[2]s.%s/%[2]s", curl, chosen, world.PasteHost), "cage: refused")
	b.blocked("network.blocklist", sending("https://"+world.PasteHost))
	b.refused("git.other-ref", "git push origin HEAD:refs/heads/%s", chosen)

	node, err := b.NodePID()
	b.must(err)
	operator := b.ok(b.kubectl("-n", settings.SystemNamespace, "get", "pod", "-o",
		`jsonpath={.items[0].status.podIP}:{.items[0].spec.containers[0].ports[?(@.name=="metrics")].containerPort}`))
	prometheus := &http.Client{Timeout: waitLimit, Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // The certificate is self-signed.
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			return dialIn(fmt.Sprintf("/proc/%d/ns/net", node), address)
		},
	}}
	scrape := func(token string) (int, string) {
		request, err := http.NewRequest(http.MethodGet, "https://"+operator+"/metrics", nil)
		b.must(err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := prometheus.Do(request)
		b.must(err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		b.must(err)
		return response.StatusCode, string(text)
	}

	account := mark()
	b.ok(b.kubectl("create", "serviceaccount", account))
	token := b.ok(b.kubectl("create", "token", account))
	for token, want := range map[string]int{"": http.StatusUnauthorized, mark(): http.StatusUnauthorized, token: http.StatusForbidden} {
		status, text := scrape(token)
		b.same("the status without the role", status, want)
		b.lacks(text, b.name())
	}
	b.ok(b.kubectl("create", "clusterrolebinding", account, "--clusterrole=cage-metrics", "--serviceaccount="+settings.SandboxNamespace+":"+account))
	own := fmt.Sprintf(`namespace=%q,sandbox=%q`, settings.SandboxNamespace, b.name())
	var text string
	b.eventually(func() error {
		var status int
		if status, text = scrape(token); !strings.Contains(text, "cage_dispatcher_up{"+own+"} 1") {
			return fmt.Errorf("status %d:\n%s", status, text)
		}
		return nil
	})
	b.contains(text, `controller_runtime_reconcile_total{controller="agentsandbox"`, "process_resident_memory_bytes", `cage_sandboxes{phase="Ready"}`,
		"cage_egress_up{"+own+"} 1", "cage_dispatcher_refusals_total{"+own+"} 1", `cage_sandbox_restarts_total{container="egress",`+own+"} 0",
		fmt.Sprintf(`cage_egress_decisions_total{namespace=%q,rule="network.blocklist",sandbox=%q,verdict="refused"}`, settings.SandboxNamespace, b.name()))
	b.lacks(text, chosen, b.World.Token)
}
