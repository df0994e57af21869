package mirror

import (
	"io"
	"strings"
	"testing"
)

func TestTreeText(t *testing.T) {
	const hash, chosen = "--- twenty  bytes --", "chosen by the author"
	got, err := io.ReadAll(TreeText(strings.NewReader("100644 a b\x00" + hash + "40000 dir\x00" + hash + "160000 module\x00" + chosen + "10644 odd\x00" + chosen)))
	if want := "100644 a b\n40000 dir\n160000 module\n" + chosen + "\n10644 odd\n" + chosen + "\n"; string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, cut := range []string{"100644 a", "100644 a\x00", "100644 a\x00short"} {
		if _, err := io.ReadAll(TreeText(strings.NewReader(cut))); err == nil {
			t.Errorf("%q passed for a whole tree", cut)
		}
	}
}

// No name is lost on its way to the push scanner.
func FuzzTreeText(f *testing.F) {
	f.Add("100644", "a\nb", "rest")
	f.Fuzz(func(t *testing.T, mode, name, rest string) {
		entry := strings.ReplaceAll(mode+" "+name, "\x00", "")
		got, _ := io.ReadAll(TreeText(strings.NewReader(entry + "\x00" + strings.Repeat("\x00", 20) + rest)))
		if !strings.HasPrefix(string(got), entry+"\n") {
			t.Errorf("got %q", got)
		}
	})
}

// No path can pass for a record, or hide the next one.
func FuzzParseChanges(f *testing.F) {
	f.Add(":100644 100644 a b M\n", "R100")
	f.Fuzz(func(t *testing.T, path, junk string) {
		_, _ = parseChanges(junk)
		path = strings.ReplaceAll(path, "\x00", "")
		got, err := parseChanges(":100644 100644 a b R090\x00old\x00" + path + "\x00:160000 100644 c d T\x00" + path + "\x00")
		if err != nil || len(got) != 2 || got[0] != (Change{Path: path, Old: "a", New: "b"}) || got[1].Path != path || !got[1].IsLink {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
