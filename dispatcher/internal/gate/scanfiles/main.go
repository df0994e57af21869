// Command scanfiles lists what cage finds in the files below some folders: the rule,
// the fingerprint, the file and the line. The last line has the number of bytes.
//
//	go run ./dispatcher/internal/gate/scanfiles [-gate PROGRAM] FOLDER...
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"cage.dev/cage/dispatcher/internal/gate"
	"cage.dev/cage/egress/scan"
)

func main() {
	program := flag.String("gate", "", "path of cage-gate; without it only the egress's rules run")
	flag.Parse()
	if err := run(*program, flag.Args(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "scanfiles: error:", err)
		os.Exit(1)
	}
}

func run(program string, folders []string, out io.Writer) error {
	judge, err := egressRules()
	if err != nil {
		return err
	}
	if program != "" {
		client := gate.New(gate.Options{Program: program})
		defer client.Close()
		judge = func(name string, data []byte) ([]gate.Finding, error) {
			return client.Scan(context.Background(), scan.Options{}, name, bytes.NewReader(data))
		}
	}
	size := 0
	visit := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		size += len(data)
		found, err := judge(path, data)
		if errors.As(err, new(*gate.UnscannableError)) || errors.Is(err, scan.ErrExpansion) {
			found, err = append(found, gate.Finding{Rule: scan.Unscannable, Fingerprint: "-"}), nil
		}
		for _, f := range found {
			fmt.Fprintf(out, "%s\t%s\t%s\t%d\n", f.Rule, f.Fingerprint, path, f.Line)
		}
		return err
	}
	for _, folder := range folders {
		if err := filepath.WalkDir(folder+"/", visit); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintln(out, "bytes", size)
	return err
}

func egressRules() (func(name string, data []byte) ([]gate.Finding, error), error) {
	scanner, err := scan.New(scan.Options{})
	return func(_ string, data []byte) (found []gate.Finding, err error) {
		findings, err := scanner.Stream(context.Background(), bytes.NewReader(data), scan.Body{MaxFindings: len(data) + 1})
		for _, f := range findings {
			found = append(found, gate.Finding{Rule: f.Rule, Fingerprint: f.Fingerprint, Line: 1 + bytes.Count(data[:f.Start], []byte("\n"))})
		}
		return found, err
	}, err
}
