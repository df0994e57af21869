package scaffold

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	// testsCallDocker matches a test script of package.json's, and a Makefile's test target, that calls Docker.
	testsCallDocker = regexp.MustCompile(`(?m)"(pre)?test[^"]*"\s*:\s*"[^"]*\bdocker[ -]|^[\w-]*test[\w-]*:.*(\n\t.*)*\bdocker[ -]`)
	dockerFeature   = regexp.MustCompile(`/docker-(in|outside-of|from)-docker\b`)
)

// proposeEngine asks for the engine only where the tests need it, since an administrator must permit it.
// It reports whether they start their own services.
func (d *drafter) proposeEngine(dev devContainer) (ownServices bool) {
	if slices.ContainsFunc(slices.Collect(maps.Keys(dev.Features)), dockerFeature.MatchString) {
		d.engine = dev.file + " has Docker"
	}
	for _, file := range d.repo.named("go.mod", "package.json", "pom.xml", "build.gradle*", "pyproject.toml", "requirements*.txt", "Cargo.toml", "Gemfile", "Makefile") {
		if text := d.read(file, maxSettings); testsCallDocker.MatchString(text) {
			d.engine, ownServices = "the tests in "+file+" call Docker", true
		} else if strings.Contains(strings.ToLower(text), "testcontainers") && d.engine == "" {
			d.engine = file + " has Testcontainers"
		}
	}
	if d.engine != "" {
		d.found("Docker")
		d.allowReads("Docker Hub", "registry-1.docker.io", "auth.docker.io", "production.cloudflare.docker.com", "production.cloudfront.docker.com",
			"docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com")
	}
	return ownServices
}
