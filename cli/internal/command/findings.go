package command

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/waiver"
	"cage.dev/cage/cli/internal/sandbox"
)

func newAllowSecret(e *env) *cobra.Command {
	var (
		all, remove  bool
		fingerprints []string
	)
	cmd := &cobra.Command{
		Use:   "allow-secret BRANCH FINGERPRINT...",
		Short: "Let findings of the secret scan through, or take that back",
		Long: `Let findings of the secret scan through, in pushes and in requests. A fingerprint,
which "cage logs --denied" shows, stands for one value under one rule.`,
		Example: "  cage allow-secret fix-login 3f9a0c1d5e7b2468 8642b7e5d1c0a9f3 --all\n  cage allow-secret fix-login 3f9a0c1d5e7b2468 --remove",
		Args: func(cmd *cobra.Command, args []string) error {
			if err := needs("BRANCH", "FINGERPRINT")(cmd, args[:min(len(args), 2)]); err != nil {
				return err
			}
			for _, arg := range args[1:] {
				fingerprint := strings.ToLower(arg)
				if !waiver.IsFingerprint(fingerprint) {
					return errors.New("that is not a fingerprint, which is 16 hex digits") // It may be the secret itself.
				}
				if !slices.Contains(fingerprints, fingerprint) {
					fingerprints = append(fingerprints, fingerprint)
				}
			}
			return nil
		},
		RunE: e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			what := "finding " + fingerprints[0]
			if len(fingerprints) > 1 {
				what = "findings " + strings.Join(fingerprints, ", ")
			}
			if remove {
				changes, err := s.RefuseFindings(ctx, fingerprints, all)
				for _, change := range changes {
					_ = sayChange(e, "Took back "+what, change, nil) // It returns the error that it is given.
				}
				return err
			}
			if all {
				what += " for every sandbox of " + s.Repo.String() + ", and so"
			}
			change, err := s.AllowFindings(ctx, fingerprints, all)
			return sayChange(e, "Allowed "+what, change, err)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "for every sandbox of the repository, now and later")
	cmd.Flags().BoolVar(&remove, "remove", false, "refuse these findings again")
	return cmd
}
