//go:build linux

package sshd

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

// maxUnread is more than a terminal can hold.
const maxUnread = 256 << 10

// terminal is a session's pty.
type terminal struct {
	// control is our side, and device the program's.
	control, device *os.File
	kind            string
}

func openTerminal(payload []byte) (*terminal, error) {
	var request struct {
		Kind  string
		Size  [16]byte
		Modes []byte
	}
	if err := ssh.Unmarshal(payload, &request); err != nil {
		return nil, err
	}
	blocking, device, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	// Only a file that starts out non-blocking can have a read interrupted.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		device.Close()
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	t := &terminal{control: os.NewFile(uintptr(fd), "pty"), device: device, kind: request.Kind}
	if err := errors.Join(err, t.resize(request.Size[:]), setModes(fd, request.Modes)); err != nil {
		t.hangUp()
		return nil, err
	}
	return t, nil
}

// raw runs do on our side's descriptor, unless that is closed.
func (t *terminal) raw(do func(fd int) error) error {
	conn, err := t.control.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(fd uintptr) { err = do(int(fd)) })
	return errors.Join(closed, err)
}

func (t *terminal) resize(payload []byte) error {
	var size struct{ Columns, Rows, Width, Height uint32 }
	if err := ssh.Unmarshal(payload, &size); err != nil {
		return err
	}
	window := unix.Winsize{Col: uint16(size.Columns), Row: uint16(size.Rows), Xpixel: uint16(size.Width), Ypixel: uint16(size.Height)}
	return t.raw(func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &window) })
}

// setModes applies those of the client's terminal modes (RFC 4254, section 8) that differ between clients.
func setModes(fd int, modes []byte) error {
	state, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return err
	}
	flags := map[byte]struct {
		word *uint32
		bit  uint32
	}{
		ssh.ICRNL: {&state.Iflag, unix.ICRNL}, ssh.IXON: {&state.Iflag, unix.IXON}, ssh.IUTF8: {&state.Iflag, unix.IUTF8},
		ssh.ISIG: {&state.Lflag, unix.ISIG}, ssh.ICANON: {&state.Lflag, unix.ICANON}, ssh.ECHO: {&state.Lflag, unix.ECHO},
		ssh.OPOST: {&state.Oflag, unix.OPOST}, ssh.ONLCR: {&state.Oflag, unix.ONLCR},
	}
	for mode := range slices.Chunk(modes, 5) {
		if len(mode) < 5 {
			break
		}
		value := binary.BigEndian.Uint32(mode[1:])
		switch flag, known := flags[mode[0]]; {
		case mode[0] == ssh.VERASE:
			state.Cc[unix.VERASE] = byte(value)
		case known && value == 0:
			*flag.word &^= flag.bit
		case known:
			*flag.word |= flag.bit
		}
	}
	return unix.IoctlSetTermios(fd, unix.TCSETS, state)
}

func (t *terminal) start(cmd *exec.Cmd, channel ssh.Channel) (wait func(), err error) {
	defer t.device.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = t.device, t.device, t.device
	cmd.Env = append(cmd.Env, "TERM="+t.kind, "SSH_TTY="+t.device.Name())
	cmd.SysProcAttr.Setctty = true
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() { _, _ = io.Copy(t.control, channel) }()
	return func() {
		shown := make(chan struct{})
		go func() {
			_, _ = io.Copy(channel, t.control)
			close(shown)
		}()
		_ = cmd.Wait()
		// A job in the background may hold the terminal for ever, so take only what is there now.
		_ = t.control.SetReadDeadline(time.Now())
		<-shown
		_, _ = channel.Write(t.unread())
	}, nil
}

func (t *terminal) unread() []byte {
	buffer, filled := make([]byte, maxUnread), 0
	_ = t.raw(func(fd int) error {
		for {
			n, err := unix.Read(fd, buffer[filled:])
			if n <= 0 && !errors.Is(err, unix.EINTR) {
				return nil
			}
			filled += max(n, 0)
		}
	})
	return buffer[:filled]
}

// hangUp makes the kernel send SIGHUP to what runs on the terminal.
func (t *terminal) hangUp() {
	t.control.Close()
	t.device.Close()
}
