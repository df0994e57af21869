package mirror

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
)

// TreeText turns a tree's content into lines of all that its author chose: each
// entry's mode and name, and a submodule's ID, which need not name any object.
// Left as it is, a tree has hashes that touch the names and hide where they end.
func TreeText(content io.Reader) io.Reader { return &treeText{entries: bufio.NewReader(content)} }

type treeText struct {
	entries *bufio.Reader
	pending []byte
}

func (t *treeText) Read(p []byte) (int, error) {
	if len(t.pending) == 0 {
		entry, err := t.entries.ReadBytes(0)
		if len(entry) == 0 {
			return 0, err
		}
		var id [20]byte
		if err == nil {
			_, err = io.ReadFull(t.entries, id[:])
		}
		if err != nil {
			return 0, errors.New("a tree ends inside an entry")
		}
		entry[len(entry)-1] = '\n'
		digits, _, _ := bytes.Cut(entry, []byte(" "))
		if mode, err := strconv.ParseUint(string(digits), 8, 32); err != nil || !namesObject(mode) {
			entry = append(append(entry, id[:]...), '\n')
		}
		t.pending = entry
	}
	n := copy(p, t.pending)
	t.pending = t.pending[n:]
	return n, nil
}

// namesObject reports whether git takes mode for a folder, a file or a symbolic link.
func namesObject(mode uint64) bool {
	kind := mode & 0o170000
	return kind == 0o040000 || kind == 0o100000 || kind == 0o120000
}
