# One set of build flags for everything, so that TruffleHog is compiled once.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath
export PATH := $(CURDIR)/bin/tools:$(PATH)
# A shared cache replays findings under another checkout's paths, and they lose their nolint once that is gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

VERSION := $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=CI,CAGE_HOME,XDG_STATE_HOME,http_proxy,https_proxy,no_proxy,npm_config_registry)
IMAGE_PROGRAMS := ./controllers/cmd/... ./dispatcher/cmd/... ./cli/cmd/cage-agent ./cli/cmd/cage-engine ./cli/cmd/cage-guest ./cli/cmd/cage-pause ./internal/supervise/cage-keeper
# The commit whose stored formats every later one must open.
RELEASED := 2228911
PREFIX ?= $(if $(SUDO),$(HOME)/.local,/usr/local)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 source
ROOT_ENV = $(SUDO) env "PATH=$(PATH):/usr/sbin:/sbin" "npm_config_userconfig=$(HOME)/.npmrc"
AS_ROOT = $(if $(SUDO),-exec '$(ROOT_ENV)')
ROOT_PACKAGES = $(sort $(dir $(shell grep -rlE '^//go:build .*\be2e\b' --include='*_test.go' .)))
# The archive reader and the filters of findings are slow under the detector, and start no goroutine.
RACE_PACKAGES = $(shell go list ./egress/internal/... ./dispatcher/internal/... ./internal/... | grep -v /gate/)
# These take longest: most start a node of their own, build an image, or have to run alone.
SLOW := ^Test(Upgrading|AnInstancesLife|EgressWhileTheInstanceChanges|Packages|Services|TheEngine|AFirstAttach|VerifyReports|Language|Installed|Providers|MCPServers|AChatGPT|OnARealGitea|OnGitHubEnterprise|AForkOnGitHub|ATaskOutlasts|TheDashboardWithCodex|AFleet|TheSecondBranch|AProjectGetsItsTools|Init|APlainImage)

.PHONY: help demo demo-down test test-slow test-unit test-race fuzz vuln test-e2e test-faults test-release test-github test-vm test-fresh test-promises go bench soak build released install uninstall dist tools cluster-tools lint generate check-generated clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: cluster-tools build ## Set up, start the instance "demo" in the simulated internet, and show the guards at work
	@$(ROOT_ENV) bin/cage-demo up

demo-down: ## Remove the instance "demo" and its world
	@test -x bin/cage-demo || $(MAKE) --no-print-directory build
	@$(ROOT_ENV) bin/cage-demo down

test: test-unit test-e2e ## Set up, and run the tests

test-unit: go tools ## Run the tests that need no root, envtest among them
	go test ./...
	hack/vectors.sh go test ./egress/scan

# The detector needs a C compiler. cage-gate is left out, or TruffleHog would be compiled twice.
test-race: go ## Run the sidecars' tests under the race detector
	@hack/setup.sh unit race
	CGO_ENABLED=1 go test -race $(RACE_PACKAGES)

fuzz: go tools ## Fuzz the parsers; SECONDS=600 sets the time for all of them together
	@hack/fuzz.sh '$(or $(SECONDS),600)'

vuln: go ## Look for known vulnerabilities; it needs Go's database, or a copy named in VULNDB
	go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 $(if $(VULNDB),-db '$(VULNDB)') ./...

test-e2e: cluster-tools build $(if $(RUN),released) ## Run the tests in real pods, but for the slow ones; RUN=TestName picks any
	go test -tags e2e -count=1 -p 1 -parallel 4 -timeout 45m $(AS_ROOT) $(if $(RUN),-v -run '$(RUN)',-skip '$(SLOW)') $(ROOT_PACKAGES)

test-slow: ## Run what CI leaves out for time: the slow tests in real pods, the quick faults, and test-release
	@$(MAKE) --no-print-directory test-e2e RUN='$(SLOW)'
	@$(MAKE) --no-print-directory test-faults QUICK=1
	@$(MAKE) --no-print-directory test-release

test-faults: cluster-tools build ## Break a running instance in every way, and run it at scale; QUICK=1 picks the quick ones
	go test -tags e2e,faults -count=1 -parallel 4 -timeout 90m $(AS_ROOT) $(if $(QUICK),-short) -v -run '$(or $(RUN),^Test(Fault|Scale))' ./e2e

test-release: cluster-tools build ## Install on an existing cluster, from an archive and by "make install"; run the VM driver on a real cluster
	go test -tags e2e,cluster -count=1 -timeout 45m $(AS_ROOT) -run '^TestInstalling' ./e2e
	@hack/setup.sh vagrant browser
	go test -tags release -count=1 -run 'TestVagrantValidates|TestInChromium' ./cli/internal/driver/vm ./cli/internal/dossier
	@hack/test-release.sh $(SUDO)

test-github: cluster-tools build ## Try a sandbox on the real GitHub: REPO=OWNER/NAME is a spare repository, and TOKEN_FILE has a token for it
	@test -n '$(REPO)' -a -r '$(TOKEN_FILE)' || { echo 'usage: make test-github REPO=OWNER/NAME TOKEN_FILE=PATH' >&2; exit 2; }
	go test -tags e2e -count=1 -v -timeout 30m $(AS_ROOT) -run '^TestASpareRepository$$' ./e2e -github '$(REPO)' -github-token '$(abspath $(TOKEN_FILE))'

