package scan

import "testing"

func TestWeakPassword(t *testing.T) {
	for _, sample := range []string{
		"", "pass", "password123", "postgres", "mysecretpassword", "REDACTED", "DB_PASSWORD", "MyUserPassword", "some{}}p=a;ss",
		"${DB_PASSWORD_1}", "$DB_PASS", "{{ .Values.pw }}", "<Y0ur Pa55word>", "%(password)s", "********", "correct-horse",
	} {
		if !WeakPassword(sample) {
			t.Errorf("%q counts as real", sample)
		}
	}
	for _, real := range []string{"Summer" + "2031!", "Tr0ub4" + "dor&3", "$9xQ" + "v7LmZ2", "kqzvw" + "xjmptgh"} {
		if WeakPassword(real) {
			t.Errorf("%q counts as noise", real)
		}
	}
}
