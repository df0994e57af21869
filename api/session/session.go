// Package session is what the operator tells cage-agent: one JSON document in
// a ConfigMap. The agent can read it, so it holds no secret.
package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
)

const Version = 1

// Session describes a sandbox to the programs inside it. Nothing is enforced from it.
type Session struct {
	Version int       `json:"version"`
	Repo    repo.Repo `json:"repo"`
	Branch  string    `json:"branch"`
	Base    string    `json:"base,omitempty"`
	// Upstream is the repository that Repo is a fork of, and API the kind of git host that the credential names.
	Upstream repo.Repo    `json:"upstream,omitzero"`
	API      githost.Kind `json:"api,omitempty"`
	// CACert is the certificate with which the egress signs for every host.
	CACert string `json:"caCert"`
	// Env holds the spec's variables and the placeholders. They are here and not in the pod's spec so that
	// a new credential reaches the next command without a restart.
	Env []Variable `json:"env,omitempty"`
	// Tools are those that the spec names, with their versions.
	Tools map[string]string `json:"tools,omitempty"`
	// Setup is the script that runs once after the clone.
	Setup string `json:"setup,omitempty"`
	// AwaitsFiles says that a new workspace is set up only on request.
	AwaitsFiles bool `json:"awaitsFiles,omitempty"`
	// FillsCache says that other workspaces will start as copies of this one.
	FillsCache bool `json:"fillsCache,omitempty"`
	// Agent is the name of Profile, which is nil in a sandbox with no agent.
	Agent   string           `json:"agent,omitempty"`
	Profile *profile.Profile `json:"profile,omitempty"`
	// MissingKey names the model key that the agent needs and the sandbox lacks.
	MissingKey string `json:"missingKey,omitempty"`
	// ModelURL is where the agent's model is called, unless that is its maker's API. Denied are the commands that it is not to run.
	ModelURL string   `json:"modelURL,omitempty"`
	Denied   []string `json:"denied,omitempty"`
	// Rules is the policy in words, for the agent to read.
	Rules []string `json:"rules,omitempty"`
	// Requests are what the user has been asked to allow.
	Requests []Request `json:"requests,omitempty"`
	// Held says that the pod is ending, or runs only so that a stopped sandbox can be read. No message is delivered meanwhile.
	Held bool `json:"held,omitempty"`
	// Round is set while the agent owes a round of its task.
	Round *Round `json:"round,omitempty"`
}

// Host describes the git host.
func (s Session) Host() githost.Host { return githost.Of(s.Repo.Host, s.API) }

// Home is the repository that has the sandbox's issues and its pull request.
func (s Session) Home() repo.Repo { return cmp.Or(s.Upstream, s.Repo) }

// Request is something that the user has been asked to allow.
type Request struct {
	ID    string         `json:"id"`
	What  string         `json:"what"`
	State approval.State `json:"state"`
	// Answered is when it got that State, if that is the user's own answer.
	Answered time.Time `json:"answered,omitzero"`
}

type Variable = profile.Variable

// Decode reads a session. It passes over a field that it does not know: a newer operator
// writes the sessions of older pods, and nothing is enforced from them.
func Decode(document []byte) (Session, error) {
	var s Session
	if err := json.Unmarshal(document, &s); err != nil {
		return s, fmt.Errorf("read session: %w", err)
	}
	if s.Version != Version {
		return s, fmt.Errorf("the session has version %d, and this program reads version %d: stop and start the sandbox", s.Version, Version)
	}
	return s, nil
}

const (
	// ServicesEnv holds the pod's services as JSON. They are not in the Session,
	// which follows the spec at once, because a pod keeps the ones that it started with.
	ServicesEnv = "CAGE_SERVICES"
	// ServiceTimeout is how long a service may take to listen before it counts as failed.
	ServiceTimeout = 5 * time.Minute
)

// Service is what cage-agent needs to know of a service.
type Service struct {
	Name  string  `json:"name"`
	Ports []int32 `json:"ports,omitempty"`
	// User owns Folders, which are relative to the workspace's volume.
	User    int32    `json:"user"`
	Folders []string `json:"folders,omitempty"`
}

// ServicesFrom reads ServicesEnv, which a pod without services lacks.
func ServicesFrom(getenv func(string) string) ([]Service, error) {
	var services []Service
	if document := getenv(ServicesEnv); document != "" {
		if err := json.Unmarshal([]byte(document), &services); err != nil {
			return nil, fmt.Errorf("read $%s: %w", ServicesEnv, err)
		}
	}
	return services, nil
}
