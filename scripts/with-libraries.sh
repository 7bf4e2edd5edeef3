#!/usr/bin/env bash
# Runs a command with the two native libraries at hand, for example: with-libraries.sh go test ./expand/...
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

need go "see https://go.dev/doc/install"
need g++ "install a C++ compiler (Debian: apt-get install g++)"
tokenizers=$("$ROOT/scripts/fetch.sh" tokenizers)
onnxruntime=$("$ROOT/scripts/fetch.sh" onnxruntime)

# Go splits this variable at spaces, except inside quotes.
flag=-L$tokenizers
# shellcheck disable=SC2089
[[ $flag != *' '* ]] || flag="\"$flag\""
[[ ${CGO_LDFLAGS:-} == *"$flag"* ]] || CGO_LDFLAGS=$flag${CGO_LDFLAGS:+ $CGO_LDFLAGS}
# shellcheck disable=SC2090
export CGO_LDFLAGS CGO_ENABLED=1 ORT_DISABLE_TELEMETRY=1
export SPLADECAR_ONNXRUNTIME=${SPLADECAR_ONNXRUNTIME:-$onnxruntime/libonnxruntime.so}
exec "$@"
