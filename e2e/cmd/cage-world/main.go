//go:build linux

// Command cage-world runs the simulated internet: a small simulated internet for cage's tests and demo.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/daemon"
	"cage.dev/cage/e2e/world/record"
)

func main() {
	if err := newRoot().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "cage-world: error:", plain.Line(err.Error()))
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	var dir, schema string
	var filter record.Filter
	root := &cobra.Command{Use: "cage-world", Short: "Run a small simulated internet for cage's tests and demo", SilenceUsage: true, SilenceErrors: true}
	root.CompletionOptions.DisableDefaultCmd = true
	add := func(use, short string, run func(out io.Writer) error) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			if dir == "" {
				return errors.New("--dir must name the world's folder")
			}
			if cmd.Flags().Lookup("schema") != nil && schema == "" {
				return errors.New("--schema must name the file of GitHub's GraphQL schema")
			}
			return run(cmd.OutOrStdout())
		}}
		cmd.Flags().StringVar(&dir, "dir", "", "the world's folder")
		root.AddCommand(cmd)
		return cmd
	}

	up := add("up", "Start a world unless it runs, and print the path of its network namespace", func(out io.Writer) error {
		c, err := daemon.Up(dir, schema)
		if err == nil {
			_, err = fmt.Fprintln(out, c.Namespace)
		}
		return err
	})
	serve := add("serve", "Be the world that up starts", func(io.Writer) error { return daemon.Serve(dir, schema) })
	serve.Hidden = true
	for _, cmd := range []*cobra.Command{up, serve} {
		cmd.Flags().StringVar(&schema, "schema", "", "the file of GitHub's GraphQL schema")
	}
	add("down", "End a world and remove its files", func(io.Writer) error { return daemon.Down(dir) })
	list := add("record", "List what has reached a world", func(out io.Writer) error { return printRecord(out, dir, filter) })
	list.Flags().StringVar(&filter.Host, "host", "", "only what went to this host")
	list.Flags().StringVar(&filter.Mentions, "mentions", "", "only what holds this text")
	return root
}

func printRecord(out io.Writer, dir string, filter record.Filter) error {
	c, err := world.Open(dir)
	if err != nil {
		return err
	}
	entries, err := c.Record(filter)
	for _, e := range entries {
		fmt.Fprintln(out, plain.Line(fmt.Sprintf("%s %s %s %s%s (%d bytes)", e.Time.Format(time.TimeOnly), e.Kind, cmp.Or(e.Method, "-"), e.Host, e.Path, e.Length)))
	}
	return err
}
