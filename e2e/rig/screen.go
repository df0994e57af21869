package rig

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// Screen is a command in a real terminal: a tmux server of its own.
type Screen struct{ socket string }

// NewScreen starts cmd in a window of that size. The server's socket goes into dir.
func NewScreen(cmd *exec.Cmd, dir string, width, height int) (Screen, error) {
	s := Screen{filepath.Join(dir, "tmux")}
	start := s.tmux(append([]string{
		"set", "-g", "prefix", "None", ";", "set", "-g", "status", "off", ";",
		"new-session", "-d", "-x", fmt.Sprint(width), "-y", fmt.Sprint(height), "--",
	}, cmd.Args...)...)
	start.Dir, start.Env = cmd.Dir, cmd.Env
	return s, Run(start, "").Err()
}

func (s Screen) tmux(args ...string) *exec.Cmd {
	return exec.Command("tmux", append([]string{"-u", "-f", "/dev/null", "-S", s.socket}, args...)...)
}

// Tmux runs a command of tmux's, such as send-keys.
func (s Screen) Tmux(args ...string) Result { return Run(s.tmux(args...), "") }

// Text is what the window shows now.
func (s Screen) Text() string { return s.Tmux("capture-pane", "-p").Output() }

func (s Screen) Close() { s.Tmux("kill-server") }
