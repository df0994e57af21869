package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/images"
)

// maxDockerConfig is far more than a file of logins holds.
const maxDockerConfig = 1 << 20

// maxPullSecret keeps the settings well inside a Secret.
const maxPullSecret = 64 << 10

// Registry is where the images go: a host, and perhaps a path on it.
type Registry struct {
	host   name.Registry
	prefix string
}

// ParseRegistry reads HOST[:PORT][/PATH].
func ParseRegistry(text string) (Registry, error) {
	if strings.Contains(text, "@") || strings.Contains(text, "://") {
		return Registry{}, errors.New("a registry is HOST[:PORT][/PATH], with no scheme, password or digest")
	}
	repository, err := name.NewRepository(strings.TrimSuffix(text, "/")+"/cage-operator", name.StrictValidation)
	if err != nil || strings.Contains(repository.Name(), "//") {
		return Registry{}, fmt.Errorf("invalid registry %q: expected HOST[:PORT][/PATH] in lower case, with no tag, such as registry.example.com/team", text)
	}
	return Registry{repository.Registry, strings.TrimSuffix(repository.Name(), "/cage-operator")}, nil
}

// RegistryOf returns the registry that an installation's images came from, or "" if they were never pushed.
func RegistryOf(s settings.Settings) string {
	if prefix, _, found := strings.Cut(s.SidecarImage, "/cage-sidecar@"); found {
		return prefix
	}
	return ""
}

// IsZero is true of an installation that has no registry.
func (r Registry) IsZero() bool { return r.prefix == "" }

func (r Registry) String() string { return r.prefix }

func (r Registry) repository(image images.Image) string { return r.prefix + "/cage-" + image.Name }

// Refs names the images by digest, which is known before they are pushed.
func (r Registry) Refs(set images.Set) (images.Refs, error) {
	var errs []error
	ref := func(image images.Image) string {
		digest, err := image.Content.Digest()
		errs = append(errs, err)
		return r.repository(image) + "@" + digest.String()
	}
	refs := images.Refs{Operator: ref(set.Operator), Sidecar: ref(set.Sidecar), Agent: ref(set.Agent)}
	if set.Engine.Ref != "" {
		refs.Engine = ref(set.Engine)
	}
	return refs, errors.Join(errs...)
}

// Push uploads the layers that the registry lacks. Each image gets its content's
// tag too, since registries clear away what has none.
func (r Registry) Push(ctx context.Context, set images.Set, logins authn.Keychain, step func(string)) error {
	for _, image := range set.Pulled() {
		step("Pushing " + r.repository(image))
		tag, err := name.NewTag(r.repository(image) + image.Ref[strings.LastIndexByte(image.Ref, ':'):])
		if err == nil {
			err = remote.Write(tag, image.Content, remote.WithContext(ctx), remote.WithAuthFromKeychain(logins))
		}
		if err != nil {
			return fmt.Errorf("push %s: %w", r.repository(image), err)
		}
	}
	return nil
}

// Host is what "docker login" takes.
func (r Registry) Host() string { return r.host.Name() }

// dockerConfig is the part of Docker's config.json that a kubelet reads.
type dockerConfig struct {
	Auths map[string]authn.AuthConfig `json:"auths"`
}

// PullSecret returns the login for r in a Docker config.json, and nothing else of it.
func (r Registry) PullSecret(file io.Reader) (string, error) {
	var config dockerConfig
	if err := json.NewDecoder(io.LimitReader(file, maxDockerConfig)).Decode(&config); err != nil {
		return "", errors.New("it is not a Docker config.json of at most 1 MiB") // The parser's error may quote a password.
	}
	// A kubelet offers the login only for images under its key, and knows Docker Hub by one key alone.
	key := r.prefix
	if r.Host() == name.DefaultRegistry {
		key = authn.DefaultAuthKey
	}
	for _, server := range slices.Sorted(maps.Keys(config.Auths)) {
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
		login := config.Auths[server]
		if known, err := name.NewRegistry(host, name.StrictValidation); err != nil || known.Name() != r.Host() || login.Password == "" {
			continue
		}
		document, err := json.Marshal(dockerConfig{map[string]authn.AuthConfig{key: {Username: login.Username, Password: login.Password}}})
		if len(document) > maxPullSecret {
			return "", fmt.Errorf("its login for %s is larger than %d KiB", r.Host(), maxPullSecret>>10)
		}
		return string(document), err
	}
	return "", fmt.Errorf(`it holds no password for %s under "auths"; nodes cannot use a credential helper`, r.Host())
}
