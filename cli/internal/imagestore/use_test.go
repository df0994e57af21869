package imagestore

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/cli/internal/images"
)

func TestInUse(t *testing.T) {
	const sandboxes = `{"items":[{"spec":{"agent":{"image":"stopped"},"services":[{"image":"db"}]}},{"spec":{}}]}`
	inUse := func(definitions, sandboxes string) ([]string, error) {
		return InUse(func(path string) ([]byte, error) {
			switch {
			case path == "/api/v1/pods":
				return []byte(`{"items":[{"spec":{"initContainers":[{"image":"init"}],"containers":[{"image":"main"}]}}]}`), nil
			case path == "/api/v1/persistentvolumeclaims":
				return []byte(`{"items":[{},{"metadata":{"annotations":{"cage.dev/deleted-sandbox":"{\"spec\":{\"agent\":{\"image\":\"deleted\"}}}"}}}]}`), nil
			case strings.Contains(path, "customresourcedefinitions"):
				return []byte(definitions), nil
			case sandboxes == "":
				return nil, errors.New("not found")
			}
			return []byte(sandboxes), nil
		})
	}
	if got, err := inUse(`{"items":[{}]}`, sandboxes); err != nil || strings.Join(got, " ") != "init main stopped db deleted" {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := inUse(`{"items":[]}`, ""); err != nil || len(got) != 2 {
		t.Errorf("on a new cluster, got %q, %v", got, err)
	}
	if _, err := inUse(`{"items":[{}]}`, ""); err == nil {
		t.Error("sandboxes that cannot be read count as none")
	}
}

func TestARequestSurvivesItsEncoding(t *testing.T) {
	const archive = "\n{ and the rest of an archive"
	sent := Request{Derive: &images.Recipe{Base: "base", Packages: []string{"g++"}}, Archive: strings.NewReader(archive)}
	stream, err := sent.Encode()
	if err != nil {
		t.Fatal(err)
	}
	got, err := DecodeRequest(stream)
	if err != nil {
		t.Fatal(err)
	}
	if rest, err := io.ReadAll(got.Archive); string(rest) != archive || !cmp.Equal(got.Derive, sent.Derive) {
		t.Errorf("got %+v and %q, %v", got.Derive, rest, err)
	}
}
