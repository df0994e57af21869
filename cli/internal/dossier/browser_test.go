//go:build release

package dossier

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
)

func TestInChromium(t *testing.T) {
	var loads atomic.Int32
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		loads.Add(1)
		w.WriteHeader(http.StatusNoContent)
	}))
	defer origin.Close()
	open := func(page string, flags ...string) string {
		file := t.TempDir() + "/report.html"
		if err := os.WriteFile(file, []byte(page), 0o600); err != nil {
			t.Fatal(err)
		}
		flags = append(flags, strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync")...)
		if os.Geteuid() == 0 {
			flags = append(flags, "--no-sandbox")
		}
		out, err := exec.CommandContext(t.Context(), "chromium", append(flags, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir(), "file://"+file)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}

	page, printed := everywhere(t, hostile(origin.URL)), t.TempDir()+"/report.pdf"
	if shown := open(page, "--dump-dom", "--print-to-pdf="+printed); outline(t, shown) != outline(t, page) || strings.Contains(shown, "<title>ran") || loads.Load() > 0 {
		t.Errorf("it made %d requests, and shows:\n%s", loads.Load(), shown)
	}
	if pdf, err := os.ReadFile(printed); err != nil || !strings.HasPrefix(string(pdf), "%PDF") {
		t.Errorf("it does not print: %v", err)
	}
	if shown := open("<title></title>"+hostile(origin.URL), "--dump-dom"); !strings.Contains(shown, "<title>ran") || loads.Load() == 0 {
		t.Errorf("control: as markup, the text made %d requests, and shows:\n%s", loads.Load(), shown)
	}
}
