package daemon

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/graphql"
)

const (
	// pidFile marks a folder as a world's. The world keeps it open as pidFD.
	pidFile = "world.pid"
	logFile = "world.log"

	pidFD   = 3
	readyFD = 4
	// readyWord is what the world writes to readyFD once it answers. Anything else is an error.
	readyWord = "ready"

	startTimeout = 2 * time.Minute
	stopTimeout  = 30 * time.Second
)

// ownFiles are all that a world puts in its folder. The mark goes last.
func ownFiles() []string {
	return []string{world.DescriptionFile, world.SocketFile, world.CAFile, world.StateDir, logFile, pidFile}
}

// Up starts a world in dir unless one runs there, and returns once it answers.
// The world is this program, started again with the arguments "serve --dir DIR --schema FILE".
func Up(dir, schema string) (*world.Client, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("making a network namespace needs root: run this with sudo")
	}
	dir, dirErr := filepath.Abs(dir)
	schema, schemaErr := filepath.Abs(schema)
	if err := errors.Join(dirErr, schemaErr); err != nil {
		return nil, err
	}
	if _, err := graphql.LoadSchema(schema); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("make the world's folder: %w", err)
	}
	turn, err := takeTurn(dir)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	if c, err := world.Open(dir); err == nil {
		return c, nil
	}
	if err := remove(dir); err != nil {
		return nil, err
	}
	for _, name := range ownFiles() {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return nil, fmt.Errorf("%s already holds %q, which no simulated internet made: choose another folder", dir, name)
		}
	}
	if err := start(dir, schema); err != nil {
		return nil, errors.Join(fmt.Errorf("start the simulated internet: %w", err), remove(dir))
	}
	return world.Open(dir)
}

// Down ends the world in dir, if there is one, and removes its files.
func Down(dir string) error {
	turn, err := takeTurn(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer turn.Close()
	return remove(dir)
}

// takeTurn waits for any other up or down in dir.
func takeTurn(dir string) (io.Closer, error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return nil, fmt.Errorf("lock the world's folder: %w", err)
	}
	return lock, nil
}

func start(dir, schema string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	mark, err := os.Create(filepath.Join(dir, pidFile))
	if err != nil {
		return err
	}
	defer mark.Close()
	log, err := os.Create(filepath.Join(dir, logFile))
	if err != nil {
		return err
	}
	defer log.Close()
	ready, report, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	cmd := exec.Command(self, "serve", "--dir", dir, "--schema", schema)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", []string{"PATH=" + os.Getenv("PATH")}, log, log
	cmd.ExtraFiles = []*os.File{mark, report}
	// Only its processes hold the namespace, so it ends with them.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNET}
	if err := errors.Join(cmd.Start(), report.Close()); err != nil {
		return fmt.Errorf("make a network namespace: %w", err)
	}
	go func() { _ = cmd.Wait() }() // Reaps it, should it end before this process.
	if _, err := fmt.Fprintln(mark, cmd.Process.Pid); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	if err := ready.SetReadDeadline(time.Now().Add(startTimeout)); err != nil {
		return err
	}
	switch word, err := io.ReadAll(ready); {
	case err != nil:
		return fmt.Errorf("wait until it answers: %w", err)
	case len(word) == 0:
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("it ended at once: %s", output)
	case string(word) != readyWord:
		return errors.New(string(word))
	}
	return nil
}

// remove ends the world's processes and deletes its files. It leaves a folder without the mark alone.
func remove(dir string) error {
	mark := filepath.Join(dir, pidFile)
	text, err := os.ReadFile(mark)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text))) // No process has the number 0.
	if err := stop(pid, mark); err != nil {
		return fmt.Errorf("stop the simulated internet (process %d): %w", pid, err)
	}
	for _, name := range ownFiles() {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// stop kills the world and its children. A process that has the world's number
// but does not hold its mark open is somebody else's.
func stop(pid int, mark string) error {
	held, err := os.Stat(fmt.Sprintf("/proc/%d/fd/%d", pid, pidFD))
	if errors.Is(err, fs.ErrPermission) {
		return errors.New("that needs root: run this with sudo")
	}
	if own, _ := os.Stat(mark); !os.SameFile(held, own) {
		return nil
	}
	if err := syscall.Kill(-pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
		return err
	}
	for deadline := time.Now().Add(stopTimeout); groupRuns(pid); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("it still runs %s after SIGKILL", stopTimeout)
		}
	}
	return nil
}

// groupRuns reports whether a process group has a thread that is still in a namespace. A zombie is in none.
func groupRuns(group int) bool {
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		if its, _ := syscall.Getpgid(pid); its != group {
			continue
		}
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/ns/net", pid))
		for _, namespace := range threads {
			if _, err := os.Stat(namespace); err == nil {
				return true
			}
		}
	}
	return false
}
