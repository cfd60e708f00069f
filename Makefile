.PHONY: build generate test interop interop-apache bench fuzz ci

FUZZTIME ?= 30s

build:
	CGO_ENABLED=0 go build -trimpath -o bin/contrail ./cmd/contrail

# The Go code of internal/rpc, from its .proto files. Needs Node.js, for buf.
generate:
	cd internal/rpc && npx --yes @bufbuild/buf@1.57.0 generate

test:
	go test ./...

# The official clients against Contrail, and the same scenarios against Apache RocketMQ.
interop:
	cd interop && go test -count=1 -timeout 20m ./...

interop-apache:
	cd interop && INTEROP_BROKER=apache go test -count=1 -timeout 60m ./...

# Contrail beside Apache RocketMQ. Run nothing else meanwhile.
bench:
	cd bench && go run .

# Every fuzz target in turn, for FUZZTIME each.
fuzz:
	@set -e; for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

ci:
	.ci/run
