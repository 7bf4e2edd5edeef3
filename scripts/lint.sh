#!/usr/bin/env bash
# Runs every linter, and fails at the end if any did. Run by make lint.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$ROOT"
linters=$(scripts/fetch.sh linters)/bin
python=$(scripts/fetch.sh python lint)/bin
node=$(scripts/fetch.sh node)/node_modules/.bin
mapfile -t shell_files < <(git ls-files '*.sh' .ci/run)
mapfile -t python_files < <(git ls-files '*.py')

failed=()
check() {
	say "lint: $(basename "$1")"
	"$@" || failed+=("$(basename "$1")")
}
check "$linters/golangci-lint" run
check "$linters/shellcheck" --external-sources "${shell_files[@]}"
check "$python/mypy" "${python_files[@]}"
check "$python/check-jsonschema" --quiet --builtin-schema vendor.compose-spec docker-compose.yml
check "$python/kubernetes-validate" --strict --quiet deploy/kubernetes.yaml
check "$node/dockerfile-utils" lint Dockerfile
[ ${#failed[@]} = 0 ] || die "these found faults: ${failed[*]}"
