#!/usr/bin/env bash
# Indexes real text through the sidecar, finds a paragraph that keyword search misses, and cross-checks the scores.
# The engine is $SPLADECAR_URL if set, else one from docker-compose.yml, else OpenSearch from conda-forge.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

QUERY=tutor
CORPUS=data/xquad-en
FALLBACK_MODEL=distilbert/distilbert-base-uncased

cd "$ROOT"
need curl "Debian: apt-get install curl"
PATH=$ROOT/bin:$PATH
index=spladecar-demo-$$
compose=(docker compose --project-name "$index")
engine='' containers='' loaded=''

step() { printf '\n== %s\n' "$*"; }

show() {
	printf '$'
	printf ' %q' "$@"
	echo
	"$@"
}

clean_up() {
	[ -z "$loaded" ] || delete_index || say "Could not delete the index $index."
	[ -z "$containers" ] || "${compose[@]}" --profile dashboards down --volumes
	[ -z "$engine" ] || scripts/engine.sh stop "$engine"
}

# Secrets reach curl on its standard input, where other users cannot see them.
delete_index() {
	local options=(--fail --silent --show-error --output /dev/null --request DELETE) url=${SPLADECAR_URL%%,*}
	[ -z "${SPLADECAR_CA_CERT:-}" ] || options+=(--cacert "$SPLADECAR_CA_CERT")
	[ -z "${SPLADECAR_CLIENT_CERT:-}" ] || options+=(--cert "$SPLADECAR_CLIENT_CERT" --key "$SPLADECAR_CLIENT_KEY")
	authorization | curl "${options[@]}" --header @- "${url%/}/$index,$SPLADECAR_STATE_INDEX?ignore_unavailable=true"
}

authorization() {
	local key password
	key=${SPLADECAR_API_KEY:-$(cat "${SPLADECAR_API_KEY_FILE:-/dev/null}")}
	password=${SPLADECAR_PASSWORD:-$(cat "${SPLADECAR_PASSWORD_FILE:-/dev/null}")}
	[[ $key != *:* ]] || key=$(printf %s "$key" | base64 --wrap 0)
	if [ -n "$key" ]; then
		echo "Authorization: ApiKey $key"
	elif [ -n "${SPLADECAR_USERNAME:-}" ]; then
		echo "Authorization: Basic $(printf %s "$SPLADECAR_USERNAME:$password" | base64 --wrap 0)"
	fi
}

choose_model() {
	local output
	# Download progress is shown as it comes, and kept to tell a refusal from other errors.
	if { output=$(spladecar expand --query "$QUERY" 2>&1 >/dev/null | tee >(cat >&3)); } 3>&2; then
		echo "Using ${SPLADECAR_MODEL:-the default model}."
		return
	fi
	[[ -z ${SPLADECAR_MODEL:-} && $output =~ "the hub refused"|"the hub has no model" ]] || exit 2
	echo "The hub refused the default model, so this demo goes on with $FALLBACK_MODEL."
	echo "It was never trained for search: it adds related words, but ranks worse than a SPLADE model."
	export SPLADECAR_MODEL=$FALLBACK_MODEL
}

choose_engine() {
	if [ -n "${SPLADECAR_URL:-}" ]; then
		echo "Using the cluster in SPLADECAR_URL. The demo's index, $index, is deleted at the end."
	elif timeout 10 docker info >/dev/null 2>&1 && docker compose version >/dev/null 2>&1; then
		need_python
		containers=yes ENGINE_PORT=$(free_port)
		export ENGINE_PORT SPLADECAR_URL=http://127.0.0.1:$ENGINE_PORT
		"${compose[@]}" up --wait opensearch
	else
		engine=$(scripts/engine.sh start os2)
		# shellcheck source=/dev/null
		. "$engine/env"
		export SPLADECAR_URL=$SPLADECAR_TEST_OS2
	fi
}

trap clean_up EXIT
export SPLADECAR_STATE_INDEX=$index-state SPLADECAR_LOG_LEVEL=${SPLADECAR_LOG_LEVEL:-error}

step "The model"
choose_model
step "The engine"
choose_engine

step "Index 240 Wikipedia paragraphs from XQuAD (Artetxe, Ruder and Yogatama, 2019; CC BY-SA 4.0)"
show spladecar enable "$index" --from text
loaded=yes
show spladecar load "$index" "$CORPUS/corpus.jsonl.gz"

step "Keyword search needs the very word, and no paragraph has it"
show spladecar search "$index" "$QUERY" --mode keyword

step "SPLADE finds it by the terms that the model added"
show spladecar search "$index" "$QUERY" --mode sparse --size 2 --explain

step "The engine's scores against spladecar's own BM25, TF-IDF and dot product"
show spladecar parity --corpus "$CORPUS/corpus.jsonl.gz"
