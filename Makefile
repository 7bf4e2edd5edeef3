# Downloads are kept in $SPLADECAR_CACHE, by default ~/.cache/spladecar. docs/install.md lists the prerequisites.
PREFIX ?= /usr/local
# What to test, and more flags for go test: make test PACKAGES=./compare/ TESTFLAGS='-run BM25 -v'
PACKAGES ?= ./...
TESTFLAGS ?=
BENCH ?= .

ENGINES := os2 os3 es7 es8 es9 os2-neural os2-secure es8-secure
# Runs a command where cgo finds libtokenizers.a and the encoder finds ONNX Runtime.
NATIVE := scripts/with-libraries.sh

.PHONY: build demo test test-all bench lint install dist clean

## build: write bin/spladecar, with ONNX Runtime beside it, and bin/spladecar-parity
build:
	@$(NATIVE) go build -o bin/ ./cmd/...
	@$(NATIVE) sh -c 'install -D --compare "$$SPLADECAR_ONNXRUNTIME" bin/lib/libonnxruntime.so'

## demo: index real text, search it by meaning and cross-check the scores
demo: build
	@scripts/demo.sh

## test: run the tests on OpenSearch 2.19
test: build
	@scripts/with-engines.sh os2 -- $(NATIVE) go test -count=1 -timeout=20m $(TESTFLAGS) $(PACKAGES)

## test-all: add the other engines, the plugins, real clients and the browser
test-all: build
	@scripts/with-engines.sh $(ENGINES) -- $(NATIVE) go test -tags=all -count=1 -timeout=60m $(TESTFLAGS) $(PACKAGES)

## bench: run the benchmarks that match BENCH, once each
bench: build
	@scripts/with-engines.sh os2 os2-neural -- $(NATIVE) go test -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=3h -v ./bench/

## lint: check the Go, Python, shell and deployment files
lint:
	@$(NATIVE) scripts/lint.sh

## install: install under DESTDIR and PREFIX
install:
	@$(NATIVE) scripts/install.sh '$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))'

## dist: write an archive to dist/ that runs wherever it is unpacked
dist:
	@$(NATIVE) scripts/dist.sh

clean:
	rm -rf bin dist