test-vm: bin/e2e.test ## Rehearse the whole VM under emulation, with a stand-in for the MicroK8s snap
	@hack/setup.sh vm
	@$(ROOT_ENV) bin/cage install --dry-run --registry registry.example.com >/dev/null # The lab gets its layers from the cache.
	go test -tags vm -count=1 -v -timeout 120m -exec '$(ROOT_ENV) $(CURDIR)/hack/vm-lab.sh' ./e2e/vm

test-fresh: ## Run "make demo" and "make test" on the last commit in a bare Debian 13; SUITE=bookworm picks another
	@hack/setup.sh images
	@$(ROOT_ENV) hack/test-fresh.sh '$(or $(SUITE),trixie)'

test-promises: tools bin/e2e.test ## Test the promises and the limits on the VM instance INSTANCE, which must be a spare one
	@hack/promises.sh '$(INSTANCE)'

bench: cluster-tools build ## Measure cage beside its peers, into bin/bench.json; ROWS='requests push' picks some
	@hack/setup.sh bench podman
	@go test -c -o bin/ ./controllers/internal/reconciler
	@hack/vectors.sh go test -c -o bin/ ./egress/scan
	@go build -buildvcs=false -o bin/ ./dispatcher/internal/gate/scanfiles
	@$(ROOT_ENV) bin/cage-bench $(ROWS)

soak: cluster-tools build ## Check that the egress does not grow under a light load; FOR=10m sets the length
	@$(ROOT_ENV) bin/cage-bench soak '$(or $(FOR),10m)'

build: go ## Build the programs into bin/
	@echo "Building the programs. The first time, TruffleHog and Kubernetes' libraries take minutes."
	@GOOS=linux go build -buildvcs=false -ldflags '-s -w' -o bin/ $(IMAGE_PROGRAMS) ./e2e/cmd/...
	@GOOS=linux hack/vectors.sh go build -buildvcs=false -ldflags '-s -w' -o bin/ ./egress/cmd/...
	@go build -buildvcs=false -ldflags '-s -w -X main.version=$(VERSION)' -o bin/ ./cli/cmd/cage
	@install -m 755 hack/setup.sh bin/cage-setup

bin/e2e.test: build
	go test -tags e2e -c -o $@ ./e2e

released: bin/released/$(RELEASED) ## Build the released commit into bin/released, for the test of upgrades

bin/released/$(RELEASED): hack/setup.sh | cluster-tools
	@git cat-file -e '$(RELEASED)^{commit}' || { echo 'the test of upgrades needs the whole history: run "git fetch --unshallow"' >&2; exit 1; }
	@rm -rf bin/released && mkdir -p bin/released/bin/tools && ln -s $(CURDIR)/bin/tools/* bin/released/bin/tools/
	@# That release mounts its tools, and a mounted runc 1.2 or later cannot start.
	@rm bin/released/bin/tools/runc && printf '#!/bin/sh\nexec %s "$$@"\n' "$$(realpath bin/tools/runc)" >bin/released/bin/tools/runc && chmod +x bin/released/bin/tools/runc
	@git archive $(RELEASED) | tar -x -C bin/released
	@$(MAKE) --no-print-directory -C bin/released build VERSION=$(RELEASED)
	@find bin/released -mindepth 1 -maxdepth 1 ! -name bin -exec rm -rf {} +
	@touch $@

install: go ## Install cage in PREFIX: ~/.local, or /usr/local for root
	@hack/dist.sh install '$(VERSION)' '$(DESTDIR)$(PREFIX)'

uninstall: ## Remove it from there
	rm -rf '$(DESTDIR)$(PREFIX)/bin/cage' '$(DESTDIR)$(PREFIX)/lib/cage'

dist: go ## Build release archives and packages into dist/; PLATFORMS=linux/amd64 picks some
	@hack/dist.sh archives '$(VERSION)' $(PLATFORMS)

go:
	@if [ "$$(uname -s)" = Linux ]; then hack/setup.sh build; fi

tools: ## Install what test-unit needs
	@hack/setup.sh unit

cluster-tools: ## Install what the local driver and the images need
	@hack/setup.sh cluster

lint: go ## Run go vet, golangci-lint, ShellCheck and actionlint
	@hack/setup.sh lint
	go vet -tags e2e,cluster,faults,release,vm ./...
	golangci-lint run ./...
	hack/vectors.sh golangci-lint run ./egress/scan
	shellcheck .ci/run hack/*.sh cli/internal/images/*.sh cli/internal/images/*fs/usr/local/bin/* cli/internal/images/agentfs/etc/profile.d/* \
		e2e/toolchains/*.sh vagrant/*.sh vagrant/standin/*.sh e2e/vm/snap/*.sh
	actionlint

generate: ## Regenerate the CRD, the operator's role, the deep copies and the reference pages
	@hack/generate.sh

check-generated: ## Fail if a generated file or go.mod is out of date
	@hack/generate.sh --check
	go mod tidy -diff

clean: ## Remove bin/ and dist/
	rm -rf bin dist
