package project

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/instance"
)

// A record that is no longer found or understood would drop the rules that a user accepted.
func TestAStoredAcceptanceOpensOrIsAnError(t *testing.T) {
	store, app := instance.Store{Home: t.TempDir()}, repo.Repo{Host: repo.GitHub, Path: "acme/app"}
	path := filepath.Join(store.Home, ".accepted", "github-com-acme-app-aac23a0f5f30.json")
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	rest := `,"repo":"https://github.com/acme/app","document":"` + base64.StdEncoding.EncodeToString([]byte("network: {mode: Allowlist}")) + `"}`
	for record, opens := range map[string]bool{`{"version":1` + rest: true, `{"version":2` + rest: false, "": false} {
		if err := os.WriteFile(path, []byte(record), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadAccepted(store, app); (err == nil) != opens || (opens && string(got.Document) != "network: {mode: Allowlist}") {
			t.Errorf("%s gives %+v, %v", record, got, err)
		}
	}
}
