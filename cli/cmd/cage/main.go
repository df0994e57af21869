// Command cage runs coding agents in sandboxes, one branch each.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"cage.dev/cage/cli/internal/command"
	"cage.dev/cage/cli/internal/driver"
	"cage.dev/cage/cli/internal/driver/local"
)

// version is set by the Makefile.
var version = "unknown"

func main() {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	fail(err)
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if len(os.Args) > 1 && os.Args[1] == local.ServeCommand { // This is how the local driver starts its own processes.
		fail(local.Serve(ctx, os.Args[2:]))
		return
	}
	klog.SetLogger(logr.Discard()) // client-go's errors also come back as values.
	status := command.Run(ctx, command.Deps{
		In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv,
		Dir: ".", BinDir: filepath.Dir(self), Program: filepath.Base(self), Version: version, Connect: driver.Selection.Connect,
	}, os.Args[1:])
	stop()
	os.Exit(status)
}

func fail(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "cage: error:", err)
		os.Exit(1)
	}
}
