package relay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/rules"
)

const (
	// maxBatch bounds a batch request, and maxBatchReply its reply. git-lfs asks for 100 objects at a time.
	maxBatch, maxBatchReply = 1 << 20, 16 << 20
	download, upload        = "download", "upload"
)

var (
	lfsID       = regexp.MustCompile(`^[0-9a-f]{64}$`)
	errNotBatch = errors.New("it is not an LFS batch of at most 1 MiB with SHA-256 object IDs")
)

// pointer names an LFS object.
type pointer struct {
	OID  string `json:"oid"`
	Size int64  `json:"size"`
}

// batch is all that is passed on of a batch request.
type batch struct {
	Operation string    `json:"operation"`
	Objects   []pointer `json:"objects"`
}

// action says where an object is.
type action struct {
	Href   string            `json:"href"`
	Header map[string]string `json:"header,omitempty"`
}

// batchReply is all that is passed back of the reply for a repository that got the token.
type batchReply struct {
	Objects []batchObject `json:"objects"`
}

type batchObject struct {
	pointer
	Authenticated bool `json:"authenticated,omitempty"`
	Actions       struct {
		Download action `json:"download,omitzero"`
		Upload   action `json:"upload,omitzero"`
		Verify   action `json:"verify,omitzero"`
	} `json:"actions,omitzero"`
	Error objectError `json:"error,omitzero"`
}

type objectError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func readBatch(r io.Reader) (batch, error) {
	var b batch
	if err := json.NewDecoder(io.LimitReader(r, maxBatch)).Decode(&b); err != nil || b.Operation != download && b.Operation != upload {
		return batch{}, errNotBatch
	}
	for _, o := range b.Objects {
		if !lfsID.MatchString(o.OID) || o.Size < 0 {
			return batch{}, errNotBatch
		}
	}
	return b, nil
}

// sendBatch encodes b afresh, so the git host cannot read another operation in it than the dispatcher did.
func (rl *Relay) sendBatch(c answer.Call, route rules.Route, b batch) (*http.Response, bool) {
	body, _ := json.Marshal(b) // Strings and numbers always encode.
	route.Kind, route.Endpoint = rules.LFSBatch, rules.BatchEndpoint
	request := rl.request(c, route)
	post(request, answer.LFSType, body)
	request.Header.Del("Range")
	request.Header.Set("Accept", answer.LFSType)
	return rl.send(c, route, request)
}

// locate asks the git host, with the token, where b's objects are or belong.
func (rl *Relay) locate(c answer.Call, route rules.Route, b batch) (batchReply, bool) {
	response, ok := rl.sendBatch(c, route, b)
	if !ok {
		return batchReply{}, false
	}
	defer response.Body.Close()
	var reply batchReply
	if response.StatusCode != http.StatusOK {
		rl.fail(c, "LFS "+b.Operation, rl.forge.Explain(route.Repo, response))
	} else if err := json.NewDecoder(io.LimitReader(response.Body, maxBatchReply)).Decode(&reply); err != nil {
		rl.fail(c, "LFS "+b.Operation, rl.forge.Unreachable(route.Repo, errors.New("its LFS reply is not a batch")))
	} else {
		return reply, true
	}
	return batchReply{}, false
}

func (rl *Relay) serveBatch(c answer.Call, route rules.Route) {
	b, err := readBatch(c.R.Body)
	var refused *refusal.Error
	if b.Operation == upload {
		refused = rules.DecideUpload(rl.policy, route.Repo)
	}
	switch {
	case err != nil:
		c.Refuse(http.StatusForbidden, &refusal.Error{Rule: rules.Malformed, What: "LFS request", Why: err.Error(), Hint: "use git-lfs"})
	case refused != nil:
		c.Refuse(http.StatusForbidden, refused)
	case !c.Allow(route.Rule):
	case route.Granted():
		if reply, ok := rl.locate(c, route, b); ok {
			c.W.Header().Set("Content-Type", answer.LFSType)
			_ = json.NewEncoder(c.W).Encode(rl.redirect(route, reply)) // It fails only if the agent has gone.
		}
	default:
		if response, ok := rl.sendBatch(c, route, b); ok {
			defer response.Body.Close()
			pass(c.W, response)
		}
	}
}

// redirect keeps the git host's addresses and gives the agent the dispatcher's own.
// The git host's may carry the token, and may be on a host that the network rules do not allow.
func (rl *Relay) redirect(route rules.Route, reply batchReply) batchReply {
	for i := range reply.Objects {
		o := &reply.Objects[i]
		given, href := o.Actions, fmt.Sprintf("%s%s%s/%d", route.Repo.CloneURL(), policy.LFSObjectEndpoint, o.OID, o.Size)
		*o = batchObject{pointer: o.pointer, Authenticated: true, Error: objectError{o.Error.Code, rl.forge.Scrub(o.Error.Message)}}
		if given.Download.Href != "" {
			rl.downloads.put(href, given.Download)
			o.Actions.Download.Href = href
		}
		if given.Upload.Href == "" {
			continue
		}
		if why, refused := rl.uploads.refused.LoadAndDelete(o.pointer); refused {
			o.Error = objectError{http.StatusForbidden, why.(string)}
		} else {
			o.Actions.Upload.Href = href
		}
	}
	return reply
}
