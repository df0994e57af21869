// Package repo gives repositories and branches one canonical form, and derives
// object names from them.
package repo

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// GitHub is the git host that a repository is on unless it names another.
const GitHub = "github.com"

const maxURL = 512

var (
	scpLike     = regexp.MustCompile(`^[A-Za-z0-9._-]+@([^:/@]+):/?(.+)$`)
	hostName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)
	pathSegment = regexp.MustCompile(`^[A-Za-z0-9._~+-]+$`)
)

// Repo is a repository in canonical form: two forms of one repository are equal.
type Repo struct {
	// Host is in lower case, with a port only if that is not 443.
	Host string `json:"host"`
	// Path has no outer slashes and no ".git". On GitHub it is "owner/name" in lower case.
	Path string `json:"path"`
}

// Parse reads a repository's address in https or ssh form. Its errors do
// not repeat the input, which may hold a password.
func Parse(address string) (Repo, error) {
	address = strings.TrimSpace(address)
	if len(address) > maxURL {
		return Repo{}, fmt.Errorf("the repository URL is longer than %d characters", maxURL)
	}
	if m := scpLike.FindStringSubmatch(address); m != nil {
		return New(m[1], m[2])
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Host == "":
		return Repo{}, errors.New("the repository URL is malformed: it is neither https://HOST/PATH nor git@HOST:PATH")
	case u.RawQuery != "" || u.Fragment != "":
		return Repo{}, errors.New("the repository URL has a query or fragment")
	case u.Scheme == "ssh":
		return New(u.Hostname(), u.Path) // The ssh port says nothing about the https one.
	case u.Scheme != "https":
		return Repo{}, fmt.Errorf("the repository URL uses %q, not https or ssh", u.Scheme)
	case u.User != nil:
		return Repo{}, errors.New("the repository URL holds a user name or password")
	}
	return New(u.Host, u.Path)
}

// New returns the canonical form of the repository at host and path.
func New(host, path string) (Repo, error) {
	host, err := CanonicalHost(host)
	if err != nil {
		return Repo{}, err
	}
	if host == GitHub {
		path = strings.ToLower(path)
	}
	path = strings.TrimSuffix(strings.Trim(path, "/"), ".git")
	segments := strings.Split(path, "/")
	for _, s := range segments {
		if !pathSegment.MatchString(s) || s == "." || s == ".." {
			return Repo{}, errors.New("the repository URL has no valid path")
		}
	}
	if strings.HasSuffix(path, ".git") { // Its canonical form would name another repository.
		return Repo{}, errors.New(`the repository URL's path ends in ".git" twice`)
	}
	if host == GitHub && len(segments) != 2 {
		return Repo{}, errors.New("the repository URL's path is not OWNER/NAME")
	}
	return Repo{Host: host, Path: path}, nil
}

// CanonicalHost returns a git host, with an optional port, as Repo.Host holds it.
func CanonicalHost(host string) (string, error) {
	name, port, hasPort := strings.Cut(strings.ToLower(host), ":")
	name = strings.TrimSuffix(name, ".")
	if !hostName.MatchString(name) {
		return "", errors.New("the repository URL has no valid host")
	}
	if name == "www."+GitHub || name == "ssh."+GitHub {
		name = GitHub
	}
	if !hasPort {
		return name, nil
	}
	number, err := strconv.ParseUint(port, 10, 16)
	switch {
	case err != nil || number == 0:
		return "", errors.New("the repository URL has no valid port")
	case number == 443:
		return name, nil
	}
	return fmt.Sprintf("%s:%d", name, number), nil
}

// String is "host/path".
func (r Repo) String() string { return r.Host + "/" + r.Path }

// URL is the address to show and to store.
func (r Repo) URL() string { return "https://" + r.String() }

// CloneURL is the address to give git.
func (r Repo) CloneURL() string { return r.URL() + ".git" }

// Hostname is Host without its port.
func (r Repo) Hostname() string {
	name, _, _ := strings.Cut(r.Host, ":")
	return name
}

// OnGitHub reports whether r is on github.com.
func (r Repo) OnGitHub() bool { return r.Host == GitHub }

// LocalHost stands for the user's own disk. No such host exists: the
// dispatcher answers for it, from a copy that the CLI seeds.
const LocalHost = "local.invalid"

// Local returns the repository whose checkout is at an absolute path.
func Local(dir string) Repo { return Repo{Host: LocalHost, Path: Slug(filepath.Base(dir), dir)} }

// IsLocal reports whether r has no git host.
func (r Repo) IsLocal() bool { return r.Host == LocalHost }

// SetToken returns the arguments of the cage command that stores a token for r.
func (r Repo) SetToken() []string {
	if r.OnGitHub() {
		return []string{"auth", "set", "github"}
	}
	return []string{"auth", "set", "NAME", "--git", "--host", r.Host}
}
