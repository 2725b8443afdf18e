CHART := charts/doks-autoscaler
TOOLS := $(CURDIR)/.tools/bin
# The commit whose interfaces are promised.
RELEASED := 1184ca7

# The chart's defaults name the image that these defaults build.
VERSION            ?= $(shell sed -n 's/^appVersion: //p' $(CHART)/Chart.yaml)
AUTOSCALER_VERSION ?= $(shell sed -n 's/^  version: //p' $(CHART)/values.yaml)
AUTOSCALER_IMAGE   ?= registry.k8s.io/autoscaling/cluster-autoscaler:$(autoscaler_tag)
GO_IMAGE           ?= docker.io/library/golang:1.26
IMAGE              ?= doks-autoscaler
PLATFORMS          ?= linux/amd64
RELEASE_PLATFORMS  ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DOCKER             ?= docker
DOCKER_FLAGS       ?=
FUZZTIME           ?= 10s
HISTORIES          ?= 60
GOLANGCI_LINT      ?= $(TOOLS)/golangci-lint

comma          := ,
autoscaler_tag  = v$(AUTOSCALER_VERSION:v%=%)
image_tag       = $(word 2,$(subst :, ,$(notdir $(IMAGE))))
image_ref       = $(IMAGE)$(if $(image_tag),,:$(autoscaler_tag)-doks.$(VERSION))
image_script    = DOCKER='$(DOCKER)' PLATFORMS=$(PLATFORMS) hack/image.sh
# Files that the container writes should belong to the user. Rootless Podman sees to that itself.
as_user         = $(if $(findstring podman,$(DOCKER)),--security-opt label=disable,--user "$$(id -u):$$(id -g)")

# Go would prefer vendor/, which goes stale. Only the container builds use it, and they refresh it first.
export GOFLAGS := $(GOFLAGS) -mod=readonly
export PATH := $(TOOLS):$(PATH)
export KUBEBUILDER_ASSETS ?= $(TOOLS)
# A shared cache replays findings under another checkout's paths, which our exclusions do not match.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

.DEFAULT_GOAL := help
.PHONY: help build demo test e2e control-plane test-release compat lint sim soak fuzz bench generate examples \
	vendor build-in-docker image push release chart push-chart clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/doks-autoscaler
	go build -o bin/doks-autoscaler ./cmd/doks-autoscaler

demo: build ## Watch a scale-up and a scale-down on the simulator; needs no account
	bin/doks-autoscaler demo

test: ## Run the tests with the race detector
	go test -race -timeout 30m ./...

e2e: control-plane ## Test on a real control plane; set CLUSTER_AUTOSCALER_BIN to include the autoscaler
	hack/tools.sh helm kubectl prometheus promtool
	go test -tags e2e -p 1 -parallel 4 -count 1 -timeout 1h $(TEST_FLAGS) ./test/e2e/...

control-plane:
	$(if $(filter $(TOOLS),$(KUBEBUILDER_ASSETS)),hack/tools.sh control-plane)

test-release: control-plane ## Run the demo, savings and probe from a release archive and from `go install`
	go test -tags e2e -count 1 -timeout 30m $(TEST_FLAGS) ./test/release

compat: ## Check the Go API, names and stored formats against the last release
	hack/tools.sh apidiff
	hack/apidiff.sh $(RELEASED)
	go test ./test/compat

