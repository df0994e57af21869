package reload_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/internal/reload"
)

// publish replaces dir's policy as the kubelet does: a new folder, then one rename of a link.
func publish(t *testing.T, dir, content string) {
	t.Helper()
	folder, err := os.MkdirTemp(dir, "..version")
	check(t, err)
	check(t, os.WriteFile(filepath.Join(folder, "policy"), []byte(content), 0o600))
	check(t, os.Symlink(folder, filepath.Join(dir, "..next")))
	check(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWatchReportsEachChangeOnce(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "policy")
	check(t, os.Symlink("..data/policy", path))
	synctest.Test(t, func(t *testing.T) {
		publish(t, dir, "one")
		calls := make(chan string, 100)
		reload.Watch(t.Context(), path, func(document []byte, err error) {
			if err != nil {
				document = []byte("unreadable")
			}
			calls <- string(document)
		})
		if len(calls) != 1 {
			t.Fatalf("Watch returned after %d calls, want 1", len(calls))
		}
		for _, change := range []func(){
			func() { publish(t, dir, "two") },
			func() { publish(t, dir, "two") },
			func() { check(t, os.Remove(filepath.Join(dir, "..data"))) },
			func() { publish(t, dir, "") },
			func() { publish(t, dir, "two") },
		} {
			change()
			<-time.After(time.Second) // The bubble's clock: no real time passes.
			synctest.Wait()
		}
		var got []string
		for len(calls) > 0 {
			got = append(got, <-calls)
		}
		if diff := cmp.Diff([]string{"one", "two", "unreadable", "", "two"}, got); diff != "" {
			t.Errorf("calls (-want +got):\n%s", diff)
		}
	})
}

func TestAPolicyThatOutlivesItsApprovalsIsRejected(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy")
	synctest.Test(t, func(t *testing.T) {
		check(t, os.WriteFile(path, fmt.Appendf(nil, `{"validUntil":%q}`, time.Now().Add(time.Minute).Format(time.RFC3339)), 0o600))
		calls := make(chan error, 100)
		reload.Watch(t.Context(), path, func(_ []byte, err error) { calls <- err })
		time.Sleep(2 * time.Minute)
		synctest.Wait() // A look is due at this instant, and could see the file half written.
		check(t, os.WriteFile(path, []byte("{}"), 0o600))
		time.Sleep(time.Second)
		if len(calls) != 3 || <-calls != nil || !errors.Is(<-calls, reload.ErrExpired) || <-calls != nil {
			t.Error("want it in force, then rejected, and then the next in force")
		}
	})
}

func TestAReadWhileTheKubeletReplacesTheFileFindsIt(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "policy")
	// A long way from the first link to the file widens the moment in which the old folder can go.
	check(t, os.Symlink("..data/"+strings.Repeat("./", 2000)+"policy", path))
	publish(t, dir, "content")
	for range 300 {
		old, err := os.Readlink(filepath.Join(dir, "..data"))
		check(t, err)
		var replaced atomic.Bool
		var reader sync.WaitGroup
		reader.Go(func() {
			for !replaced.Load() {
				if document, err := reload.Read(path); string(document) != "content" {
					t.Errorf("read %q, %v", document, err)
				}
			}
		})
		publish(t, dir, "content")
		err = os.RemoveAll(old)
		replaced.Store(true)
		reader.Wait()
		check(t, err)
	}
}
