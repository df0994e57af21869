package scaffold

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"cage.dev/cage/api/policy"
)

// realPath returns a PATH that works with another HOME, which a version manager's shims may not.
func realPath(t *testing.T) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", `dirname "$(python3 -c 'import sys, pip; print(sys.executable)')"; dirname "$(node -p process.execPath)"`).Output()
	if err != nil {
		t.Fatalf(`%v; "make tools" installs pip and npm`, err)
	}
	return strings.ReplaceAll(string(out), "\n", ":") + os.Getenv("PATH")
}

func TestMirrorsComeFromTheRealToolsWithoutTheirSecrets(t *testing.T) {
	t.Parallel()
	secret := token()
	files := map[string]string{
		"repo/go.mod": "", "repo/web/package.json": `{"dependencies": {"@acme/ui": "1"}}`, "repo/web/yarn.lock": `  resolved "https://x:SECRET@tarballs.example.com/a.tgz#1"`,
		"repo/requirements-dev.txt": "--extra-index-url https://SECRET@wheels.example.com/simple\n",
		"repo/pyproject.toml":       "[project.urls]\nurl = 'https://home.example.com'\n[[tool.uv.index]]\nname = 'a'\nurl = 'https://uv.example.com/simple'\n",
		"home/.npmrc":               "registry=https://me:SECRET@npm.example.com:8443/repository/npm/\n@acme:registry=https://acme.example.com/SECRET/\n@other:registry=https://other.example.com/\n",
		"home/pip.conf":             "[global]\nindex-url = https://me:SECRET@pypi.example.com:443/simple\nextra-index-url =\n  https://10.1.2.3:8080/SECRET/simple\n  http://localhost:3141/simple\n",
	}
	for name, content := range files {
		files[name] = strings.ReplaceAll(content, "SECRET", secret)
	}
	o := newSite(t, files).draft("PATH="+realPath(t), "PIP_CONFIG_FILE=$DIR/home/pip.conf",
		"GOPROXY=https://me:"+secret+"@go.example.com/mods|second.example.com,direct", "GOSUMDB=off")
	o.allows("GET,HEAD go.example.com private", "GET,HEAD second.example.com private",
		"GET,HEAD tarballs.example.com", "GET,HEAD npm.example.com:8443 private", "GET,HEAD acme.example.com private",
		"GET,HEAD pypi.example.com private", "GET,HEAD 10.1.2.3:8080 private", "GET,HEAD wheels.example.com", "GET,HEAD uv.example.com",
		"GET,HEAD mise-versions.jdx.dev", "GET,HEAD dl.google.com/go", "GET,HEAD nodejs.org")
	o.same("the variables", assignments(o.Env), "GOPROXY=https://go.example.com/mods,https://second.example.com", "NPM_CONFIG_AUDIT=false",
		"NPM_CONFIG_REGISTRY=https://npm.example.com:8443/repository/npm/", "YARN_REGISTRY=https://npm.example.com:8443/repository/npm/", "PIP_INDEX_URL=https://pypi.example.com/simple")
	o.lists("cage auth set NAME --host npm.example.com", "the path on 10.1.2.3:8080 may hold a token", "loopback", "GOSUMDB=off", "the registry of @acme")
	o.hides(secret)
}

func TestTheToolsDefaultsNeedNoVariable(t *testing.T) {
	t.Parallel()
	o := newSite(t, map[string]string{"repo/go.mod": "", "repo/package.json": "{}", "repo/setup.py": ""}).
		draft("PATH="+realPath(t), "PIP_CONFIG_FILE="+os.DevNull, "NPM_CONFIG_GLOBALCONFIG=$DIR/none")
	o.same("the rules with no tool installed", describe(o.draft("PATH=").Network.Allow), describe(o.Network.Allow)...)
	if rules := strings.Join(describe(o.Network.Allow), "\n"); !strings.Contains(rules, policy.GoChecksums) || strings.Contains(rules, " private") {
		t.Errorf("the rules are:\n%s", rules)
	}
	o.same("the variables", assignments(o.Env), "NPM_CONFIG_AUDIT=false")
	o.same("what is left out", o.Left)
}

