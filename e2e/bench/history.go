//go:build linux

package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// The size of a generated repository, and of a large push to it.
const generatedFiles, generatedCommits, pushedCommits = 50_000, 20_000, 2_000

// history writes commits for git fast-import. Its text is runs of lines from Go's library.
type history struct {
	*bufio.Writer
	random *rand.Rand
	// sources are whole files of that library.
	sources [][]string
	time    int
}

func newHistory(ctx context.Context, seed uint64) (*history, error) {
	h := &history{random: rand.New(rand.NewPCG(seed, 1)), time: 1_500_000_000 + int(seed)*generatedCommits}
	root, err := goSource(ctx)
	for _, pattern := range []string{"net/*.go", "net/http/*.go", "go/types/*.go", "encoding/*/*.go", "os/*.go"} {
		names, _ := filepath.Glob(filepath.Join(root, pattern)) // The pattern is valid.
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, readErr := os.ReadFile(name)
			if err = errors.Join(err, readErr); strings.Count(string(source), "\n") >= 100 {
				h.sources = append(h.sources, strings.SplitAfter(string(source), "\n"))
			}
		}
	}
	if len(h.sources) == 0 {
		return nil, errors.Join(errors.New("the source of Go's library is missing"), err)
	}
	return h, err
}

// into runs write on the branch of a bare repository, which goes on from main.
func (h *history) into(ctx context.Context, dir, branch string, write func(commit func())) error {
	in, out := io.Pipe()
	defer in.Close()
	go func() {
		h.Writer = bufio.NewWriter(out)
		from := "from refs/heads/main^0\n"
		write(func() {
			h.time++
			fmt.Fprintf(h, "commit refs/heads/%s\ncommitter A <a@example.com> %d +0000\ndata 14\nChange a file\n%s", branch, h.time, from)
			from = ""
		})
		out.CloseWithError(h.Flush())
	}()
	cmd := exec.CommandContext(ctx, "git", "-C", dir, "fast-import", "--quiet")
	cmd.Stdin, cmd.Stderr = in, os.Stderr
	return cmd.Run()
}

func (h *history) file(path, content string) {
	fmt.Fprintf(h, "M 100644 inline %s\ndata %d\n%s\n", path, len(content), content)
}

// lines returns a run of at most 100, after one that makes it new.
func (h *history) lines(count int) string {
	source := h.sources[h.random.IntN(len(h.sources))]
	return fmt.Sprintln("// Note", h.random.Uint32()) + strings.Join(source[h.random.IntN(len(source)-count+1):][:count], "")
}

func libraryFile(i int) string { return fmt.Sprintf("lib/p%d/f%d.go", i/20, i) }

// repository is about 50 MB of small files in three levels of folders, and that many megabytes of assets, of which a tenth are current.
func (h *history) repository(assets int) func(commit func()) {
	small := func(i int) { h.file(fmt.Sprintf("d%d/d%d/f%d.go", i/1000, i/25%40, i), h.lines(40)) }
	return func(commit func()) {
		commit()
		for i, source := range h.sources {
			h.file(libraryFile(i), strings.Join(source, ""))
		}
		for i := range generatedFiles - len(h.sources) {
			small(i)
		}
		asset, noise := make([]byte, blockSize), rand.NewChaCha8([32]byte{})
		for i := range generatedCommits - 1 {
			commit()
			if small(h.random.IntN(generatedFiles - len(h.sources))); i < assets {
				_, _ = noise.Read(asset) // It never fails.
				h.file(fmt.Sprintf("assets/%d.bin", i/10), string(asset))
			}
		}
	}
}

// work is commits that each add ten lines to two of the library's files.
func (h *history) work(commit func()) {
	files := slices.Clone(h.sources)
	for range pushedCommits {
		commit()
		for range 2 {
			i := h.random.IntN(len(files))
			files[i] = slices.Insert(slices.Clone(files[i]), h.random.IntN(len(files[i])), h.lines(10))
			h.file(libraryFile(i), strings.Join(files[i], ""))
		}
	}
}
