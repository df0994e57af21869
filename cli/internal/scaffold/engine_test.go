package scaffold

import (
	"slices"
	"testing"
)

func TestTheEngineIsProposedOnlyWhereTheTestsNeedIt(t *testing.T) {
	for _, tt := range []struct {
		file, content    string
		engine, services bool
	}{
		{"pom.xml", "<groupId>org.testcontainers</groupId>", true, true},
		{"package.json", `{"scripts": {"test:e2e": "docker compose up -d && jest"}}`, true, false},
		{"Makefile", "test: build\r\n\tsleep 1\r\n\tdocker-compose up -d\r\n", true, false},
		{".devcontainer.json", `{"features": {"ghcr.io/devcontainers/features/docker-in-docker:2": {}}}`, true, true},
		{"package.json", `{"scripts": {"test": "jest", "release": "docker build ."}}`, false, true},
		{"Makefile", "test:\n\tgo test\n\nimage:\n\tdocker build .\n", false, true},
	} {
		o := newSite(t, map[string]string{"repo/" + tt.file: tt.content, "repo/compose.yaml": "services: {db: {image: redis}}"}).draft()
		pulls := slices.Contains(describe(o.Network.Allow), "GET,HEAD registry-1.docker.io")
		if o.Engine != tt.engine || pulls != tt.engine || (len(o.Services) > 0) != tt.services {
			t.Errorf("%q gave:\n%s%q", tt.content, o.Document, describe(o.Network.Allow))
		}
	}
}
