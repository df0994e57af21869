package rules_test

import (
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/rules"
)

func TestRegistries(t *testing.T) {
	for want, lines := range map[rules.Rule][]string{
		rules.Registry: {
			"GET https://registry.npmjs.org/@types%2fnode", "GET https://registry.yarnpkg.com/a/-/a-1.0.0.tgz",
			"POST https://registry.npmjs.org/-/npm/v1/security/advisories/bulk", "POST https://registry.yarnpkg.com/-/npm/v1/security/audits",
			"GET https://pypi.org/simple/flask/", "GET https://pypi.org/pypi/flask/3.0.0/json", "HEAD https://files.pythonhosted.org/packages/a/b.whl",
			"POST https://api.osv.dev/v1/querybatch", "GET https://vuln.go.dev/index/db.json.gz",
			"GET https://proxy.golang.org/github.com/!burnt!sushi/toml/@v/v1.0.0.zip", "GET https://sum.golang.org/lookup/golang.org/x/net@v0.1.0",
			"GET https://sum.golang.org/tile/8/0/x001/234", "GET https://storage.googleapis.com/proxy-golang-org-prod/a.zip?Expires=1&GoogleAccessId=a&Signature=b",
			"GET https://index.crates.io/se/rd/serde", "GET https://static.crates.io/crates/serde/1.0.0/download", "GET https://rubygems.org/gems/rake-13.0.0.gem",
			"GET https://repo.maven.apache.org/maven2/a/b.pom", "GET https://plugins.gradle.org/m2/a.pom", "GET http://deb.debian.org/debian/dists/stable/InRelease",
		},
		rules.Read: {
			"GET https://proxy.golang.org/stranger.test/data/@v/list", "GET https://sum.golang.org/lookup/stranger.test/data@v1.0.0",
			"GET https://proxy.golang.org/github.com.stranger.test/a/@v/list", "GET https://proxy.golang.org/github.com/../stranger.test/@v/list",
			"GET https://proxy.golang.org/sumdb/sum.golang.org/lookup/stranger.test/a@v1.0.0",
			"GET https://storage.googleapis.com/strangers-bucket/data", "GET https://storage.googleapis.com/proxy-golang-org-prod/a?userProject=stranger",
			"GET https://registry.npmjs.org/-/v1/search?text=a", "GET https://registry.npmjs.org:8443/a", "GET https://a.registry.npmjs.org/a",
			"GET https://pypi.org/account/login/", "GET https://registry.npmjs.org/" + strings.Repeat("a", 2000), "POST https://deb.debian.org/a/git-upload-pack",
		},
		rules.WriteRefused: {
			"PUT https://registry.npmjs.org/a", "PUT https://registry.npmjs.org/-/npm/v1/security/audits", "POST https://registry.npmjs.org/-/npm/v1/security/audits/../../user",
			"POST https://upload.pypi.org/legacy/", "PUT https://crates.io/api/v1/crates/new", "POST https://rubygems.org/api/v1/gems", "PUT https://repo1.maven.org/maven2/a.jar",
		},
	} {
		for _, line := range lines {
			if got := rules.Decide(testPolicy(policy.RestrictWrites), request(t, line), now); got.Rule != want {
				t.Errorf("%.90s: %+v, want %s", line, got, want)
			}
			if got := rules.Decide(testPolicy(policy.Allowlist), request(t, line), now); got.Allowed {
				t.Errorf("%.90s in Allowlist mode: %+v", line, got)
			}
		}
	}
}
