// Command cage-pause holds a pod's namespaces, on a node that has no other image for that. Every pod runs one, so it links nothing.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	<-stop
}
