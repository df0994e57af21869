package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cage.dev/cage/cli/internal/gitrun"
)

// addUpstream gives a fork's clone the remote that gh and tea take for the home of its pull requests.
func addUpstream(ctx context.Context, tree gitrun.Tree, address string) error {
	if address == "" {
		return nil
	}
	for _, setting := range [][2]string{
		{"remote.upstream.url", address}, {"remote.upstream.fetch", "+refs/heads/*:refs/remotes/upstream/*"},
		{"remote.upstream.gh-resolved", "base"}, {"remote.pushDefault", "origin"},
	} {
		if _, err := tree.Run(ctx, "config", setting[0], setting[1]); err != nil {
			return err
		}
	}
	if _, err := tree.Run(ctx, "fetch", "--quiet", "upstream"); err != nil {
		return fmt.Errorf("%w: %w", ErrFetch, err)
	}
	_, err := tree.Run(ctx, "remote", "set-head", "upstream", "--auto")
	return err
}

// baseBranch returns the tip of the branch base, or of the default one, as a fork's upstream has it or else as origin does.
func baseBranch(ctx context.Context, tree gitrun.Tree, base string) (tip string, exists bool) {
	if tip, exists = tree.Commit(ctx, "refs/remotes/upstream/"+cmp.Or(base, "HEAD")); exists {
		return tip, true
	}
	return tree.Commit(ctx, "refs/remotes/origin/"+cmp.Or(base, "HEAD"))
}

// lfsFailure, in .git, says why a new clone has pointers in place of LFS files.
const lfsFailure = "cage-lfs-failure"

// reset checks a commit out. If LFS fails, as it does once its quota is spent, the files stay pointers.
func reset(ctx context.Context, tree gitrun.Tree, commit string) error {
	// Workers wait for each other's folders, so even two cores do best with many. They share the memory that two would have.
	_, err := tree.Run(ctx, "-c", "checkout.workers=8", "-c", "core.deltaBaseCacheLimit=24m", "reset", "--quiet", "--hard", commit)
	if err == nil || !strings.Contains(err.Error(), "smudge filter lfs failed") {
		return err
	}
	_, cause, _ := strings.Cut(err.Error(), "Smudge error: ")
	cause, _, _ = strings.Cut(cause, " Errors logged to")
	if err := os.WriteFile(filepath.Join(string(tree), ".git", lfsFailure), []byte(cmp.Or(cause, err.Error())), 0o644); err != nil {
		return err
	}
	if _, err := tree.Run(ctx, "config", "lfs.skipDownloadErrors", "true"); err != nil { // For the agent's own checkouts.
		return err
	}
	_, err = tree.Run(ctx, "-c", "lfs.fetchExclude=*", "reset", "--quiet", "--hard", commit)
	return err
}

// LFSFailure says why the clone in dir began without its LFS files, or is "".
func LFSFailure(dir string) string { return contentOf(filepath.Join(dir, ".git", lfsFailure)) }
