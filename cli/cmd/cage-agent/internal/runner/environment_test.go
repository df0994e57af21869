package runner

import (
	"testing"

	"cage.dev/cage/api/session"
)

func TestValuesExpandOnlyWhatIsKnown(t *testing.T) {
	t.Setenv("OUTSIDE", "leaked")
	for value, want := range map[string]string{
		"$HOME/go": "/home/agent/go", "${FIRST}-2": "one-2", "$PATH": "/bin",
		"pa$$word $OUTSIDE $LATER $(id) $": "pa$$word $OUTSIDE $LATER $(id) $",
	} {
		s := session.Session{Env: []session.Variable{{Name: "FIRST", Value: "one"}, {Name: "V", Value: value}, {Name: "LATER", Value: "x"}}}
		if got := Environment(s, "/bin")[1].Value; got != want {
			t.Errorf("%q became %q, want %q", value, got, want)
		}
	}
}
