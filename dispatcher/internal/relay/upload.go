package relay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"sync"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/gate"
	"cage.dev/cage/dispatcher/internal/rules"
)

// Check scans an LFS object, and returns nil only if it may leave.
type Check func(ctx context.Context, oid string, content io.Reader) *refusal.Error

type uploads struct {
	dir   string
	check Check
	// turn keeps one object on the disk at a time.
	turn sync.Mutex
	// refused holds the words of a refusal until the next batch. git-lfs answers
	// any failed upload with another try, and prints only what a batch says.
	refused sync.Map
}

// serveUpload holds an object until it has been scanned, and sends the git host that copy.
func (rl *Relay) serveUpload(c answer.Call, route rules.Route) {
	rl.uploads.turn.Lock()
	defer rl.uploads.turn.Unlock()
	object := pointerOf(route)
	file, refused := rl.uploads.receive(object, c.R.Body)
	if refused == nil {
		defer file.Close()
		refused = rl.uploads.check(c.R.Context(), object.OID, io.NewSectionReader(file, 0, object.Size))
	}
	if refused != nil {
		refused.What = "LFS upload"
		c.Refuse(http.StatusForbidden, refused)
		if refused.Rule != rules.Malformed {
			rl.uploads.refused.Store(object, refused.Text())
		}
		return
	}
	line := audit.Record{Action: c.Action, Target: c.Target(), Rule: rules.LFSScanned}
	if refused := answer.Allowed(c.Log, line); refused != nil {
		c.Refuse(http.StatusForbidden, refused)
		return
	}
	reply, ok := rl.locate(c, route, batch{Operation: upload, Objects: []pointer{object}})
	if !ok {
		return
	}
	if err := rl.store(c.R.Context(), reply, object, file); err != nil {
		rl.fail(c, "LFS upload", rl.forge.Unreachable(lfsStore, err))
	}
}

// receive returns a file that has no name, and holds exactly the object.
func (u *uploads) receive(object pointer, content io.Reader) (*os.File, *refusal.Error) {
	if object.Size > gate.DefaultMaxObject {
		return nil, &refusal.Error{Rule: rules.TooLarge, Why: fmt.Sprintf("it is larger than %d MiB", gate.DefaultMaxObject>>20),
			Hint: "take the file out of the commits, and ask the user to add it"}
	}
	file, err := os.CreateTemp(u.dir, "lfs-")
	sum, size := sha256.New(), int64(0)
	if err == nil {
		err = os.Remove(file.Name())
	}
	if err == nil {
		size, err = io.Copy(io.MultiWriter(file, sum), io.LimitReader(content, object.Size+1))
	}
	if err == nil && size == object.Size && hex.EncodeToString(sum.Sum(nil)) == object.OID {
		return file, nil
	}
	file.Close()
	if unwritten, ok := errors.AsType[*os.PathError](err); ok {
		return nil, &refusal.Error{Rule: rules.Failed, Why: "it cannot be held for the scan: " + unwritten.Err.Error(), Hint: "ask the user for a larger workspace"}
	}
	return nil, &refusal.Error{Rule: rules.Malformed, Why: "its content does not have that ID and size", Hint: "push with git-lfs"}
}

// store does what the git host's reply asks, which is nothing if it has the object.
func (rl *Relay) store(ctx context.Context, reply batchReply, object pointer, content io.ReaderAt) error {
	if len(reply.Objects) != 1 || reply.Objects[0].Error != (objectError{}) {
		return errors.New(cmp.Or(append(reply.Objects, batchObject{})[0].Error.Message, "its reply does not name the object"))
	}
	do := func(method string, to action, contentType string, body *io.SectionReader) error {
		target, err := url.Parse(to.Href)
		if to.Href == "" {
			return nil
		} else if err != nil || target.Scheme != "https" {
			return errNotHTTPS
		}
		request := &http.Request{Method: method, URL: target, Header: rl.headerFor(to, rl.policy.Repo), Body: io.NopCloser(body), ContentLength: body.Size()}
		request.Header.Set("Content-Type", cmp.Or(request.Header.Get("Content-Type"), contentType))
		request.Header.Set("Accept", answer.LFSType)
		response, err := rl.transport.RoundTrip(request.WithContext(ctx))
		if err != nil {
			return err
		}
		if response.Body.Close(); response.StatusCode/100 != 2 {
			return fmt.Errorf("it answered HTTP %d", response.StatusCode)
		}
		return nil
	}
	actions := reply.Objects[0].Actions
	if err := do(http.MethodPut, actions.Upload, "application/octet-stream", io.NewSectionReader(content, 0, object.Size)); err != nil {
		return err
	}
	named, _ := json.Marshal(object) // A string and a number always encode.
	return do(http.MethodPost, actions.Verify, answer.LFSType, io.NewSectionReader(bytes.NewReader(named), 0, int64(len(named))))
}
