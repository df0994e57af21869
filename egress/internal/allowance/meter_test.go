package allowance

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"cage.dev/cage/egress/internal/must"
)

const roomy = 1 << 20

func read(target string, fields ...string) Read {
	r := Read{Method: "GET", Origin: "https://docs.test", Target: target, Header: http.Header{}}
	for pair := range slices.Chunk(fields, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func cost(t *testing.T, m *Meter, r Read) int {
	t.Helper()
	before := m.Spent(roomy)
	must.Do(t, m.Charge(r, roomy))
	return int(m.Spent(roomy) - before)
}

func TestARepeatIsCheapAndNeverFree(t *testing.T) {
	m, long := Open(t.TempDir()), strings.Repeat("a", 1000)
	if err := m.Charge(read("/", "A", long), 10); !errors.Is(err, ErrSpent) {
		t.Fatal(err)
	}
	m.Redirected("https://docs.test", "/offered/"+long)
	for _, tt := range []struct {
		name string
		read Read
		want int
	}{
		{"what was refused is still new", read("/", "A", long), requestCost + len("GET https://docs.test/A: \n") + len(long)},
		{"the same again", read("/", "A", long), requestCost + len("/") + 2*repeatCost},
		{"another value", read("/", "A", long+"b"), requestCost + len("/A: b\n") + len(long) + repeatCost},
		{"a path", read("/" + long), requestCost + len("/") + len(long) + repeatCost},
		{"that path again", read("/" + long), requestCost + len("/") + len(long) + repeatCost},
		{"a redirect", read("/offered/" + long), requestCost + 2*repeatCost},
	} {
		if got := cost(t, m, tt.read); got != tt.want {
			t.Errorf("%s costs %d, want %d", tt.name, got, tt.want)
		}
	}
	if err := m.Charge(read("/"+strings.Repeat("b", MaxRead-1000), "A", long), roomy); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a repeat does not count towards the size: %v", err)
	}
}

func TestConcurrentReadsStayWithinTheLimitAcrossRestarts(t *testing.T) {
	const limit = 10_000
	dir, r := t.TempDir(), read("/"+strings.Repeat("a", 99))
	m := Open(dir)
	var passed atomic.Int64
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			for m.Charge(r, limit) == nil {
				passed.Add(1)
			}
		})
	}
	readers.Wait()
	next := Open(dir) // Nothing closes the first, as after a kill.
	if spent := next.Spent(limit); spent != m.Spent(limit) || spent > limit || passed.Load() != 90 || !errors.Is(next.Charge(r, limit), ErrSpent) {
		t.Errorf("%d reads passed, for %d bytes, and %d after a restart", passed.Load(), m.Spent(limit), spent)
	}
	must.Do(t, next.Charge(r, 2*limit))
	if got := Open(dir).Spent(limit); got <= m.Spent(limit) {
		t.Errorf("the count went back to %d", got)
	}
}

func TestACountThatCannotBeReadIsSpent(t *testing.T) {
	for _, document := range []string{"", "{", `{"version":1}`, `{"version":2,"spent":0}`, `{"version":1,"spent":-5}`} {
		dir := t.TempDir()
		must.Do(t, os.WriteFile(filepath.Join(dir, fileName), []byte(document), 0o600))
		m := Open(dir)
		if err := m.Charge(read("/"), roomy); !errors.Is(err, ErrSpent) {
			t.Errorf("%q: %v", document, err)
		}
		if err := m.Charge(read("/"), 2*roomy); err != nil || Open(dir).Spent(2*roomy) != m.Spent(2*roomy) {
			t.Errorf("%q, with a higher limit: %v", document, err)
		}
	}
}

func TestWhatCannotBeRecordedIsRefused(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	m := Open(dir)
	if m.Charge(read("/"), roomy) == nil {
		t.Error("a read passed with no record")
	}
	must.Do(t, os.Mkdir(dir, 0o700))
	must.Do(t, m.Charge(read("/"), roomy))
	must.Do(t, os.Truncate(filepath.Join(dir, fileName), 0)) // A write then faults, as it does on a broken disk.
	if m.Charge(read("/"), roomy) == nil {
		t.Error("a read passed after its record had gone")
	}
}

func TestOnlyRunsOfAdvertisedRefsAreCheap(t *testing.T) {
	packets := func(format string, numbers ...int) string {
		var text strings.Builder
		for _, n := range numbers {
			line := fmt.Sprintf(format, fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, n)))[:40])
			fmt.Fprintf(&text, "%04x%s", len(line)+lengthDigits, line)
		}
		return text.String()
	}
	all := make([]int, 1000)
	for i := range all {
		all[i] = i
	}
	m := Open(t.TempDir())
	must.Get(io.Copy(m.Advertised(), iotest.OneByteReader(strings.NewReader(packets("%s refs/tags/a\n", all...)+"0000"))))(t)
	for name, tt := range map[string]struct {
		body string
		want int
	}{
		"all, in order": {packets("want %s\n", all...), runCost},
		"out of order":  {packets("want %s\n", 3, 2, 1, 1), 4 * runCost},
		"not listed":    {packets("want %s\n", 1000, 1001), 100},
		"with a rider":  {packets("want %s a\n", 1), 52},
		"haves":         {packets("have %s\n", 1, 2), 100},
	} {
		if got, err := m.refs.cost(strings.NewReader(tt.body)); got != tt.want || err != nil {
			t.Errorf("%s: %d, %v; want %d", name, got, err, tt.want)
		}
	}
}
