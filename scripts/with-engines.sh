#!/usr/bin/env bash
# Runs a command with test engines. An engine whose SPLADECAR_TEST_<NAME> is set is used as it is;
# the others are started, and stopped however the command ends.
#
# Usage: with-engines.sh NAME... -- COMMAND...
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

started=()
stop_engines() {
	local run
	for run in "${started[@]}"; do "$ROOT/scripts/engine.sh" stop "$run" || true; done
}
trap stop_engines EXIT

while [ "${1:?usage: with-engines.sh NAME... -- COMMAND...}" != -- ]; do
	variable=SPLADECAR_TEST_${1^^}
	variable=${variable//-/_}
	if [ -z "${!variable:-}" ]; then
		run=$("$ROOT/scripts/engine.sh" start "$1")
		started+=("$run")
		# shellcheck source=/dev/null
		. "$run/env"
	fi
	shift
done
"${@:2}"
