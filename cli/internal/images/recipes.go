package images

import (
	"archive/tar"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/internal/hosttool"
)

const (
	nonRoot = "65532:65532"

	gateNotice = `cage-gate links TruffleHog (https://github.com/trufflesecurity/trufflehog), and is
licensed under the GNU Affero General Public License, version 3:
https://www.gnu.org/licenses/agpl-3.0.html

Its source is dispatcher/cmd/cage-gate in cage's source tree. cage's other
programs are licensed under Apache-2.0.
`
)

func sidecarSystem() system {
	return system{
		name:     "sidecar",
		suite:    "bookworm",
		packages: []string{"ca-certificates", "git"},
		accounts: []account{
			{name: "cage-egress", id: layout.EgressUID, home: "/nonexistent", shell: "/usr/sbin/nologin"},
			{name: "cage-dispatcher", id: layout.DispatcherUID, home: "/nonexistent", shell: "/usr/sbin/nologin"},
		},
	}
}

func agentSystem() system {
	return system{
		name:  "agent",
		suite: "trixie", // Gemini CLI needs Node.js 20.
		packages: []string{
			"bash", "ca-certificates", "curl", "file", "git", "git-lfs", "jq", "less", "locales", "nano", "ncurses-term", "netcat-openbsd",
			"openssl", "patch", "procps", "ripgrep", "tmux", "tzdata", "vim-tiny", "wget", "bzip2", "unzip", "xz-utils", "zip", "zstd",
			"iproute2", "lsof", "psmisc", "rsync",
			"nodejs", "npm", "pipx", "python-is-python3", "python3", "python3-pip", "python3-venv",
			// What native modules of Node, Python, Ruby and Rust most often build with.
			"g++", "gcc", "libc6-dev", "libffi-dev", "libssl-dev", "libyaml-dev", "make", "pkgconf", "python3-dev", "zlib1g-dev",
		},
		accounts: []account{{name: "agent", id: layout.AgentUID, home: layout.HomeDir, shell: "/bin/bash"}},
	}
}

// agentFS holds the settings that make the image's tools work for a user who is not root.
//
//go:embed agentfs
var agentFS embed.FS

func agentFilesLayer() (v1.Layer, error) {
	return filesLayer(agentFS,
		entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: layout.BinDir + "/gh", Linkname: layout.AgentBinary, Mode: 0o777}},
		ownedDir(layout.HomeDir, layout.AgentUID),
		ownedDir(layout.WorkspaceDir, layout.AgentUID),
	)
}

// filesLayer adds to entries the files below the one folder of files.
func filesLayer(files embed.FS, entries ...entry) (v1.Layer, error) {
	err := fs.WalkDir(files, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		text, err := files.ReadFile(name)
		file := textFile(name[strings.IndexByte(name, '/'):], string(text))
		if path.Dir(file.header.Name) == layout.BinDir {
			file.header.Mode = 0o755
		}
		entries = append(entries, file)
		return err
	})
	if err != nil {
		return nil, err
	}
	return entriesLayer(entries...)
}

type programs struct {
	pause, operator, keeper, egress, dispatcher, gate, agent, gh, tea v1.Layer
}

func loadPrograms(o Options) (programs, error) {
	gh, ghErr := hosttool.Find("gh", o.ToolDirs)
	tea, err := hosttool.Find("tea", o.ToolDirs)
	if err := cmp.Or(ghErr, err); err != nil {
		return programs{}, err
	}
	var p programs
	var group errgroup.Group
	own := func(into *v1.Layer, name string) {
		group.Go(func() (err error) {
			*into, err = programLayer(filepath.Join(o.BinDir, name), path.Join(layout.BinDir, name), false)
			return err
		})
	}
	own(&p.pause, "cage-pause")
	own(&p.operator, "cage-operator")
	own(&p.keeper, "cage-keeper")
	own(&p.egress, "cage-egress")
	own(&p.dispatcher, "cage-dispatcher")
	own(&p.gate, "cage-gate")
	own(&p.agent, "cage-agent")
	group.Go(func() (err error) { p.gh, err = programLayer(gh, "/usr/bin/gh", true); return err })
	group.Go(func() (err error) { p.tea, err = programLayer(tea, "/usr/bin/tea", true); return err })
	err = group.Wait()
	return p, err
}

// compose orders each image's layers from large and stable to small and
// changing: a changed layer makes the node unpack all those above it again.
func compose(p programs, sidecarBase, agentBase, agents v1.Layer) (Set, error) {
	notice, noticeErr := entriesLayer(textFile("/usr/share/doc/cage-gate/copyright", gateNotice))
	agentFiles, filesErr := agentFilesLayer()
	if err := errors.Join(noticeErr, filesErr); err != nil {
		return Set{}, err
	}
	var set Set
	var errs [4]error
	set.Pause, errs[0] = assemble(PauseName, v1.Config{
		Entrypoint: []string{layout.BinDir + "/cage-pause"},
		User:       nonRoot,
	}, p.pause)
	set.Operator, errs[1] = assemble("operator", v1.Config{
		Entrypoint: []string{layout.BinDir + "/cage-operator"},
		Env:        []string{"PATH=" + layout.BinDir},
		User:       nonRoot,
	}, p.operator)
	set.Sidecar, errs[2] = assemble("sidecar", v1.Config{
		Env:  []string{"PATH=" + hosttool.SystemPath},
		User: nonRoot,
	}, sidecarBase, notice, p.keeper, p.gate, p.dispatcher, p.egress, p.agent)
	set.Agent, errs[3] = assemble("agent", v1.Config{
		Cmd: []string{"/bin/bash"},
		Env: []string{
			"PATH=" + layout.KitBinDir + ":" + layout.HomeDir + "/.local/bin:" + layout.ShimDir + ":" + hosttool.SystemPath,
			"HOME=" + layout.HomeDir,
			"LANG=C.UTF-8", "USER=agent", "LOGNAME=agent",
		},
		User:       fmt.Sprintf("%d:%[1]d", layout.AgentUID),
		WorkingDir: layout.WorkspaceDir,
	}, agentBase, agents, p.gh, p.tea, agentFiles)
	return set, errors.Join(errs[:]...)
}
