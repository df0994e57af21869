// Package cgroup makes and removes the cgroup under which one node's pods run.
package cgroup

// Version is 1 (with or without an unused unified hierarchy) or 2.
type Version int

// The versions.
const (
	V1 Version = 1
	V2 Version = 2
)
