package mirror

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/dispatcher/internal/wire"
)

// parentHeads and parentDefault hold the branches of the repository that upstream is a fork of.
const parentHeads, parentDefault = "refs/parent/heads/", "refs/parent/default"

// FetchParent follows the repository that upstream is a fork of, which is on the same host. It comes after a Sync.
func (m *Mirror) FetchParent(ctx context.Context, remote Remote, address string) error {
	if err := os.RemoveAll(filepath.Join(m.repo.Dir, layout.ShareableName)); err != nil {
		return err
	}
	remote.URL = address
	err := m.fetch(ctx, remote, "+refs/heads/*:"+parentHeads+"*", "+HEAD:"+parentDefault)
	m.sound = m.sound && err == nil
	return err
}

// ParentRefs lists its branches under their usual names, and its default one under the name that the fork's has.
func (m *Mirror) ParentRefs(ctx context.Context, defaultBranch string) (wire.Refs, error) {
	listed, err := m.list(ctx, parentHeads, parentDefault)
	refs := wire.Refs{}
	for name, tip := range listed {
		if branch, ok := strings.CutPrefix(name, parentHeads); ok {
			refs[wire.Heads+branch] = tip
		}
	}
	if tip, ok := listed[parentDefault]; ok {
		refs[wire.Heads+defaultBranch] = tip
	}
	return refs, err
}
