package command

import (
	"strings"

	"github.com/spf13/cobra"
)

func newImage(e *env) *cobra.Command {
	return group(&cobra.Command{
		Use:     "image",
		Short:   "Manage the container images that an instance holds",
		Example: "  cage image load postgres.tar\n  cage image list",
	}, &cobra.Command{
		Use:   "build PACKAGE...",
		Short: "Build the agent's image with more Debian packages, and print its name",
		Long: `Build the agent's image with more Debian packages, unless the instance has it, and
print its name. "cage create" does the same for the packages in .cage.yaml.`,
		Example: "  cage create fix --image \"$(cage image build chromium postgresql-client)\"",
		Args:    func(cmd *cobra.Command, args []string) error { return needs("PACKAGE")(cmd, args[:min(len(args), 1)]) },
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := e.selection().BuildImage(cmd.Context(), args)
			if err == nil {
				e.Out.Line("%s", name)
			}
			return err
		},
	}, &cobra.Command{
		Use:   "load FILE",
		Short: "Put the images of an archive on the instance, and print their names",
		Long: `Put the images of an archive on the instance, and print their names. It takes what
"docker save" writes, or an OCI archive, with gzip or without. The images stay until
you remove them.`,
		Example: "  docker save postgres:17 -o postgres.tar\n  cage image load postgres.tar",
		RunE: func(cmd *cobra.Command, args []string) error {
			names, err := e.selection().LoadImages(cmd.Context(), args[0])
			for _, name := range names {
				e.Out.Line("%s", name)
				if strings.HasSuffix(name, ":latest") {
					e.Warn(`Kubernetes asks the registry for the tag "latest" at every start; give %s another tag`, name)
				}
			}
			return err
		},
	}, &cobra.Command{
		Use:     "list",
		Short:   "Print the names of the instance's images",
		Example: "  cage image list",
		Aliases: []string{"ls"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			names, err := e.selection().Images(cmd.Context())
			for _, name := range names {
				e.Out.Line("%s", name)
			}
			return err
		},
	}, &cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove an image that no sandbox names",
		Example: "  cage image remove postgres:17",
		Aliases: []string{"rm"},
		RunE: func(cmd *cobra.Command, args []string) error {
			return e.selection().RemoveImage(cmd.Context(), args[0])
		},
	})
}
