package project

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/api/resource"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/v1alpha1"
)

const clean = `version: 1
agent:
  name: codex
packages: [jq]
env:
  - {name: PORT, value: "8080"}
  - {name: DEBUG, value: "yes"}
setup: |
  npm ci
  npm run build
network:
  mode: RestrictWrites
  allow:
    - {host: example.com}
    - {host: "*.example.org", ports: [8443], methods: [GET, POST], pathPrefix: /docs}
git:
  push: false
pod:
  resources:
    limits: {cpu: 500m, memory: 4Gi}
services:
  - {name: db, image: "postgres:17", ports: [5432], data: [/var/lib/postgresql]}
`

func parse(t *testing.T, document string) *Layer {
	t.Helper()
	layer, err := Parse(FileName, []byte(document))
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, document)
	}
	return layer
}

func TestACleanFile(t *testing.T) {
	want := File{Packages: []string{"jq"}, AgentSandboxSpec: v1alpha1.AgentSandboxSpec{
		Agent: v1alpha1.Agent{Name: "codex"},
		Env:   []profile.Variable{{Name: "PORT", Value: "8080"}, {Name: "DEBUG", Value: "yes"}},
		Setup: "npm ci\nnpm run build\n",
		Network: v1alpha1.Network{Mode: v1alpha1.NetworkRestrictWrites, Allow: []v1alpha1.Rule{
			{Host: "example.com"},
			{Host: "*.example.org", Ports: []int32{8443}, Methods: []string{"GET", "POST"}, PathPrefix: "/docs"},
		}},
		Git:      v1alpha1.Git{Push: new(false)},
		Pod:      v1alpha1.Pod{Resources: v1alpha1.Resources{Limits: v1alpha1.Amounts{CPU: new(resource.MustParse("500m")), Memory: new(resource.MustParse("4Gi"))}}},
		Services: []v1alpha1.Service{{Name: "db", Image: "postgres:17", Ports: []int32{5432}, Data: []string{"/var/lib/postgresql"}}},
	}}
	got := parse(t, clean).File
	for i, rule := range got.Network.Allow {
		if !strings.HasPrefix(rule.Name, "example-") {
			t.Errorf("a rule is named %q", rule.Name)
		}
		got.Network.Allow[i].Name = ""
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFileAsPeopleSaveItMeansTheSame(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	variants := []string{
		"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16,
		"# caf\xe9\n---\n" + clean + "\n\n---\n# the end\n",
		clean + "forge:\n  # writeIssues: true\nsecrets: {}\n",
	}
	for old, spellings := range map[string][]string{
		"version: 1\n":          {"", "version: '1'\n"},
		"agent:\n  name: codex": {"agent: Codex"},
		"[jq]":                  {"[JQ, jq]"},
		"RestrictWrites":        {"restrict-writes", "RESTRICT_WRITES", "restrictwrites # for now"},
		"{host: example.com}":   {"Example.COM", "https://example.com/", "example.com.", "{host: 'HTTPS://EXAMPLE.COM'}", "example.com\n    - example.com"},
		`"*.example.org", ports: [8443], methods: [GET, POST], pathPrefix: /docs`: {`"https://*.Example.org:8443/docs/", methods: [post, get]`},
		"push: false": {"push: no", "push: 'False'", "push: OFF"},
		"500m":        {"0.5", "'0.50'"},
		"4Gi":         {"4G", "4gb", "4 GiB", "4096Mi", "4.0g"},
		"[5432]":      {"['5432']"},
		"postgresql]": {"postgresql/]"},
		"  - {name: PORT, value: \"8080\"}\n  - {name: DEBUG, value: \"yes\"}": {"  PORT: 8080\n  DEBUG: yes", "  - PORT=8080\n  - DEBUG=yes"},
	} {
		for _, spelling := range spellings {
			if !strings.Contains(clean, old) {
				t.Fatalf("the clean file lacks %q", old)
			}
			variants = append(variants, strings.Replace(clean, old, spelling, 1))
		}
	}
	want := parse(t, clean)
	for _, variant := range variants {
		if got := parse(t, variant); !Same(want, got) || !cmp.Equal(want.File, got.File) {
			t.Errorf("%q\ndiffers by %q", variant, Diff(want, got))
		}
	}
}

func TestAnEmptyFileSetsNothing(t *testing.T) {
	for _, document := range []string{"", "\n", "\ufeff", "# nothing\n", "---\n", "version: 1", "network:\n  allow:\n"} {
		if !parse(t, document).Empty() {
			t.Errorf("%q sets something", document)
		}
	}
}

func TestAFaultNamesItsLineAndTheNearestSpelling(t *testing.T) {
	allow := func(rule string) string { return "network:\n  allow:\n    - " + rule }
	service := func(more string) string { return "services:\n  - name: db\n    image: postgres\n" + more }
	for document, want := range map[string]string{
		"\nnetworc: {}":                                `:2: unknown key "networc": did you mean "network"?`,
		"Network: {}":                                  `:1: unknown key "Network": did you mean "network"?`,
		"image: x":                                     `:1: unknown key "image": did you mean "agent.image"?`,
		"resources: {}":                                `:1: unknown key "resources": did you mean "pod.resources"?`,
		"git:\n  force_push: Own":                      `:2: unknown key "git.force_push": did you mean "git.forcePush"?`,
		"branch: main":                                 `:1: unknown key "branch": the nearest is`,
		"agent: {profile: {}}":                         `:1: unknown key "agent.profile"`,
		"agent: ../../secret":                          `:1: agent.name: "../../secret" is not a name`,
		"network:\n  mode:":                            `:2: network.mode has no value`,
		"network:\n  mode:\u00a0Open":                  `:2: network.mode: "mode: Open" is not one of`,
		"```yaml\ngit: {}\n```":                        `it is not YAML (found character that cannot start any token)`,
		"services: [{name: My_DB}]":                    `is not a name of lower-case letters, digits and hyphens, such as "my-db"`,
		"git: {}\n\ngit: {}":                           `:3: git is set twice: see line 1`,
		"git: {}\n---\ngit: {}":                        `:2: a second document`,
		"version: 2":                                   `:1: version: this cage reads format 1, and not 2`,
		"- a":                                          `:1: the file is a list, and should be keys and values`,
		"packages: [-oDebug]":                          `:1: packages[]:`,
		"setup: caf\xe9":                               `:1: setup: it is not text: save the file as UTF-8`,
		"setup: ! make\nbase: !x y":                    `:2: base: cage reads no tags`,
		"env: [HOME]":                                  `:1: env[] is the text "HOME", and should be NAME=VALUE`,
		"env:\n  A: 1\n  A: 2":                         `:3: env has this item twice, with different values: see line 2`,
		"env: {A B: c}":                                `"A B" is not a variable's name`,
		service("    ports: ['5433:5432']"):            `:4: services[].ports[]: "5433:5432" maps one port to another, and a service is reached at its own: write "5432"`,
		service("    command: migrate && serve"):       `:4: services[].command: no shell reads this`,
		"services: {db: postgres}":                     `:1: services: each service has keys and values`,
		"setup:\n  - echo a: b":                        `:2: setup: put this command in quotes`,
		"git: {forcePush: true}":                       `"true" is not one of`,
		"git: {push: maybe}":                           `:1: git.push: "maybe" is not true or false`,
		"network:\n\tmode: Open":                       `(line 2: found character that cannot start any token); indent with spaces`,
		"network:\n  mode: alowlist":                   `:2: network.mode: "alowlist" is not one of Open, RestrictWrites, Allowlist: did you mean "Allowlist"?`,
		"pod: {resources: {limits: {memory: 4096}}}":   `:1: pod.resources.limits.memory: "4096" is not a size of 64Mi or more, such as 512Mi or 4Gi`,
		"packages: [jq]\nagent: {image: mine}":         `:1: packages go into the default image`,
		"git: {protectedPaths: ['a/[']}":               `:1: git.protectedPaths[]: "a/[": it can never match`,
		"secrets: {patterns: [{name: a, regex: '('}]}": `:1: secrets.patterns[].regex: it is not RE2`,

		allow("*.example.com"):                             `put a value that starts with * or holds a colon in quotes`,
		allow("'*example.com'"):                            `:3: the host "*example.com" can never match: did you mean "*.example.com"?`,
		allow(".example.com"):                              `did you mean "*.example.com"?`,
		allow("api-*.example.com"):                         `did you mean "*.example.com"?`,
		allow("example,com"):                               `did you mean "example.com"?`,
		allow("'*'"):                                       `network.mode says what holds for every host`,
		allow("example.*"):                                 `:3: the host "example.*" can never match`,
		allow("https://example.com/api/*"):                 `:3: the path "/api/*" can never match: did you mean "/api"`,
		allow("{host: a.test, pathPrefix: api}"):           `did you mean "/api"`,
		allow("{host: a.test, methods: [GTE]}"):            `did you mean "GET"?`,
		allow("{host: a.test, port: 80}"):                  `did you mean "network.allow[].ports"?`,
		allow("{host: a.test, ports: [70000]}"):            `70000 is more than 65535`,
		allow("{host: 'a.test:1', ports: [2]}"):            `the port is given twice`,
		allow("{host: a.test, rawTCP: true}"):              `a rawTCP rule needs ports`,
		allow("{host: 'github.com:22', rawTCP: true}"):     `cannot name the git host`,
		allow("{name: a}"):                                 `:3: network.allow[].host is missing`,
		allow("pastebin.com"):                              `:3: this rule can never match: pastebin.com is on the blocklist`,
		allow("10.1.2.3"):                                  `add "private: true"`,
		allow("a.example.com\n  deny: ['*.example.com']"):  `:3: this rule can never match: a.example.com is covered by the deny rule`,
		"network: {deny: [{host: a.test, private: true}]}": `private and rawTCP belong in allow rules`,

		service("    user: 0"):                                         `:4: services[].user: 0 is less than 1`,
		service("    user: postgres"):                                  `:4: services[].user: "postgres" is not a whole number`,
		service("    user: 61301"):                                     `:2: service "db": user 61301 is root or is kept for cage's sidecars`,
		service("    ports: [1]\n  - {name: b, image: b, ports: [1]}"): `:5: service "b": port 1 is taken by "db"`,

		"secrets:\n  waivers: []":              `:2: secrets.waivers: nothing in a repository can switch a finding off`,
		"pod: {imagePullSecrets: [{name: a}]}": `:1: pod.imagePullSecrets: a pull secret is a credential`,
	} {
		if _, err := Parse(FileName, []byte(document)); err == nil || !strings.HasPrefix(err.Error(), FileName+":") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", document, err, want)
		}
	}
}

func TestAnErrorRepeatsNoPasswordInAURL(t *testing.T) {
	_, err := Parse(FileName, []byte("network: {allow: ['https://me:hunter2@example.com']}"))
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestThePersonsOwnFileMaySetMore(t *testing.T) {
	own, err := ParseOwn("config.yaml", []byte("secrets: {waivers: [{fingerprint: 0123456789abcdef}]}\npod: {imagePullSecrets: [{name: a}]}"))
	if err != nil || len(own.Secrets.Waivers) != 1 || len(own.Pod.ImagePullSecrets) != 1 {
		t.Errorf("got %+v, %v", own, err)
	}
}

func TestAFilePastItsLimitsIsRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 14 {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for want, documents := range map[string][]string{
		"larger than 128 KiB":   {"#" + strings.Repeat(" ", MaxSize)},
		"deeper than 16 levels": {strings.Repeat("[", 20) + strings.Repeat("]", 20), "a: &a [*a]"},
		"exceeded max depth":    {strings.Repeat("[", MaxSize)},
		"aliases expand":        {bomb},
	} {
		for _, document := range documents {
			if _, err := Parse(FileName, []byte(document)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.30q: got %v, want %s", document, err, want)
			}
		}
	}
	if got := parse(t, "#"+strings.Repeat(" ", MaxSize-50)+"\nenv: {A: &x text, B: *x}").Env[1].Value; got != "text" {
		t.Errorf("within the limits, an alias gave %q", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte("network: {allow: ['*', a*, '.'], deny: [&a {host: b}, *a]}\nenv: {? [a] : b}"))
	f.Fuzz(func(t *testing.T, document []byte) {
		layer, err := Parse(FileName, document)
		if err != nil {
			return
		}
		text, err := layer.Annotated()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Parse(FileName, []byte(text)); err != nil && len(text) <= MaxSize {
			t.Errorf("what is shown cannot be read: %v\n%s", err, text)
		}
	})
}

func TestTheShapesOfAComposeFileMeanWhatTheLongFormsDo(t *testing.T) {
	for short, long := range map[string]string{
		"setup: [npm ci, make]":                    `setup: "npm ci\nmake\n"`,
		"packages: git curl":                       "packages: [git, curl]",
		"packages: git, curl":                      "packages: [git, curl]",
		"network: allowlist":                       "network: {mode: Allowlist}",
		"environment: {A: b}":                      "env: [{name: A, value: b}]",
		"git: {forcePush: false}":                  "git: {forcePush: Never}",
		"git: {readRepos: [acme/lib, x.test/a/b]}": "git: {readRepos: ['https://github.com/acme/lib', 'https://x.test/a/b']}",
		`services: {cache: {image: redis, command: redis-server --save "60 1", environment: [A=b], ports: ["6379:6379", "127.0.0.1:80:80/tcp"]}}`: `services: [{name: cache, image: redis, command: [redis-server, --save, 60 1], env: {A: b}, ports: [6379, 80]}]`,
	} {
		got, gotErr := Parse(FileName, []byte(short))
		want, wantErr := Parse(FileName, []byte(long))
		if err := errors.Join(gotErr, wantErr); err != nil {
			t.Errorf("%s: %v", short, err)
		} else if !Same(got, want) {
			t.Errorf("%s differs: %q", short, Diff(want, got))
		}
	}
}
