// Package wire is the protocol between the dispatcher and cage-gate: gob
// messages on the scanner's standard input and output, one object at a time.
package wire

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"

	"cage.dev/cage/egress/scan"
)

// Version changes with the meaning of any message.
const Version = 2

// Request starts an object. Chunks follow it.
type Request struct {
	Version int
	// Rules replace the rules in force, if NewRules is set.
	Rules    scan.Options
	NewRules bool
	Name     string
}

// Chunk is the next part of an object.
type Chunk struct {
	Data []byte
	Last bool
}

// Reply is a sign of progress, until Done is set.
type Reply struct {
	Done bool
	Verdict
	// Failure says why the scanner could not judge the object.
	Failure string
}

// Verdict is what the scanner makes of an object. The zero Verdict is a clean one.
type Verdict struct {
	Findings []Finding
	// Unscannable is the first part that could not be read.
	Unscannable *Unscannable
}

// Finding is one secret in an object.
type Finding struct {
	Rule        string
	Fingerprint string
	// Aliases are the fingerprints that other detectors give the same value. A waiver of any allows it.
	Aliases []string
	// Text is the secret as it stands, by which a copy of it can be looked for. It is empty if that is not known.
	Text Unprintable
	// Path leads through archives to the entry that holds the secret, as in
	// "lib.jar!app.properties". It is empty for the object itself, and safe to print.
	Path string
	// Line counts from 1 within Path. It is 0 if the secret has no place in the text as it stands.
	Line int
}

// Unprintable is text that must be in no message.
type Unprintable string

// Format prints nothing of it, whatever the verb.
func (Unprintable) Format(f fmt.State, _ rune) { fmt.Fprint(f, "[withheld]") }

// Unscannable is the error for content that cannot be read to its end.
type Unscannable struct {
	// Cause completes a sentence such as "it is an encrypted zip archive".
	Cause string
	// Path is as in Finding.
	Path string
	// Fingerprint stands for the whole object's content, and can be allowed. It
	// is empty for an object past the size limit, which is not read.
	Fingerprint string
}

func (u *Unscannable) Error() string {
	if u.Path == "" {
		return u.Cause
	}
	return fmt.Sprintf("entry %q: %s", u.Path, u.Cause)
}

// Judge is the scanner's side of the work.
type Judge interface {
	SetRules(scan.Options) error
	// Judge calls progress now and then while it works, but not before it has read object.
	Judge(name string, object io.Reader, progress func()) (Verdict, error)
}

func Serve(in io.Reader, out io.Writer, judge Judge) error {
	requests, replies := gob.NewDecoder(in), gob.NewEncoder(out)
	for {
		var request Request
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read a request: %w", err)
		}
		object := &chunkReader{chunks: requests}
		// A failed write shows again when the verdict is written.
		verdict, err := answer(request, object, judge, func() { _ = replies.Encode(Reply{}) })
		if _, err := io.Copy(io.Discard, object); err != nil {
			return fmt.Errorf("read an object: %w", err)
		}
		reply := Reply{Done: true, Verdict: verdict}
		if err != nil {
			reply = Reply{Done: true, Failure: err.Error()}
		}
		if err := replies.Encode(reply); err != nil {
			return fmt.Errorf("write a verdict: %w", err)
		}
	}
}

func answer(request Request, object io.Reader, judge Judge, progress func()) (Verdict, error) {
	if request.Version != Version {
		return Verdict{}, fmt.Errorf("the dispatcher speaks version %d, and cage-gate version %d", request.Version, Version)
	}
	if request.NewRules {
		if err := judge.SetRules(request.Rules); err != nil {
			return Verdict{}, err
		}
	}
	return judge.Judge(request.Name, object, progress)
}

type chunkReader struct {
	chunks *gob.Decoder
	chunk  Chunk
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.chunk.Data) == 0 {
		if r.chunk.Last {
			return 0, io.EOF
		}
		if err := r.chunks.Decode(&r.chunk); errors.Is(err, io.EOF) {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
	}
	n := copy(p, r.chunk.Data)
	r.chunk.Data = r.chunk.Data[n:]
	return n, nil
}