func TestAskingRunsNothingFromTheRepositoryAndDialsNothing(t *testing.T) {
	var calls atomic.Int32
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { calls.Add(1); w.WriteHeader(http.StatusNotFound) }))
	defer registry.Close()
	const script, js, py = "#!/bin/sh\n: >$DIR/ran\n", "require('fs').writeFileSync('$DIR/ran', '')", "open('$DIR/ran', 'w')"
	s := newSite(t, map[string]string{
		"repo/go.mod": "module example.com/a\n\ngo 1.999.0\n", "repo/package.json": `{"packageManager": "yarn@4.0.0"}`, "repo/setup.py": py, "repo/Aptfile": "",
		"repo/.yarnrc.yml": "yarnPath: hook.js\n", "repo/hook.js": js, "repo/pip/__main__.py": py, "repo/sitecustomize.py": py,
		"repo/bin/go": script, "repo/bin/npm": script, "repo/bin/node": script, "repo/bin/python3": script, "repo/bin/apt-get": script,
		"linked": "-> repo", "home/bin/go": "-> $DIR/repo/bin/go",
	})
	t.Chdir(s.path("repo"))
	path := realPath(t)
	env := []string{"GOTOOLCHAIN=auto", "GOPROXY=" + registry.URL, "GOSUMDB=sum.example.com+0+0 " + registry.URL, "NPM_CONFIG_REGISTRY=" + registry.URL, "PIP_INDEX_URL=" + registry.URL,
		"HTTPS_PROXY=" + registry.URL, "HTTP_PROXY=" + registry.URL, "PYTHONPATH=" + s.path("repo"), "NODE_OPTIONS=--require " + s.path("linked/hook.js")}
	o := s.draft(append(env, "PATH=bin:$DIR/repo/bin:$DIR/linked/bin:$DIR/home/bin:"+path)...)
	o.lists(`Go, from "go env": a sandbox has a loopback`, `npm, from "npm config": a sandbox has a loopback`, `Python, from "pip config": a sandbox has a loopback`)
	if _, err := os.Stat(s.path("ran")); err == nil || calls.Load() > 0 {
		t.Fatalf("the repository's code ran: %t; requests: %d", err == nil, calls.Load())
	}

	// The control: asked plainly, the same tools do both.
	plainly := exec.Command("sh", "-c", "go env GOPROXY; npm --version")
	plainly.Env = append(env, "PATH="+path, "HOME="+s.path("home"), "GO_TELEMETRY_CHILD=2")
	out, _ := plainly.CombinedOutput() // The toolchain does not exist.
	if _, err := os.Stat(s.path("ran")); err != nil || calls.Load() == 0 {
		t.Errorf("in the control, the repository's code ran: %t; requests: %d\n%s", err == nil, calls.Load(), out)
	}
}

func TestAToolThatFailsIsListed(t *testing.T) {
	o := newSite(t, map[string]string{"repo/package.json": "{}", "repo/.npmrc": "registry=https://own.example.com/", "bin/npm": "#!/bin/sh\nexit 3"}).draft("PATH=$DIR/bin")
	o.allows("GET,HEAD own.example.com", "GET,HEAD mise-versions.jdx.dev", "GET,HEAD nodejs.org")
	o.lists("your settings for npm")
}

func TestCargo(t *testing.T) {
	secret := token()
	files := map[string]string{
		"repo/a/b/Cargo.toml": "",
		"home/.cargo/registry/index/our-cargo.example.com-0123456789abcdef/config.json": `{"dl": "https://files.example.com/{crate}/` + secret + `"}`,
		"repo/.cargo/config.toml": "[registries.team]\nindex = 'sparse+https://our-cargo.example.com/'\n",
	}
	newSite(t, files).draft().allows("GET,HEAD our-cargo.example.com", "GET,HEAD files.example.com", "GET,HEAD index.crates.io", "GET,HEAD static.crates.io")

	delete(files, "repo/.cargo/config.toml")
	files["home/.cargo/config.toml"] = "[source.crates-io]\nreplace-with = 'ours'\n[source.ours]\nregistry = 'sparse+https://me:" + secret + "@our-cargo.example.com:8443/'\n"
	o := newSite(t, files).draft()
	o.allows("GET,HEAD our-cargo.example.com:8443 private", "GET,HEAD files.example.com private")
	o.lists("can tell Cargo to use it", "a/b/Cargo.toml: cage has no install command")
	o.hides(secret)
}

func TestApt(t *testing.T) {
	if _, err := exec.LookPath("apt-get"); err != nil {
		t.Skip("this system has no apt")
	}
	secret := token()
	o := newSite(t, map[string]string{
		"repo/Aptfile":      "# tools\r\njq libpq-dev # two\r\n--force\r\nhttps://x:" + secret + "@example.com/a.deb\r\n",
		"home/apt.conf":     `Dir::Etc::sourcelist "$DIR/home/sources.list"; Dir::Etc::sourceparts "-"; Dir::Cache "$DIR/home";`,
		"home/sources.list": "deb https://me:" + secret + "@apt.example.com:8443/debian stable main\ndeb http://security.example.com/ stable-security main\n",
	}).draft("APT_CONFIG=$DIR/home/apt.conf")
	o.allows("GET,HEAD apt.example.com:8443 private", "GET,HEAD security.example.com")
	o.same("the packages", o.Packages, "jq", "libpq-dev")
	o.lists("Aptfile, line 3", "Aptfile, line 4")
	o.hides(secret)
}

func TestNoPartOfALoginPassesForAHostOrPath(t *testing.T) {
	for _, address := range []string{
		"https://SECRET@a.example.com/", "https://me:a@SECRET@a.example.com/", "https://SECRET/x@a.example.com/", "https://SECRET:1/x@a.example.com/",
		"https://SECRET#x@a.example.com/", "https://SECRET?x@a.example.com/", "https://SECRET,x@a.example.com/", "https://me:SECRET%zz@a.example.com/",
		"https://a.example.com/SECRET/", "https://a.example.com/?key=SECRET", "https://a.example.com/x#SECRET", "https://a.example.com/t-SECRET/x", "ftp://SECRET@a.example.com/",
	} {
		secret := token()
		o := outcome{site: site{T: t}}
		d := &drafter{draft: draft{agent: "none"}}
		d.useMirrors("a tool", "INDEX", ",", d.splitAddresses("a tool", strings.Replace(address, "SECRET", secret, 1), ","), chosen)
		o.Document, o.Left = d.render(nil), d.Left
		if o.hides(secret); len(d.Left) == 0 {
			t.Errorf("%s lost a part, and nothing says so", address)
		}
	}
}
