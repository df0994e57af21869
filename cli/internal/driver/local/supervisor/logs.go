package supervisor

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"cage.dev/cage/cli/internal/hosttool"
)

const (
	logSuffix = ".log"
	logLimit  = 8 << 20
)

// trimLogs moves each log that has outgrown limit to NAME.log.1. The writers
// append, so they carry on at the start of the emptied file.
func trimLogs(logs *os.Root, limit int64) error {
	entries, err := fs.ReadDir(logs.FS(), ".")
	errs := []error{err}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), logSuffix) && info.Size() > limit {
			errs = append(errs, trimLog(logs, entry.Name()))
		}
	}
	return errors.Join(errs...)
}

func trimLog(logs *os.Root, name string) error {
	log, err := logs.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	older, err := logs.Create(name + ".1")
	if err != nil {
		return err
	}
	_, err = io.Copy(older, log)
	return errors.Join(err, older.Close(), log.Truncate(0))
}

func lastWords(logs *os.Root, component string) string {
	log, _ := logs.ReadFile(component + logSuffix) // Without it the error only says less.
	return hosttool.LastWords(log)
}
