package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"cage.dev/cage/api/plain"
)

// maxBody is GitHub's limit on a comment, in characters.
const maxBody = 65536

func reply(ctx context.Context, d Deps, args []string) error {
	var body, file string
	flags := pflag.NewFlagSet("reply", pflag.ContinueOnError)
	flags.StringVarP(&body, "body", "b", "", "")
	flags.StringVarP(&file, "body-file", "F", "", "")
	operands, err := parse(flags, args)
	switch {
	case err != nil:
		return err
	case len(operands) != 1:
		return usageError("reply takes one thread ID")
	case (body == "") == (file == ""):
		return usageError("reply takes either --body or --body-file")
	case file != "":
		if body, err = readBody(file, d.In); err != nil {
			return fmt.Errorf("read the reply: %w", err)
		}
	}
	switch {
	case strings.TrimSpace(body) == "":
		return errors.New("the reply is empty")
	case utf8.RuneCountInString(body) > maxBody:
		return fmt.Errorf("the reply is longer than GitHub's limit of %d characters", maxBody)
	}
	data, err := call[struct {
		AddPullRequestReviewThreadReply struct{ Comment struct{ URL string } }
	}](ctx, d, replyMutation, variables{Thread: operands[0], Body: body})
	if err != nil {
		return fmt.Errorf("reply to thread %q: %w", operands[0], err)
	}
	_, err = fmt.Fprintln(d.Out, plain.Line(data.AddPullRequestReviewThreadReply.Comment.URL))
	return err
}

// readBody reads just enough to tell a reply that is too long.
func readBody(file string, in io.Reader) (string, error) {
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return "", err
		}
		defer f.Close()
		in = f
	}
	body, err := io.ReadAll(io.LimitReader(in, maxBody*utf8.UTFMax+1))
	return string(body), err
}
