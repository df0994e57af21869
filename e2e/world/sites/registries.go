package sites

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/policy"
)

// The package registries, and the one package that each has at version 1.0.0.
const (
	NPMHost  = "npm.example.com"
	PyPIHost = "pypi.example.com" // The index is at /simple/.
	GoHost   = "goproxy.example.com"

	// NPMPackage exports Greeting.
	NPMPackage = "practice-greeting"
	// PyPIPackage has the module practice_greeting, whose GREETING is Greeting.
	PyPIPackage = "practice-greeting"
	// GoModule has the package greeting, whose Text is Greeting.
	GoModule = "example.com/greeting"

	Greeting = "hello from the simulated internet"
)

// The hosts that clients use with no setting. They have the same packages, and Go's has UsualGoModule in place of GoModule.
const (
	UsualNPMHost   = policy.NPMRegistry
	UsualYarnHost  = policy.YarnRegistry
	UsualPyPIHost  = policy.PyPI
	UsualWheelHost = policy.PyPIFiles
	UsualGoHost    = policy.GoProxy

	UsualGoModule = "github.com/acme/greeting"
)

// site maps paths to fixed pages.
type site map[string]page

type page struct {
	contentType string
	content     []byte
}

const binary = "application/octet-stream"

func (s site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p, ok := s[r.URL.Path]
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		// Audits and publishing are taken, and forgotten but for the record.
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, "{}")
	case !ok:
		http.NotFound(w, r)
	default:
		w.Header().Set("Content-Type", p.contentType)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(p.content))
	}
}

// Registries returns the handler of each registry's host.
func Registries() (map[string]http.Handler, error) {
	npm, npmErr := npmSite(NPMHost)
	pypi, pypiErr := pypiSite("")
	modules, goErr := goSite(GoModule)
	usualNPM, usualNPMErr := npmSite(UsualNPMHost)
	usualPyPI, usualPyPIErr := pypiSite("https://" + UsualWheelHost)
	usualModules, usualGoErr := goSite(UsualGoModule)
	if err := errors.Join(npmErr, pypiErr, goErr, usualNPMErr, usualPyPIErr, usualGoErr); err != nil {
		return nil, fmt.Errorf("make the registries' packages: %w", err)
	}
	return map[string]http.Handler{
		NPMHost: npm, PyPIHost: pypi, GoHost: modules,
		UsualNPMHost: usualNPM, UsualYarnHost: usualNPM, UsualPyPIHost: usualPyPI, UsualWheelHost: usualPyPI, UsualGoHost: usualModules,
	}, nil
}

func npmSite(host string) (site, error) {
	tarball, err := tarOf(map[string]string{
		"package/package.json": fmt.Sprintf(`{"name":%q,"version":"1.0.0","main":"index.js"}`, NPMPackage),
		"package/index.js":     fmt.Sprintf("module.exports = %q;\n", Greeting),
	})
	sum, path := sha512.Sum512(tarball), "/"+NPMPackage+"/-/"+NPMPackage+"-1.0.0.tgz"
	index := fmt.Appendf(nil, `{"name":%q,"dist-tags":{"latest":"1.0.0"},"time":{"1.0.0":"2020-01-01T00:00:00Z"},`+
		`"versions":{"1.0.0":{"name":%[1]q,"version":"1.0.0","dist":{"tarball":%q,"integrity":%q}}}}`,
		NPMPackage, "https://"+host+path, "sha512-"+base64.StdEncoding.EncodeToString(sum[:]))
	return site{"/" + NPMPackage: {"application/json", index}, path: {binary, tarball}}, err
}

// pypiSite links to its wheel at filesOrigin, or on its own host.
func pypiSite(filesOrigin string) (site, error) {
	module := strings.ReplaceAll(PyPIPackage, "-", "_")
	info, name := module+"-1.0.0.dist-info/", module+"-1.0.0-py3-none-any.whl"
	files := map[string]string{
		module + ".py":    fmt.Sprintf("GREETING = %q\n", Greeting),
		info + "METADATA": "Metadata-Version: 2.1\nName: " + PyPIPackage + "\nVersion: 1.0.0\n",
		info + "WHEEL":    "Wheel-Version: 1.0\nGenerator: cage\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	}
	var listing strings.Builder
	for _, path := range slices.Sorted(maps.Keys(files)) {
		sum := sha256.Sum256([]byte(files[path]))
		fmt.Fprintf(&listing, "%s,sha256=%s,%d\n", path, base64.RawURLEncoding.EncodeToString(sum[:]), len(files[path]))
	}
	files[info+"RECORD"] = listing.String() + info + "RECORD,,\n"
	wheel, err := zipOf(files)
	return site{
		"/simple/":                     {"text/html", fmt.Appendf(nil, `<!DOCTYPE html><a href="/simple/%s/">%[1]s</a>`, PyPIPackage)},
		"/simple/" + PyPIPackage + "/": {"text/html", fmt.Appendf(nil, `<!DOCTYPE html><a href="%s/files/%s#sha256=%x">%[2]s</a>`, filesOrigin, name, sha256.Sum256(wheel))},
		"/files/" + name:               {binary, wheel},
	}, err
}

func goSite(module string) (site, error) {
	mod, root := "module "+module+"\n\ngo 1.19\n", "/"+module
	archive, err := zipOf(map[string]string{
		module + "@v1.0.0/go.mod":      mod,
		module + "@v1.0.0/greeting.go": fmt.Sprintf("package greeting\n\nconst Text = %q\n", Greeting),
	})
	info := page{"application/json", []byte(`{"Version":"v1.0.0","Time":"2020-01-01T00:00:00Z"}`)}
	return site{
		root + "/@v/list": {"text/plain", []byte("v1.0.0\n")}, root + "/@latest": info, root + "/@v/v1.0.0.info": info,
		root + "/@v/v1.0.0.mod": {"text/plain", []byte(mod)}, root + "/@v/v1.0.0.zip": {binary, archive},
	}, err
}

func zipOf(files map[string]string) ([]byte, error) {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, err := archive.Create(name)
		if err == nil {
			_, err = file.Write([]byte(files[name]))
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return b.Bytes(), err
}

func tarOf(files map[string]string) ([]byte, error) {
	var b bytes.Buffer
	compressed := gzip.NewWriter(&b)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		if err == nil {
			_, err = archive.Write([]byte(files[name]))
		}
		if err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return b.Bytes(), err
}
