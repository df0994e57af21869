// Package daemon keeps a simulated internet running in a network namespace of its
// own, which has no route off the machine. It works only on Linux.
package daemon
