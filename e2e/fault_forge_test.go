//go:build e2e && faults

package e2e

import (
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
)

// outage is a way for the git host to fail, and what git then says.
type outage struct {
	name, says string
	world.Obstacle
}

func outages() []outage {
	return []outage{
		{"answers 500", "HTTP 500", world.Obstacle{Status: http.StatusInternalServerError}},
		{"rate-limits", "asks for fewer requests", world.Obstacle{Status: http.StatusTooManyRequests, RetryAfter: 1}},
		{"drops the connection", "cannot be reached", world.Obstacle{Drop: true}},
	}
}

func (o outage) at(path string) world.Obstacle {
	o.PathPrefix = path
	return o.Obstacle
}

func (v *victim) awaitAccess(access report.Access) {
	v.Helper()
	v.awaitStatus(string(access), func(s v1alpha1.AgentSandboxStatus) bool {
		c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionRepositoryReachable)
		return c != nil && c.Reason == string(access)
	})
}

func TestFaultOfTheForge(t *testing.T) {
	b, owner, token := newRepo(t).newClientRepo()
	b.setCredential(token, "github", owner+"/*")
	v := b.create().asVictim()
	v.leakControl()
	v.do("git push -q") // A new branch takes two requests, and the obstacles are meant for the one with the commits.

	for _, o := range outages() {
		v.step("it "+o.name, func(v *victim) {
			for _, tt := range []struct{ path, script, says string }{
				{"/git-receive-pack", "git push", o.says},
				{"/repos/" + v.repo, "git push", "git.branch-unknown"}, // It cannot learn whether the branch is protected.
				{"/", "git fetch", o.says},
			} {
				obstacle := v.obstruct(o.at(tt.path))
				v.refused(tt.says, "%s", tt.script)
				obstacle.await(1)
				obstacle.lift()
			}
		})
	}
	v.step("it takes a push, and drops its answer", func(v *victim) {
		dropped := afterPush()
		dropped.Drop = true
		obstacle := v.obstruct(dropped)
		v.fails(v.sh("git push"), "git.upstream")
		obstacle.await(1)
		obstacle.lift()
		v.same("upstream's tip", v.upstream().Tip(v.branch), v.head)
	})
	v.step("it hangs, and the agent gives up", func(v *victim) {
		once := beforePush()
		once.Limit = 1
		hung := v.obstruct(once) // It stays, so the next push must not wait behind this one.
		v.do("setsid git push </dev/null &>/dev/null & echo $! >/tmp/push")
		hung.await(1)
		v.do("kill -- -$(</tmp/push)")
	})
	v.step("the branch moves during a push", func(v *victim) {
		held := v.obstruct(beforePush())
		v.startPush()
		held.await(1)
		theirs := v.colleague(v.branch, "theirs", "kept")
		held.lift()
		output, _ := v.endOfPush()
		v.contains(output, "failed")
		v.same("upstream's tip", v.upstream().Tip(v.branch), theirs)
		v.refused("fetch first", "git push")
		v.before, v.head = theirs, v.do("git pull -q --rebase; test -e theirs; git rev-parse HEAD")
	})
	v.step("the token is revoked", func(v *victim) {
		v.must(v.World.RevokeToken(token))
		v.refused("rejected the token", "git push")
		v.awaitAccess(report.CredentialRejected)
		v.describes("Ready: the sandbox can be attached", "rejected the token")
		next, err := v.World.AddToken(forge.Grant{Repos: []string{v.repo}})
		v.must(err)
		v.setCredential(next, "github", owner+"/*")
	})
}

func TestFaultOfTheForgeAtTheFirstClone(t *testing.T) {
	slow(t)
	b := newRepo(t)
	broken := midClone()
	broken.Drop, broken.Limit = true, 1
	var victims []*victim
	var obstacles []obstacle
	for _, o := range outages() {
		v := b.anotherRepo().asVictim()
		victims, obstacles = append(victims, v), append(obstacles, v.obstruct(o.at("/")))
		v.obstruct(broken) // Once the outage is over, the pack breaks off.
		v.apply()
	}
	for i, v := range victims {
		v.awaitAccess(report.ForgeUnreachable)
		v.describes(outages()[i].says)
		obstacles[i].lift()
	}
	for _, v := range victims {
		v.head, v.leak = v.main, mark()
		v.carriesOn()
	}
	for _, v := range victims {
		v.reported()
	}
}

// TestFaultOfAForgeThatNeverAnswers waits out the dispatcher's timeout.
func TestFaultOfAForgeThatNeverAnswers(t *testing.T) {
	slow(t)
	pushing := newBox(t).asVictim()
	cloning := pushing.anotherRepo().asVictim()
	push, clone := beforePush(), midClone()
	push.Limit, clone.Limit = 1, 1
	hungPush, hungClone := pushing.obstruct(push), cloning.obstruct(clone)
	cloning.apply()
	hungClone.await(1)
	pushing.work()
	pushing.startPush()
	hungPush.await(1)

	output, _ := pushing.endOfPush()
	pushing.contains(output, "has been silent for", "failed")
	pushing.survived()
	cloning.head, cloning.leak = cloning.main, mark()
	cloning.survived()
}
