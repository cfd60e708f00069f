.PHONY: build dist generate test interop interop-apache bench chaos chaos-short chaos-planted faults faults-store faults-kill faults-lone faults-clock faults-input faults-planted soak fuzz ci

FUZZTIME ?= 30s
SEED ?= 1
SOAK ?= 30m
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

build:
	CGO_ENABLED=0 go build -trimpath -o bin/contrail ./cmd/contrail

# The Go code of internal/rpc, from its .proto files. Needs Node.js, for buf.
generate:
	cd internal/rpc && npx --yes @bufbuild/buf@1.57.0 generate

# An archive for each platform, and their checksums.
dist:
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=contrail-$(VERSION)-$$os-$$arch; \
		echo dist/$$name.tar.gz; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -o dist/$$name/contrail \
			-ldflags '-s -w -X github.com/contrailmq/contrail/internal/version.release=$(VERSION)' ./cmd/contrail; \
		cp -R LICENSE README.md docs deploy dist/$$name/; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >SHA256SUMS

test:
	go test ./...

# The official clients against Contrail, and the same scenarios against Apache RocketMQ.
interop:
	cd interop && go test -count=1 -timeout 40m ./...

interop-apache:
	cd interop && INTEROP_BROKER=apache go test -count=1 -timeout 60m ./...

# Rewrites the tables and the chart of docs/performance.md, in about an hour. Run nothing else meanwhile.
bench:
	cd bench && go run . -only all -disk 60 -update ../docs/performance.md -chart ../docs/images/rates.svg
	cd bench && go run . -only why -backlog 10000000 -disk 60 -update ../docs/performance.md

# A replica group of real processes under faults; see docs/replication.md.
chaos:
	go run ./chaos -faults 200

chaos-short:
	go run ./chaos -faults 20

# The simulation and the fault runs must catch bugs that are planted in the source.
chaos-planted:
	go run ./chaos -planted

# A lone node under faults; see docs/reliability.md.
faults: faults-store faults-kill faults-lone faults-clock faults-input

faults-store:
	go test -v -count=1 -timeout 60m -run '^TestSeeded' ./internal/store -args -faults.count 1000 -faults.seed $(SEED)

faults-kill:
	go run ./chaos -lone -only kill -faults 100

faults-lone:
	go run ./chaos -harm -faults 36

faults-clock:
	go run ./chaos -clock -faults 6

# Bad input under a memory cap; see docs/limits.md.
faults-input:
	go run ./chaos/badinput

# The part of chaos-planted that is about a lone node.
faults-planted:
	go run ./chaos -planted -lone

# A lone node under load, whose memory, goroutines, files and disk must level off.
soak:
	go run ./chaos -soak $(SOAK)

# Every fuzz target in turn, for FUZZTIME each.
fuzz:
	@set -e; for package in $$(go list ./...); do \
		listed=$$(go test -list '^Fuzz' $$package); \
		for target in $$(echo "$$listed" | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

ci:
	.ci/run
