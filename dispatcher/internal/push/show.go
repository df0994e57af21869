package push

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/egress/scan"
)

const (
	// withheld stands for text that holds a secret.
	withheld = "[withheld: it holds a secret]"
	// maxShown bounds the agent's text in a message.
	maxShown = 300
	// tooShort is a length at which only the user's own patterns can find a secret.
	tooShort = 24
)

var longWord = regexp.MustCompile(`[A-Za-z0-9_+=-]{16,}`)

// NewNames returns the scanner for Pusher.Names. It fails on a bad pattern in p.
func NewNames(p policy.Dispatcher) (*scan.Scanner, error) { return scan.New(nameRules(p)) }

// nameRules have no exceptions: a secret that may be pushed still belongs in no log.
func nameRules(p policy.Dispatcher) scan.Options {
	rules := scanRules(p)
	rules.Secrets.Waivers = nil
	return rules
}

// show makes text that the agent chose fit for a refusal and the audit log. The
// egress has not scanned it: it came in a push.
func (p *Pusher) show(ctx context.Context, text string) string {
	if len(p.Names.Bytes([]byte(text))) > 0 {
		return withheld
	}
	// Short text spares the common refusal, a push to main, the wait for the push scanner to start.
	if len(text) > tooShort {
		findings, err := p.Gate.Scan(ctx, nameRules(p.Policy), "", strings.NewReader(text))
		if len(findings) > 0 {
			return withheld
		}
		if err != nil {
			text = longWord.ReplaceAllString(text, "...")
		}
	}
	if len(text) > maxShown {
		return text[:maxShown] + "..."
	}
	return text
}

func (p *Pusher) quote(ctx context.Context, path string) string {
	return strconv.Quote(p.show(ctx, path))
}

// place says where an object is.
func (p *Pusher) place(ctx context.Context, o mirror.Object) string {
	switch {
	case o.Type == mirror.LFS:
		return "LFS object " + o.ID.Short()
	case o.Type == mirror.Commit:
		return fmt.Sprintf("the message or headers of commit %s", o.Commit.Short())
	case o.Type == mirror.Tree && o.Path == "":
		return fmt.Sprintf("commit %s, a file name in the top folder", o.Commit.Short())
	case o.Type == mirror.Tree:
		return fmt.Sprintf("commit %s, a file name in folder %s", o.Commit.Short(), p.quote(ctx, o.Path))
	}
	return fmt.Sprintf("commit %s, file %s", o.Commit.Short(), p.quote(ctx, o.Path))
}