lint: ## Check formatting, then run go vet, golangci-lint and actionlint
	$(if $(filter $(TOOLS)/%,$(GOLANGCI_LINT)),hack/tools.sh golangci-lint)
	@files=$$(gofmt -l cloudprovider cmd internal test) && test -z "$$files" || { echo "run gofmt -w on: $$files"; exit 1; }
	go vet -tags e2e ./...
	$(GOLANGCI_LINT) run --build-tags e2e ./...
	hack/tools.sh actionlint
	actionlint .github/workflows/*.yaml

sim: ## Play HISTORIES random days of the whole system in virtual time, and the benchmarks' days
	go test ./test/sim -run 'TestHistories$$|TestDay$$|TestWorkingDays$$' -count 1 -timeout 1h $(TEST_FLAGS) \
		-histories $(HISTORIES) -runs 1 -days 20

soak: ## Play a thousand random days, and a million operations on the library
	go test ./test/sim -run 'TestHistories$$' -count 1 -timeout 4h $(TEST_FLAGS) -histories 1000
	MODEL_OPERATIONS=1000000 go test ./test/model -run 'TestModel$$' -timeout 2h -v

fuzz: ## Run each fuzz target for FUZZTIME
	hack/fuzz.sh $(FUZZTIME)

bench: control-plane ## Run the benchmarks; set CLUSTER_AUTOSCALER_BIN to compare providers and expanders
	go test -run '^$$' -bench . -benchmem ./test/provider ./internal/adapter/... ./internal/daemon ./internal/kube/view ./internal/planning/... \
		./internal/disruption/... ./test/sim
	go test -tags e2e -parallel 6 -count 1 -timeout 2h -v $(TEST_FLAGS) ./test/bench

generate: ## Regenerate the gRPC code; needs protoc
	GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.11
	GOBIN=$(TOOLS) go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
	protoc -I internal/adapter/externalgrpc --go_out=paths=source_relative:internal/protos \
		--go-grpc_out=paths=source_relative:internal/protos internal/adapter/externalgrpc/externalgrpc.proto
	protoc -I internal/daemon/expander --go_out=paths=source_relative:internal/protos \
		--go-grpc_out=paths=source_relative:internal/protos internal/daemon/expander/expander.proto

examples: ## Render examples/manifests.yaml from the chart
	hack/tools.sh helm
	hack/examples.sh

vendor: ## Copy the dependencies to vendor/
	go mod vendor

build-in-docker: vendor ## Build bin/doks-autoscaler for Linux in a Go container, offline
	$(DOCKER) run --rm $(DOCKER_FLAGS) $(as_user) \
		-v "$(CURDIR):/src" -w /src -e GOPROXY=off -e GOFLAGS=-mod=vendor -e GOCACHE=/tmp/go-build \
		$(GO_IMAGE) hack/build.sh $(VERSION) bin/doks-autoscaler

image: vendor ## Build the image IMAGE for PLATFORMS, on the official image of AUTOSCALER_VERSION
	$(image_script) build $(image_ref) $(DOCKER_FLAGS) --build-arg VERSION=$(VERSION) \
		--build-arg AUTOSCALER_IMAGE=$(AUTOSCALER_IMAGE) --build-arg GO_IMAGE=$(GO_IMAGE)

push: ## Build the image and push it, as in: make push IMAGE=registry.digitalocean.com/NAME/doks-autoscaler
	$(if $(findstring /,$(IMAGE)),,$(error IMAGE must name a registry, as in: make push IMAGE=registry.digitalocean.com/NAME/doks-autoscaler))
	$(MAKE) image
	$(image_script) push $(image_ref)
	@echo "Install with: helm upgrade --install doks-autoscaler ./$(CHART) -n doks-autoscaler --create-namespace" \
		"--set image.repository=$(IMAGE:%:$(image_tag)=%)$(if $(image_tag),$(comma)image.tag=$(image_tag))" \
		"--set autoscaler.version=$(AUTOSCALER_VERSION) --set-file token.value=TOKEN-FILE"

release: ## Write the archives and their checksums to dist/
	hack/release.sh $(VERSION) dist $(RELEASE_PLATFORMS)

chart: ## Package the chart into dist/, with VERSION and with IMAGE as its default image
	hack/tools.sh helm
	hack/chart.sh $(VERSION) $(IMAGE) dist

push-chart: chart ## Push that to CHARTS, as in: make push-chart CHARTS=oci://ghcr.io/NAME/charts IMAGE=ghcr.io/NAME/doks-autoscaler
	$(if $(CHARTS),,$(error CHARTS must name a registry, as in oci://ghcr.io/NAME/charts))
	helm push dist/doks-autoscaler-$(VERSION).tgz $(CHARTS)

clean: ## Remove what the other targets made
	rm -rf bin dist vendor .tools
