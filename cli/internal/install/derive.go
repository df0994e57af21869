package install

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
)

// Derive returns the recipe's image by its digest. If the base's registry lacks it, Derive builds
// it on this machine and pushes it there. o.Step must be set.
func Derive(ctx context.Context, r images.Recipe, logins authn.Keychain, o images.Options) (string, error) {
	base, err := name.NewDigest(r.Base)
	if err != nil {
		return "", hint.With(fmt.Errorf("the agent's image, %s, is in no registry", r.Base), "add packages through the instance that made this cluster, or install again with --registry")
	}
	tag, err := name.NewTag(r.Ref())
	if err != nil {
		return "", err
	}
	options := []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(logins)}
	failed := func(action string, err error) (string, error) {
		return "", hint.With(fmt.Errorf("%s %s: %w", action, base.Repository, err), "log in with: docker login %s", base.RegistryStr())
	}
	found, err := remote.Head(tag, options...)
	if err == nil {
		return base.Digest(found.Digest.String()).Name(), nil
	}
	if answer, ok := errors.AsType[*transport.Error](err); !ok || answer.StatusCode != http.StatusNotFound {
		return failed("look in", err)
	}
	// Better now than after the build.
	if err := remote.CheckPushPermission(tag, logins, remote.DefaultTransport); err != nil {
		return failed("push to", err)
	}
	content, err := remote.Image(base, options...)
	if err != nil {
		return failed("read from", err)
	}
	derived, err := r.Derive(ctx, content, o)
	if err != nil {
		return "", err
	}
	o.Step("Pushing " + tag.Name())
	if err := remote.Write(tag, derived.Content, options...); err != nil {
		return failed("push to", err)
	}
	digest, err := derived.Content.Digest()
	return base.Digest(digest.String()).Name(), err
}
