//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"cage.dev/cage/api/layout"
)

// publish keeps open on the pod's loopback each TCP port that listens in n: those that containers
// publish, and those of containers on the host's network. One that the pod uses already is tried again.
func (n network) publish() {
	var tables []*os.File
	_ = n.do(func() error { // Without IPv6 there is one table.
		for _, name := range []string{"tcp", "tcp6"} {
			if table, err := os.Open("/proc/thread-self/net/" + name); err == nil {
				tables = append(tables, table)
			}
		}
		return nil
	})
	open := map[int]net.Listener{}
	for range time.Tick(200 * time.Millisecond) {
		var ports []int
		for _, table := range tables {
			ports = append(ports, listening(io.NewSectionReader(table, 0, math.MaxInt64))...)
		}
		for port, listener := range open {
			if !slices.Contains(ports, port) {
				listener.Close()
				delete(open, port)
			}
		}
		for _, port := range ports {
			if open[port] != nil {
				continue
			}
			if listener, err := net.Listen("tcp4", loopback(port)); err == nil {
				open[port] = listener
				go forward(listener, func(*net.TCPConn) (conn net.Conn, err error) {
					err = n.do(func() (err error) { conn, err = dial(loopback(port)); return err })
					return conn, err
				})
			}
		}
	}
}

// listening reads the kernel's table of TCP sockets, which starts with the listeners. It leaves out the relay's and the containers' name server.
func listening(table io.Reader) (ports []int) {
	const listens, dns = "0A", 53
	lines := bufio.NewScanner(table)
	for lines.Scan(); lines.Scan(); {
		var row, local, remote, state string
		if _, _ = fmt.Sscan(lines.Text(), &row, &local, &remote, &state); state != listens {
			break
		}
		_, digits, _ := strings.Cut(local, ":")
		if port, _ := strconv.ParseUint(digits, 16, 16); port != dns && !layout.Reserved(int32(port)) {
			ports = append(ports, int(port))
		}
	}
	return ports
}
