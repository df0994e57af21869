package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"
)

// unset stands for a variable that has no default. It passes for a number, a port or
// a name, so that the rest of the file loads, and is a port that no service can have.
const unset = "61399"

type composeFile struct {
	Services types.Services        `yaml:"services"`
	Include  []types.IncludeConfig `yaml:"include"`
	// keys are those that each service sets.
	keys map[string][]string
}

func (d *drafter) importCompose(ctx context.Context, dev devContainer) {
	names := []string{"compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"}
	var queue []string
	var own []types.ServiceConfig
	if i := slices.IndexFunc(names, d.repo.has); i >= 0 {
		queue = append(queue, names[i])
	}
	for _, name := range dev.DockerComposeFile[:min(len(dev.DockerComposeFile), maxAlike/2)] {
		if path := d.repo.beside(dev.file, name); !slices.Contains(queue, path) {
			queue = append(queue, path)
		}
	}
	logrus.SetOutput(io.Discard) // compose-go's warnings quote the file, unescaped.
	for i := 0; i < len(queue); i++ {
		name := queue[i]
		file, err := d.loadCompose(ctx, name)
		if err != nil {
			d.leave("%s: %s", name, strings.ReplaceAll(err.Error(), d.repo.dir+"/", ""))
			continue
		}
		d.found(name)
		for _, service := range slices.Sorted(maps.Keys(file.Services)) {
			from := file.Services[service]
			if from.Build != nil || service == dev.Service {
				own = append(own, from)
			}
			if service != dev.Service {
				d.importService(name, service, from, file.keys[service])
			}
		}
		for _, include := range file.Include {
			if len(include.Path) != 1 || len(queue) == maxAlike {
				d.leave("%s: an include that merges several files, or comes after the first %d", name, maxAlike)
			} else if path := d.repo.beside(name, include.Path[0]); !slices.Contains(queue, path) {
				queue = append(queue, path)
			}
		}
	}
	d.connect(own)
	for _, name := range d.repo.named("compose*.y*ml", "docker-compose*.y*ml") {
		if !slices.Contains(queue, name) {
			d.leave("%s: only the compose file at the top is read, with what it includes and extends", name)
		}
	}
}

// beside is the path from the top of the repository to what a file calls name.
func (r *repository) beside(file, name string) string {
	if !filepath.IsAbs(name) {
		return filepath.Join(filepath.Dir(file), name)
	}
	relative, _ := filepath.Rel(r.dir, name) // Both are absolute.
	return relative
}

// loadCompose stops short of a compose-go project: making one reads each env_file and
// label_file, wherever it is. Its includes would read .env files, so they are left to the caller.
func (d *drafter) loadCompose(ctx context.Context, name string) (file composeFile, err error) {
	defer func() {
		if recover() != nil { // compose-go assumes the types of some keys before it has checked them.
			err = errors.New("it is not a valid compose file")
		}
	}()
	if err := d.repo.check(name, maxSettings); err != nil {
		return file, err
	}
	path := filepath.Join(d.repo.dir, name)
	model, err := loader.LoadModelWithContext(ctx, types.ConfigDetails{
		WorkingDir:  filepath.Dir(path),
		ConfigFiles: []types.ConfigFile{{Filename: path, Content: []byte(d.read(name, maxSettings))}},
	}, func(o *loader.Options) {
		o.SetProjectName("project", true)
		o.SkipInclude, o.SkipNormalization, o.ResolvePaths = true, true, false
		o.Interpolate.Substitute = substitute
		o.ResourceLoaders = []loader.ResourceLoader{fence{d.repo, name}}
	})
	if err != nil {
		return file, err
	}
	file.keys = map[string][]string{}
	services, _ := model["services"].(map[string]any)
	for service, settings := range services {
		settings, _ := settings.(map[string]any)
		file.keys[service] = slices.Sorted(maps.Keys(settings))
	}
	return file, loader.Transform(model, &file)
}

// substitute gives each variable its default, or else unset. It never looks at an environment.
func substitute(text string, _ template.Mapping) (string, error) {
	return template.Substitute(text, func(name string) (string, bool) {
		if regexp.MustCompile(`\$\{` + regexp.QuoteMeta(name) + `:?[-+]`).MatchString(text) {
			return "", false
		}
		return unset, true
	})
}

// fence comes before compose-go's own reader of the files that a service extends, and takes those that must not be read.
type fence struct {
	repo *repository
	file string
}

func (f fence) refuse(path string) error {
	err := f.repo.check(f.repo.beside(f.file, path), maxSettings)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("it extends %s: %w", path, err)
}

func (f fence) Accept(path string) bool { return f.refuse(path) != nil }

func (f fence) Load(_ context.Context, path string) (string, error) { return "", f.refuse(path) }

func (fence) Dir(string) string { return "" }
