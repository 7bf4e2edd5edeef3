#!/usr/bin/env bash
# Builds the programs and lays them out under a prefix, which may then be moved as a whole. Run by make install.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

prefix=$(realpath -m "${1:?usage: install.sh PREFIX}")
docs=$prefix/share/doc/spladecar
cd "$ROOT"
mkdir -p "$prefix/bin" 2>/dev/null || true
[ -w "$prefix/bin" ] || die "cannot write to $prefix/bin: choose another folder, as in make install PREFIX=~/.local"

go build -ldflags=-s -o "$prefix/bin/" ./cmd/spladecar
CGO_ENABLED=0 go build -ldflags=-s -o "$prefix/bin/" ./cmd/spladecar-parity
install -D "$SPLADECAR_ONNXRUNTIME" "$prefix/lib/spladecar/libonnxruntime.so"

completion() { "$prefix/bin/spladecar" completion "$1" | install -D -m 644 /dev/stdin "$prefix/share/$2"; }
completion bash bash-completion/completions/spladecar
completion zsh zsh/site-functions/_spladecar
completion fish fish/vendor_completions.d/spladecar.fish

mkdir -p "$docs/licenses"
cp -R --no-preserve=mode LICENSE ./*.md docs deploy "$docs"
cp -RT "$(scripts/fetch.sh tokenizers)/licenses" "$docs/licenses/rust"
copy_licences "$docs/licenses/onnxruntime" "$(scripts/fetch.sh onnxruntime)"
copy_licences "$docs/licenses/go" "$(go env GOROOT)"
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u |
	while read -r module folder; do copy_licences "$docs/licenses/go/$module" "$folder"; done
say "Installed $prefix/bin/spladecar"
