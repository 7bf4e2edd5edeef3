#!/usr/bin/env bash
# The GitHub Action's one step: builds spladecar-parity and runs it with the inputs of action.yml.
set -euo pipefail

CGO_ENABLED=0 go -C "$(dirname "$0")/.." build -buildvcs=false -o "$RUNNER_TEMP/spladecar-parity" ./cmd/spladecar-parity

arguments=("--markdown=$GITHUB_STEP_SUMMARY")
for flag in corpus queries searches baseline sidecar junit; do
	input=INPUT_$(tr '[:lower:]' '[:upper:]' <<<"$flag")
	[ -z "${!input:-}" ] || arguments+=("--$flag=${!input}")
done
while read -r line; do
	[ -z "$line" ] || arguments+=("$line")
done <<<"${INPUT_ARGUMENTS:-}"
[ -z "${INPUT_INDEX:-}" ] || arguments+=(-- "$INPUT_INDEX")

exec "$RUNNER_TEMP/spladecar-parity" "${arguments[@]}"
