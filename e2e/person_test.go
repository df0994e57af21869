//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/internal/hostapi"
)

// person uses a git host's REST API with their own token, and without cage. GitHub and Gitea share all that the tests need of it.
type person struct {
	box
	api, token string
}

const gitHubAPI = "https://" + forge.APIHost

// user makes one on the simulated GitHub, who has the repository.
func (b box) user(g forge.Grant) person {
	b.Helper()
	g.Repos = []string{b.repo}
	token, err := b.World.AddToken(g)
	b.must(err)
	return person{b, gitHubAPI, token}
}

// try makes a request such as "GET R/pulls", in which R is the repository.
func (p person) try(line, body string) world.Reply {
	p.Helper()
	method, route, _ := strings.Cut(strings.Replace(line, " R", " /repos/"+p.repo, 1), " ")
	if p.World != nil {
		reply, err := p.World.Request(world.Request{Method: method, URL: p.api + route, Token: p.token, Body: body})
		p.must(err)
		return reply
	}
	request, err := http.NewRequestWithContext(p.bounded(), method, p.api+route, strings.NewReader(body))
	p.must(err)
	request.Header.Set("Authorization", "token "+p.token)
	response, err := http.DefaultClient.Do(request)
	p.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	p.must(err)
	return world.Reply{Status: response.StatusCode, Body: string(text)}
}

// call is try for a request that must succeed.
func (p person) call(line, format string, args ...any) string {
	p.Helper()
	reply := p.try(line, fmt.Sprintf(format, args...))
	if reply.Status/100 != 2 {
		p.Fatalf("%s: %+v", line, reply)
	}
	return reply.Body
}

func get[T any](p person, route string) (value T) {
	p.Helper()
	p.must(json.Unmarshal([]byte(p.call("GET "+route, "")), &value))
	return value
}

func (p person) openIssue(text string) int {
	p.Helper()
	var issue hostapi.Issue
	p.must(json.Unmarshal([]byte(p.call("POST R/issues", `{"title": "It breaks", "body": %q}`, text)), &issue))
	return issue.Number
}

func (p person) pull(number int64) hostapi.Pull {
	return get[hostapi.Pull](p, fmt.Sprint("R/pulls/", number))
}

func (p person) setStatus(commit, state, description string) {
	p.Helper()
	p.call("POST R/statuses/"+commit, `{"context": "lint", "state": %q, "description": %q}`, state, description)
}

func (p person) comment(number int64, text string) {
	p.Helper()
	p.call(fmt.Sprintf("POST R/issues/%d/comments", number), `{"body": %q}`, text)
}

// awaitTask waits until the task is in a state, has had that many rounds, and its message has text in it.
func (b box) awaitTask(state v1alpha1.TaskState, round int32, text string) (status v1alpha1.AgentSandboxStatus) {
	b.Helper()
	b.eventually(func() error {
		status = b.object().Status
		t := status.Task
		if t != nil && t.Round > round {
			b.Fatalf("the task has had more than %d rounds: %+v", round, t)
		}
		if t != nil && t.State == state && t.Round == round && strings.Contains(t.Message, text) {
			return nil
		}
		time.Sleep(time.Second)
		return fmt.Errorf("want %s after round %d, %q; the task is %+v, the agent %+v and the pull request %+v", state, round, text, t, status.Agent, status.PullRequest)
	})
	return status
}
