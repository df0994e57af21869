// Command cage-guest does the work on a node that cage made, and in the pod that builds images for "cage install".
//
//	cage-guest images ENGINE          assemble the images, with the engine's if "true", give them to MicroK8s, and print their names
//	cage-guest change                 carry out the imagestore.Request on stdin
//	cage-guest export ENGINE          assemble the images, and write them to stdout
//	cage-guest open DIR               mount the volumes in DIR, before the kubelet starts
//	cage-guest volumes DIR KUBECONFIG serve the claims from DIR
//	cage-guest runtime                print the script that containerd runs in place of runc
//	cage-guest layer BUNDLE           what that script calls
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"cage.dev/cage/cli/internal/hosttool"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/volumes"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", strings.Join(strings.Fields(err.Error()), " ")) // cage shows the last line.
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir := filepath.Dir(self)
	o := images.Options{BinDir: dir, ToolDirs: hosttool.Dirs(dir)}
	o.Step = func(name string) { fmt.Fprintln(os.Stderr, "step:", name) } // cage shows such lines.
	// "microk8s images import" would succeed even when it fails.
	store := imagestore.Store{Ctr: imagestore.Command(os.Environ(), "microk8s", "ctr")}
	is := func(verb string, operands int) bool { return len(args) == 1+operands && args[0] == verb }
	switch {
	case is("images", 1):
		o.Engine = args[1] == "true"
		return assemble(ctx, store, o)
	case is("change", 0):
		return change(ctx, store, o)
	case is("export", 1):
		o.Engine = args[1] == "true"
		set, err := images.Build(ctx, o)
		if err != nil {
			return err
		}
		return set.Export(os.Stdout)
	case is("open", 1):
		return volumes.Open(args[1])
	case is("volumes", 2):
		return serveVolumes(ctx, args[1], args[2])
	case is("runtime", 0):
		_, err := os.Stdout.Write(volumes.Runtime(self))
		return err
	case is("layer", 1):
		if err := volumes.MoveLayer(args[1]); err != nil {
			// The form of runc's own log.
			_ = json.NewEncoder(os.Stderr).Encode(struct{ Level, Msg string }{"error", "cage-guest: " + err.Error()})
			return err
		}
		return nil
	}
	return errors.New("cage runs this program by itself, on its nodes")
}

func serveVolumes(ctx context.Context, dir, kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	volumes.Serve(ctx, client, dir)
	return nil
}

func assemble(ctx context.Context, store imagestore.Store, o images.Options) error {
	set, err := images.Build(ctx, o)
	if err != nil {
		return err
	}
	wanted := set.Pulled()
	if err := store.Ensure(ctx, wanted, o.Step); err != nil {
		return err
	}
	inUse, err := imagestore.InUse(func(path string) ([]byte, error) {
		get := exec.CommandContext(ctx, "microk8s", "kubectl", "get", "--raw", path)
		get.Stderr = os.Stderr
		return get.Output()
	})
	if err != nil {
		return err
	}
	if err := store.Prune(ctx, wanted, inUse); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(set.Refs())
}

func change(ctx context.Context, store imagestore.Store, o images.Options) error {
	request, err := imagestore.DecodeRequest(os.Stdin)
	if err != nil {
		return err
	}
	return store.Do(ctx, request, o)
}
