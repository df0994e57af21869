package command

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/internal/notice"
)

const maxWebhook = 4096

func newWebhook(e *env) *cobra.Command {
	var untried bool
	set := &cobra.Command{
		Use:   "set",
		Short: "Store the webhook's URL, read from stdin",
		Long: `Store the URL, read from stdin, of a Slack incoming webhook or an ntfy topic. The cluster posts
there when a sandbox of the namespace is done, asks, fails or waits for approval. It sends the
branch, the repository and cage's own words, never the agent's. A first message tries it from here.`,
		Example: "  cage webhook set\n  echo https://ntfy.example.com/agents | cage webhook set",
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, _ []string) error {
			address, err := e.ReadSecret(ctx, "Paste the webhook's URL (it will not be shown): ", maxWebhook+1)
			if address = strings.TrimSpace(address); err == nil && len(address) > maxWebhook {
				err = fmt.Errorf("the webhook's address is longer than %d bytes", maxWebhook)
			}
			if err := cmp.Or(err, notice.CheckURL(address)); err != nil {
				return err
			}
			if !untried {
				if err := notice.Post(ctx, http.DefaultTransport, address, "cage will tell you here when a sandbox needs you."); err != nil {
					return hint.With(err, "nothing was stored; if only the cluster can reach it, add --untried")
				}
			}
			return e.done(svc.Cluster.SetWebhook(ctx, address), "The webhook is stored.")
		}),
	}
	set.Flags().BoolVar(&untried, "untried", false, "send no first message")
	return group(&cobra.Command{
		Use:        "webhook",
		Short:      "Be told in Slack or ntfy when a sandbox needs you",
		Example:    "  cage webhook set",
		SuggestFor: []string{"notify", "notifications"},
	}, set, &cobra.Command{
		Use:     "remove",
		Aliases: []string{"rm", "delete"},
		Short:   "Remove the webhook",
		Example: "  cage webhook remove",
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, _ []string) error {
			return e.done(svc.Cluster.SetWebhook(ctx, ""), "The namespace has no webhook.")
		}),
	})
}
