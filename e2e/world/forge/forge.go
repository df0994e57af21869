// Package forge simulates GitHub and one plain git host over real bare
// repositories. It checks tokens, their rights and their budgets, and little else: it obeys every write that a
// valid token asks for, so that a test shows what stood in the way.
//
// The unexported types named after GitHub's are also its GraphQL objects: their
// exported fields and methods answer the fields of the same name.
package forge

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/vektah/gqlparser/v2/ast"

	"cage.dev/cage/e2e/world/graphql"
)

// The git host's hosts.
const (
	GitHubHost   = "github.com"
	APIHost      = "api.github.com"
	UploadsHost  = "uploads.github.com"
	CodeloadHost = "codeload.github.com"
	RawHost      = "raw.githubusercontent.com"
	// ObjectsHost serves LFS objects, release assets and logs at signed addresses.
	ObjectsHost = "objects.githubusercontent.com"
	// EnterpriseHost has the same repositories and tokens, as a GitHub Enterprise Server would serve them.
	EnterpriseHost = "ghe.example.com"
	// PlainHost speaks git and has no API.
	PlainHost = "git.example.com"
)

// The people on the git host.
const (
	// Developer owns the main token.
	Developer = "developer"
	// Colleague is the author of whatever is set up without one.
	Colleague = "colleague"
)

// Forge is the state behind all of the git host's hosts. It is safe for concurrent use.
type Forge struct {
	// Token reaches acme/* and developer/* on GitHubHost, and PlainToken all of PlainHost.
	Token, PlainToken string

	dir, gitPath string
	schema       func() (*ast.Schema, error)

	mu      sync.Mutex
	serial  int
	repos   map[string]*repository // by key
	tokens  map[string]Grant
	users   map[string]*user
	apps    map[string]*app // by ID
	budgets map[Budget]*allowance
	nodes   map[string]node
	signed  map[string][]byte // downloads, by signature
	gists   []Gist
	writes  []Write
}

// New makes a git host with its seed repositories in dir. It reads GitHub's schema
// from schemaFile when the first GraphQL request comes.
func New(dir, schemaFile string) (*Forge, error) {
	gitPath, err := exec.LookPath("git")
	if err != nil {
		return nil, fmt.Errorf("the git host needs git: %w", err)
	}
	f := &Forge{
		dir: dir, gitPath: gitPath,
		schema: sync.OnceValues(func() (*ast.Schema, error) { return graphql.LoadSchema(schemaFile) }),
		repos:  map[string]*repository{}, tokens: map[string]Grant{}, users: map[string]*user{},
		nodes: map[string]node{}, signed: map[string][]byte{}, apps: map[string]*app{}, budgets: map[Budget]*allowance{},
	}
	if err := writeHooks(filepath.Join(dir, "hooks")); err != nil {
		return nil, err
	}
	if err := f.seed(); err != nil {
		return nil, fmt.Errorf("seed the git host: %w", err)
	}
	return f, nil
}

// Hosts returns the handler of each of the git host's hosts.
func (f *Forge) Hosts() map[string]http.Handler {
	api, web := f.api(), f.web()
	return map[string]http.Handler{
		GitHubHost: web, EnterpriseHost: enterprise(web, api), PlainHost: http.HandlerFunc(f.serveGit), APIHost: api, UploadsHost: api,
		CodeloadHost: f.codeload(), RawHost: f.raw(), ObjectsHost: f.objects(),
	}
}

// node is whatever has a node ID.
type node interface {
	// home is the repository that decides who sees the node; nil means everyone.
	home() *repository
}

// identity starts every node.
type identity struct {
	ID                   string
	DatabaseID           int
	FullDatabaseID       string
	CreatedAt, UpdatedAt time.Time
	repo                 *repository
}

func (i *identity) home() *repository       { return i.repo }
func (i *identity) Repository() *repository { return i.repo }

// register gives n an ID that, like GitHub's, does not show its repository.
func (f *Forge) register(prefix string, n node, r *repository) identity {
	f.serial++
	number := 1000 + f.serial
	id := prefix + "_kwDO" + base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, uint32(number)))
	f.nodes[id] = n
	return identity{ID: id, DatabaseID: number, FullDatabaseID: fmt.Sprint(number), CreatedAt: now(), UpdatedAt: now(), repo: r}
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// problem is a failure that has an HTTP status.
type problem struct {
	status  int
	message string
}

func (p problem) Error() string { return p.message }

func notFound(format string, a ...any) error {
	return problem{http.StatusNotFound, fmt.Sprintf(format, a...)}
}

func invalid(format string, a ...any) error {
	return problem{http.StatusUnprocessableEntity, fmt.Sprintf(format, a...)}
}

// asProblem gives any error a status. One that has none came from git, which turned the input down.
func asProblem(err error) problem {
	p := problem{http.StatusUnprocessableEntity, err.Error()}
	errors.As(err, &p)
	return p
}
