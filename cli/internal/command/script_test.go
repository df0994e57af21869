package command

import (
	"context"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"cage.dev/cage/cli/internal/driver"
)

// The scripts run the real command tree with $CAGE_HOME in their own folder, so
// none can reach an instance of the developer's.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cage": func() {
		d := Deps{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv, Dir: ".", Version: "test", Connect: driver.Selection.Connect}
		os.Exit(Run(context.Background(), d, os.Args[1:]))
	}})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		env.Setenv("CAGE_HOME", env.WorkDir+"/home")
		env.Setenv("GIT_CEILING_DIRECTORIES", env.WorkDir+"/..")
		return nil
	}})
}
