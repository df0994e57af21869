package rules

import (
	"net/url"
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
)

// A registry's downloads and audits spend no allowance, so a host and path is listed only
// where just its operator sees the request: it fetches nothing that the request names, and
// serves no stranger's logs. Searches, which have a query, are ordinary reads.

// maxRegistryURL is well above the longest path and signed query of a package.
const maxRegistryURL = 1024

// downloads returns the paths under which host serves packages and advisories.
func downloads(host string) []string {
	switch host {
	case policy.NPMRegistry, policy.YarnRegistry, "repo.yarnpkg.com", "npm.jsr.io", "jsr.io",
		policy.PyPIFiles, "repo.anaconda.com", "vuln.go.dev",
		"index.crates.io", "static.crates.io", "static.rust-lang.org", "index.rubygems.org",
		"repo.maven.apache.org", "repo1.maven.org", "plugins-artifacts.gradle.org", "maven.google.com",
		"api.nuget.org", "globalcdn.nuget.org", "repo.packagist.org", "repo.hex.pm", "builds.hex.pm",
		"cpan.metacpan.org", "www.cpan.org", "cran.r-project.org", "cloud.r-project.org",
		"deb.debian.org", "security.debian.org", "archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com", "dl-cdn.alpinelinux.org":
		return []string{"/"}
	case policy.PyPI:
		return []string{"/simple", "/pypi"}
	case "conda.anaconda.org":
		return []string{"/conda-forge", "/bioconda"}
	case "nodejs.org":
		return []string{"/dist", "/download"}
	case "rubygems.org":
		return []string{"/versions", "/names", "/info", "/gems", "/quick", "/specs.4.8.gz", "/latest_specs.4.8.gz", "/prerelease_specs.4.8.gz"}
	case "plugins.gradle.org":
		return []string{"/m2"}
	case "services.gradle.org", "downloads.gradle.org":
		return []string{"/distributions", "/versions"}
	case "dl.google.com":
		return []string{"/android/maven2", "/dl/android/maven2", "/go"}
	case "pub.dev":
		return []string{"/api/packages", "/api/archives"}
	case "hackage.haskell.org":
		return []string{"/package", "/01-index.tar.gz", "/root.json", "/timestamp.json", "/snapshot.json", "/mirrors.json"}
	case "api.osv.dev":
		return []string{"/v1/vulns"}
	case policy.GoProxy:
		return append(goModules("/"), "/sumdb/sum.golang.org/supported")
	case policy.GoChecksums:
		return append(goModules("/lookup/"), "/latest", "/tile")
	case policy.GoArchives:
		return []string{policy.GoArchivesPath}
	default:
		return nil
	}
}

// goModules lists module paths on hosts that show no stranger a request. Go's proxy and checksum
// database ask a module's own host for it, so any other module is a read of that host.
func goModules(under string) (paths []string) {
	for host := range strings.FieldsSeq(`github.com gitlab.com bitbucket.org codeberg.org golang.org google.golang.org cloud.google.com
		gopkg.in k8s.io sigs.k8s.io go.uber.org go.opentelemetry.io go.opencensus.io go.etcd.io go.mongodb.org go.yaml.in cel.dev
		gonum.org gorm.io modernc.org honnef.co mvdan.cc filippo.io rsc.io dario.cat gotest.tools gomodules.xyz`) {
		paths = append(paths, under+host)
	}
	return paths
}

// isAudit reports whether r asks a registry which of some packages have advisories.
func isAudit(r Request) bool {
	var paths []string
	switch r.Host {
	case policy.NPMRegistry, policy.YarnRegistry:
		paths = []string{"/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits", "/-/npm/v1/security/audits/quick"}
	case "api.osv.dev":
		paths = []string{"/v1/query", "/v1/querybatch"}
	case "packagist.org":
		paths = []string{"/api/security-advisories/"}
	}
	return r.Method == "POST" && len(r.Overrides) == 0 && r.Query == "" && slices.Contains(paths, r.Path) //nolint:usestdlibvars // This package imports no net/http.
}

// toRegistry reports whether r is a download or an audit. One that signs in with a key
// that is not the user's could show in a stranger's account, so it is neither.
func toRegistry(p *policy.Egress, r Request) bool {
	if r.Port != DefaultPort(r.TLS) || r.SignsIn && !Guarded(p, r.Host) || len(r.Path)+len(r.Query) > maxRegistryURL {
		return false
	}
	if isAudit(r) {
		return true
	}
	return r.Git == NotGit && r.reads() && (r.Query == "" || r.Host == policy.GoArchives && onlySigns(r.Query)) &&
		slices.ContainsFunc(downloads(r.Host), func(prefix string) bool { return Under(r.Path, prefix) })
}

func onlySigns(query string) bool {
	values, err := url.ParseQuery(query)
	for _, name := range []string{"Expires", "GoogleAccessId", "Signature"} {
		values.Del(name)
	}
	return err == nil && len(values) == 0
}

// RegistryHeader reports whether a header, by its canonical name, goes on to a registry. The rest
// would cost nothing, and could come back out: PyPI's public statistics, for one, have the User-Agent.
func RegistryHeader(name string) bool {
	return slices.Contains([]string{
		"Accept", "Accept-Encoding", "Cache-Control", "Content-Encoding", "Content-Type",
		"If-Match", "If-Modified-Since", "If-None-Match", "If-Range", "Pragma", "Range",
	}, name)
}
