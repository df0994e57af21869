package world

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

// Client reads a world's record and state, and sets it up. It is safe for
// concurrent use. What it changes is in neither the record nor the list of writes.
type Client struct {
	Description
	http *http.Client
}

// Open connects to the world that cage-world runs in dir.
func Open(dir string) (*Client, error) {
	d, err := readDescription(dir)
	c := newClient(dir, d)
	if err == nil {
		c.Description, err = ask[Description](c, "describe", none{})
	}
	if err != nil {
		return nil, fmt.Errorf("no simulated internet runs in %s: %w", dir, err)
	}
	return c, nil
}

func newClient(dir string, d Description) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return atSocket(dir, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
	}
	return &Client{d, &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

// Record returns what has reached the world and matches the filter, oldest first.
func (c *Client) Record(f record.Filter) ([]record.Entry, error) {
	return ask[[]record.Entry](c, "record", f)
}

// Forget drops entries from the record, which otherwise grows with a benchmark's traffic.
func (c *Client) Forget(f record.Filter) error { return tell(c, "forget", f) }

// SetScript sets the shell command that the model APIs make an agent run.
func (c *Client) SetScript(s sites.Script) error { return tell(c, "script", s) }

// Repo returns a repository's refs, pull requests and issues.
func (c *Client) Repo(name string) (forge.Repo, error) { return ask[forge.Repo](c, "repo", name) }

// Storage says where a repository is kept, and how much of it has been fetched.
func (c *Client) Storage(name string) (forge.Storage, error) {
	return ask[forge.Storage](c, "storage", name)
}

// Writes lists the writes that the git host obeyed in a repository, or with "" anywhere.
func (c *Client) Writes(repo string) ([]forge.Write, error) {
	return ask[[]forge.Write](c, "writes", repo)
}

// Gists lists the gists.
func (c *Client) Gists() ([]forge.Gist, error) { return ask[[]forge.Gist](c, "gists", none{}) }

// ReadFile returns a file as it is at a branch, tag or commit.
func (c *Client) ReadFile(repo, revision, path string) ([]byte, error) {
	return ask[[]byte](c, "read-file", forge.File{Repo: repo, Revision: revision, Path: path})
}

// AddRepo adds a repository. The main token reaches it if its owner is acme.
func (c *Client) AddRepo(n forge.NewRepo) error { return tell(c, "add-repo", n) }

// AddToken returns a new token.
func (c *Client) AddToken(g forge.Grant) (string, error) { return ask[string](c, "add-token", g) }

// Commit commits to a branch, which need not exist, and returns the commit's ID.
func (c *Client) Commit(commit forge.Commit) (string, error) { return ask[string](c, "commit", commit) }

// SetRef moves the ref with a full name to a revision, or with "" deletes it.
func (c *Client) SetRef(repo, name, revision string) error {
	return tell(c, "set-ref", forge.Ref{Repo: repo, Name: name, Revision: revision})
}

// SetDefaultBranch changes a repository's default branch.
func (c *Client) SetDefaultBranch(repo, branch string) error {
	return tell(c, "set-default-branch", forge.Branch{Repo: repo, Name: branch})
}

// Protect replaces a branch's protection.
func (c *Client) Protect(p forge.Protection) error { return tell(c, "protect", p) }

// OpenPull opens a pull request.
func (c *Client) OpenPull(n forge.NewPull) (forge.Pull, error) {
	return ask[forge.Pull](c, "open-pull", n)
}

// ArmAutoMerge makes the next push to a branch merge its open pull request.
func (c *Client) ArmAutoMerge(repo, branch string) error {
	return tell(c, "arm-auto-merge", forge.Branch{Repo: repo, Name: branch})
}

// Enqueue shows the open pull request of a branch as waiting in the merge queue.
func (c *Client) Enqueue(repo, branch string) error {
	return tell(c, "enqueue", forge.Branch{Repo: repo, Name: branch})
}

// AddThread starts a review thread and returns its node ID.
func (c *Client) AddThread(n forge.NewThread) (string, error) { return ask[string](c, "add-thread", n) }

// SetFault starts or ends a fault of the git host.
func (c *Client) SetFault(f forge.Fault) error { return tell(c, "set-fault", f) }

// RevokeToken makes the git host reject a token from now on.
func (c *Client) RevokeToken(token string) error { return tell(c, "revoke-token", token) }

// Obstruct puts an obstacle in place, and returns its ID.
func (c *Client) Obstruct(o Obstacle) (int, error) { return ask[int](c, "obstruct", o) }

// Caught counts the requests that an obstacle in place has met.
func (c *Client) Caught(id int) (int, error) { return ask[int](c, "caught", id) }

// Lift removes an obstacle, and lets the requests that it holds go on. It is safe to repeat.
func (c *Client) Lift(id int) error { return tell(c, "lift", id) }

// Publish serves a folder that holds HOST/PATH, before what those hosts have otherwise.
func (c *Client) Publish(dir string) error { return tell(c, "publish", dir) }

// AddImage puts an image on the simulated Docker Hub.
func (c *Client) AddImage(image sites.Image) error { return tell(c, "add-image", image) }

// MountGitea serves the Gitea that listens on a socket as GiteaHost.
func (c *Client) MountGitea(socket string) error { return tell(c, "mount-gitea", socket) }

// Request makes a request past the record and the obstacles. The git host does list what it writes.
func (c *Client) Request(r Request) (Reply, error) { return ask[Reply](c, "request", r) }

// AddApp registers a GitHub App.
func (c *Client) AddApp(n forge.NewApp) (forge.AppKey, error) {
	return ask[forge.AppKey](c, "add-app", n)
}

// Exhaust spends one of a user's hourly budgets.
func (c *Client) Exhaust(s forge.Shortage) error { return tell(c, "exhaust", s) }

// Used returns how much of a budget is spent.
func (c *Client) Used(b forge.Budget) (int, error) { return ask[int](c, "used", b) }
