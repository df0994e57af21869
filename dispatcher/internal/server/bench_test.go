package server_test

import (
	"fmt"
	"strings"
	"testing"
)

// BenchmarkPush times a push of one small commit through a warm dispatcher, and straight to the git host.
func BenchmarkPush(b *testing.B) {
	for _, commits := range []int{2000, 20000} {
		a := start(b).clone()
		var stream strings.Builder
		fmt.Fprintf(&stream, "reset refs/heads/long\nfrom %s\n", a.head())
		for i := range commits {
			fmt.Fprintf(&stream, "commit refs/heads/long\ncommitter A <a@example.com> %d +0000\ndata 0\nM 100644 inline d%d/f%d\ndata 8\n%08d\n", 1e9+int64(i), i%10, i%200, i)
		}
		a.pipe(stream.String(), "fast-import", "--quiet")
		a.git("reset", "--hard", "long")
		a.bypass("HEAD:main")
		a.commit("notes.txt", "warm")
		a.lands()
		for _, way := range []struct {
			name string
			push func()
		}{{"cage", func() { a.git("push", "origin", "HEAD") }}, {"direct", func() { a.bypass("HEAD") }}} {
			b.Run(fmt.Sprintf("%s/history=%d", way.name, commits), func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					a.commit("notes.txt", a.head())
					b.StartTimer()
					way.push()
				}
			})
		}
	}
}
