// Package tools gives tests the programs and files that hack/setup.sh installs.
package tools

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Path returns the absolute path of a file in bin/tools. The first call installs what is
// missing, so that "go test" works on a fresh clone. It panics if that fails.
func Path(name string) string { return filepath.Join(installed(), name) }

var installed = sync.OnceValue(func() string {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		panic(fmt.Errorf("find the module: %w", err))
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	if output, err := exec.Command(filepath.Join(root, "hack", "setup.sh"), "unit").CombinedOutput(); err != nil {
		panic(fmt.Errorf("install the tests' tools: %w\n%s", err, output))
	}
	return filepath.Join(root, "bin", "tools")
})
