package podinit

import "testing"

func TestOnlyAUserNamespaceCountsAsOne(t *testing.T) {
	for ids, want := range map[string]bool{"         0 3407872     65536\n": true, "         0          0 4294967295\n": false, "0 0 65536\n": false, "": false} {
		if awayFromRoot(ids) != want {
			t.Errorf("%q: want %t", ids, want)
		}
	}
}
