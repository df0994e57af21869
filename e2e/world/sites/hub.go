package sites

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Docker Hub's hosts. "docker login" asks the last.
const HubHost, HubLoginHost, HubIndexHost = "registry-1.docker.io", "auth.docker.io", "index.docker.io"

// HubTokenPrefix starts each token that HubLoginHost gives out.
const HubTokenPrefix = "hub."

// Hub is an image registry that wants a token with every request, as Docker Hub does. Anyone gets
// one, and may push with it. Only a token for the password reads the repositories under "private/".
type Hub struct {
	password string
	store    http.Handler
	// tokens says of each whether it was given for the password.
	tokens sync.Map
}

// NewHub keeps its layers in dir.
func NewHub(dir, password string) (*Hub, error) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithBlobHandler(registry.NewDiskBlobHandler(dir)))
	return &Hub{password: password, store: store}, os.MkdirAll(dir, 0o755)
}

func (h *Hub) Hosts() map[string]http.Handler {
	return map[string]http.Handler{HubHost: http.HandlerFunc(h.serve), HubIndexHost: http.HandlerFunc(h.serve), HubLoginHost: http.HandlerFunc(h.giveToken)}
}

func (h *Hub) giveToken(w http.ResponseWriter, r *http.Request) {
	_, password, signsIn := r.BasicAuth()
	if signsIn && password != h.password {
		http.Error(w, `{"details":"incorrect username or password"}`, http.StatusUnauthorized)
		return
	}
	token := HubTokenPrefix + strings.Repeat(rand.Text(), 100) // As long as Docker Hub's.
	h.tokens.Store("Bearer "+token, signsIn)
	_ = json.NewEncoder(w).Encode(map[string]string{"token": token, "access_token": token})
}

func (h *Hub) serve(w http.ResponseWriter, r *http.Request) {
	signedIn, known := h.tokens.Load(r.Header.Get("Authorization"))
	if !known || signedIn == false && strings.HasPrefix(r.URL.Path, "/v2/private/") {
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://%s/token",service="registry.docker.io"`, HubLoginHost))
		http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`, http.StatusUnauthorized)
		return
	}
	h.store.ServeHTTP(w, r)
}

// Image has one layer, the tar file System.
type Image struct {
	Name, System string
	Config       v1.Config
}

// Add publishes an image.
func (h *Hub) Add(image Image) error {
	ref, nameErr := name.ParseReference(image.Name)
	layer, err := tarball.LayerFromFile(image.System, tarball.WithCompressedCaching)
	if err = errors.Join(nameErr, err); err != nil {
		return err
	}
	image.Config.Env = append(image.Config.Env, "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	content, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: image.Config, RootFS: v1.RootFS{Type: "layers"}})
	if err == nil {
		content, err = mutate.AppendLayers(content, layer)
	}
	if err != nil {
		return err
	}
	return remote.Write(ref, content, remote.WithTransport(direct{h.store}))
}

// direct sends requests to a handler.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	if r = r.Clone(r.Context()); r.Body == nil {
		r.Body = http.NoBody
	}
	d.ServeHTTP(reply, r)
	result := reply.Result()
	result.Request = r
	return result, nil
}
