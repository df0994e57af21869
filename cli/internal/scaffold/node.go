package scaffold

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
)

var (
	// It matches the lines of .npmrc, .yarnrc and .yarnrc.yml that name a registry.
	nodeRegistry = regexp.MustCompile(`(?m)^\s*"?(?:(?:@[\w.-]+:)?registry|npmRegistryServer)"?\s*[=: ]\s*["']?([^\s"']+)`)
	npmrcLine    = regexp.MustCompile(`(?m)^\s*((?:@[\w.-]+:)?registry)\s*=\s*["']?([^\s"']+)`)
	yarnRegistry = regexp.MustCompile(`(?m)^(?:"?registry"? |npmRegistryServer:)\s*["']?([^\s"']+)`)
	nodeResolved = regexp.MustCompile(`\b(?:resolved"?:?|tarball:) "?(https?://[^\s"}]+)`)
)

type npmSettings struct{ Registry, UserConfig, GlobalConfig string }

func askNPM(ctx context.Context, m machine) (s npmSettings, err error) {
	out, err := m.ask(ctx, "npm", "config", "list", "--json", "--offline", "--no-update-notifier")
	if err == nil {
		err = json.Unmarshal([]byte(out), &s)
	}
	return s, err
}

// npmRegistries maps "registry" and "@scope:registry" to their addresses.
func npmRegistries(npmrc string) map[string]string {
	registries := map[string]string{}
	for _, m := range npmrcLine.FindAllStringSubmatch(npmrc, -1) {
		registries[m[1]] = m[2]
	}
	return registries
}

// node serves npm, pnpm and Yarn. Only npm is asked: the other two fetch and run
// whichever version of themselves a project names, and pnpm reads npm's files anyway.
func (d *drafter) node(ctx context.Context) {
	if !d.uses("npm", "package.json") {
		return
	}
	const source, usual = `npm, from "npm config"`, "https://" + policy.NPMRegistry
	d.setEnv("NPM_CONFIG_AUDIT", "false") // An audit is a POST, which the rules do not allow.
	d.allowNamedIn("npm", nodeRegistry, d.repo.named(".npmrc", ".yarnrc", ".yarnrc.yml"))
	d.allowNamedIn("npm", nodeResolved, d.repo.named("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"))
	d.addBrowser(d.repo.named("package.json"))
	own, err := askNPM(ctx, d.machine)
	d.leaveFailure("npm", err)
	own.UserConfig = cmp.Or(own.UserConfig, filepath.Join(d.machine.getenv("HOME"), ".npmrc"))

	// npm keeps an address with a password in it to itself, so its files are read too.
	registries := npmRegistries(d.machine.file(own.GlobalConfig) + "\n" + d.machine.file(own.UserConfig))
	registry := cmp.Or(own.Registry, d.machine.getenv("NPM_CONFIG_REGISTRY"), registries["registry"], usual)
	from := chosen
	if strings.TrimSuffix(registry, "/") == usual {
		from = public
	}
	switch inRepository := npmRegistries(d.read(".npmrc", maxSettings))["registry"]; {
	case inRepository != "": // A variable would override it.
		registry, from = inRepository, public
	case from == public:
		d.allowReads("npm's default", policy.NPMRegistry)
	default:
		d.useMirrors(source, "NPM_CONFIG_REGISTRY", "", []string{registry}, chosen)
	}

	var manifests strings.Builder
	for _, file := range d.repo.named("package.json") {
		manifests.WriteString(d.read(file, maxSettings))
	}
	for _, key := range slices.Sorted(maps.Keys(registries)) {
		// The user's other scopes are other projects' business.
		if scope, scoped := strings.CutSuffix(key, ":registry"); scoped && strings.Contains(manifests.String(), `"`+scope+"/") {
			if _, ok := d.allowMirror(source, registries[key], chosen); ok && npmRegistries(d.read(".npmrc", maxSettings))[key] == "" {
				d.leave("%s: the registry of %s has a rule, but only the repository's .npmrc can tell npm to use it", source, scope)
			}
		}
	}
	d.yarn(registry, from)
}

// yarn points Yarn, which has a default of its own, at the user's registry for it or else at npm's.
func (d *drafter) yarn(registry string, from origin) {
	version := d.project.Version("yarn")
	if !d.uses("Yarn", "yarn.lock", ".yarnrc", ".yarnrc.yml") && version == "" {
		return
	}
	file, variable := ".yarnrc", "YARN_REGISTRY"
	if len(d.repo.named(".yarnrc.yml")) > 0 || (version != "" && version[0] != '1') {
		file, variable = ".yarnrc.yml", "YARN_NPM_REGISTRY_SERVER"
	}
	if yarnRegistry.MatchString(d.read(file, maxSettings)) {
		return
	}
	own := d.machine.getenv(variable)
	if m := yarnRegistry.FindStringSubmatch(d.machine.file(d.machine.getenv("HOME"), file)); m != nil {
		own = cmp.Or(own, m[1])
	}
	if own != "" {
		registry, from = own, chosen
	}
	if strings.TrimSuffix(registry, "/") == "https://"+policy.NPMRegistry {
		d.allowReads("Yarn's default", policy.YarnRegistry)
		return
	}
	d.useMirrors("Yarn, from its settings or npm's", variable, "", []string{registry}, from)
}
