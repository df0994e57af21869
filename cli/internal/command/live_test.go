package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/driver"
)

type fakeKey struct{}

func fakeOf(ts *testscript.TestScript) *fakeCluster { return ts.Value(fakeKey{}).(*fakeCluster) }

// TestLive runs the commands on a fakeCluster. Its scripts have these commands:
//
//	run STATUS ARG...    run cage, with the file "stdin" as its input, and expect that exit status
//	stored               print the sandboxes and the volumes
//	operator fails REASON | rejects HOST | is-unreachable READS
func TestLive(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/live",
		Setup: func(env *testscript.Env) error {
			env.Setenv("CAGE_HOME", env.WorkDir+"/home")
			env.Values[fakeKey{}] = newFakeCluster(env.WorkDir)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"run": runCage, "stored": printStored, "operator": setOperator},
	})
}

func runCage(ts *testscript.TestScript, _ bool, args []string) {
	f := fakeOf(ts)
	in, err := os.OpenFile(ts.MkAbs("stdin"), os.O_CREATE|os.O_RDONLY, 0o600)
	ts.Check(err)
	defer in.Close()
	status := Run(context.Background(), Deps{
		In: in, Out: ts.Stdout(), Err: ts.Stderr(), Getenv: ts.Getenv, Dir: ts.MkAbs("."),
		Connect: func(driver.Selection, context.Context) (*cluster.Cluster, error) { return f.connect(), nil },
	}, args[1:])
	f.operator.Wait()
	ts.Check(errors.Join(f.faults...))
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func printStored(ts *testscript.TestScript, _ bool, _ []string) {
	for _, list := range []client.ObjectList{&v1alpha1.AgentSandboxList{}, &corev1.PersistentVolumeClaimList{}} {
		ts.Check(fakeOf(ts).store.List(context.Background(), list))
		document, err := yaml.Marshal(list)
		ts.Check(err)
		fmt.Fprintf(ts.Stdout(), "%s", document)
	}
}

func setOperator(ts *testscript.TestScript, _ bool, args []string) {
	var err error
	switch f := fakeOf(ts); args[0] {
	case "fails":
		f.failure = args[1]
	case "rejects":
		f.rejected = args[1]
	case "is-unreachable":
		f.outage, err = strconv.Atoi(args[1])
	default:
		err = errors.New("unknown word")
	}
	ts.Check(err)
}
