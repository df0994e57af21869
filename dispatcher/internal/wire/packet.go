// Package wire reads and writes the parts of git's smart HTTP protocol that the
// dispatcher judges. gitprotocol-pack(5) and gitprotocol-v2(5) define them.
package wire

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
)

// The two services of a git server.
const (
	UploadPack  = "git-upload-pack"
	ReceivePack = "git-receive-pack"
)

// flush ends a section of packets.
const flush = "0000"

// errFlush is how readLine reports a flush packet.
var errFlush = errors.New("a flush packet came too early")

// ID is a SHA-1 object name in lower-case hex, so it is safe as an argument to git.
type ID string

// Zero stands for a ref that does not exist.
const Zero ID = "0000000000000000000000000000000000000000"

func ParseID(s string) (ID, error) {
	if len(s) != len(Zero) || strings.Trim(s, "0123456789abcdef") != "" {
		return "", errors.New("an object name is not SHA-1 in lower-case hex")
	}
	return ID(s), nil
}

func (id ID) Short() string { return string(id[:min(len(id), 12)]) }

// packet frames a payload that is known to fit.
func packet(payload string) string {
	var b strings.Builder
	_ = pktline.NewEncoder(&b).EncodeString(payload)
	return b.String()
}

// readLine reads no further than one packet. Only a *pktline.ErrorLine quotes the input.
func readLine(r io.Reader) (string, error) {
	scanner := pktline.NewScanner(r)
	switch {
	case !scanner.Scan():
		return "", cmp.Or(scanner.Err(), io.ErrUnexpectedEOF)
	case len(scanner.Bytes()) == 0:
		return "", errFlush
	}
	return strings.TrimSuffix(string(scanner.Bytes()), "\n"), nil
}

// eachLine calls visit for each line up to the next flush packet.
func eachLine(r io.Reader, visit func(line string) error) error {
	for {
		line, err := readLine(r)
		if errors.Is(err, errFlush) {
			return nil
		}
		if err == nil {
			err = visit(line)
		}
		if err != nil {
			return err
		}
	}
}
