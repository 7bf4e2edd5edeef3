#!/usr/bin/env bash
# Prints the folder that holds a dependency, and fetches or builds it the first time.
# The cache is $SPLADECAR_CACHE, by default ~/.cache/spladecar.
#
# Usage: fetch.sh tokenizers | onnxruntime | model tiny|distil|trained | python NAME | node | linters
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

# wheel NAME unpacks the wheel pinned by hash in requirements/NAME.txt into $SCRATCH/wheel. It is never installed.
wheel() {
	need_python
	python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: --require-hashes \
		--requirement "$ROOT/scripts/requirements/$1.txt" --dest "$SCRATCH" "${@:2}"
	python3 -m zipfile --extract "$SCRATCH"/*.whl "$SCRATCH/wheel"
}

tokenizers() {
	local module=github.com/daulet/tokenizers
	need go "see https://go.dev/doc/install"
	need cargo "install Rust, see https://rustup.rs"
	need g++ "install a C++ compiler (Debian: apt-get install g++)"
	go -C "$ROOT" mod download "$module"
	cp -R --no-preserve=mode "$(go -C "$ROOT" list -m -f '{{.Dir}}' "$module")" "$SCRATCH/source"
	say "Building libtokenizers.a takes about two minutes."
	cargo build --quiet --release --locked --manifest-path "$SCRATCH/source/Cargo.toml" --target-dir "$SCRATCH/target"
	install -D -m 644 -t "$1" "$SCRATCH/target/release/libtokenizers.a"
	cargo tree --locked --manifest-path "$SCRATCH/source/Cargo.toml" --edges normal --prefix none | sort -u |
		while read -r crate version _; do
			copy_licences "$1/licenses/$crate" "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate-${version#v}"
		done
}

onnxruntime() {
	[ "$(uname -s)" = Linux ] || die "spladecar builds on Linux only: elsewhere use the Dockerfile"
	# The library is the same for every Python, so one wheel serves whichever is installed.
	wheel onnxruntime --python-version 3.12 --platform "manylinux_2_28_$(uname -m)"
	install -D "$SCRATCH"/wheel/onnxruntime/capi/libonnxruntime.so.* "$1/libonnxruntime.so"
	install -m 644 -t "$1" "$SCRATCH"/wheel/onnxruntime/{LICENSE,ThirdPartyNotices.txt}
}

# A trained two-layer SPLADE, for tests and benchmarks only.
model_tiny() {
	wheel tiny
	install -D -m 644 -t "$1" "$SCRATCH"/wheel/cognition/model/{config.json,model.safetensors,tokenizer.json,tokenizer_config.json}
}

# from_hub NAME FOLDER [FILE...] downloads a model's weights and tokenizer, and any further files.
from_hub() {
	need curl "Debian: apt-get install curl"
	local file
	for file in config.json model.safetensors tokenizer.json tokenizer_config.json "${@:3}"; do
		curl --fail --silent --show-error --location --retry 3 --create-dirs --output "$2/$file" \
			"${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$file"
	done
}

# The document side of the default model's predecessor, for timing.
model_trained() {
	from_hub opensearch-project/opensearch-neural-sparse-encoding-doc-v2-distill "$1"
}

# DistilBERT made as sparse as a SPLADE: the default model's size and activations, for timing.
model_distil() {
	need_python
	from_hub distilbert/distilbert-base-uncased "$1" vocab.txt
	python3 "$ROOT/scripts/lower_logits.py" "$1/model.safetensors" vocab_projector.bias 13
}

python_environment() {
	need_python
	python3 -m venv "$2" || die "Python's venv module is missing (Debian: apt-get install python3-venv)"
	"$2/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$1"
}

node_packages() {
	need npm "install Node.js 20 or later (Debian: apt-get install nodejs npm)"
	mkdir -p "$2"
	xargs npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$2" <"$1"
}

# pinned NAME prints NAME with a digest of its requirements, so that a change to them gets a new folder.
pinned() {
	local list=$ROOT/scripts/requirements/$1.txt
	[ -f "$list" ] || die "$list does not exist"
	printf '%s-%s' "$1" "$(sha256sum <"$list" | cut -c 1-8)"
}

case "$*" in
tokenizers) cached "tokenizers-$(grep -m 1 -oP 'daulet/tokenizers \K\S+' "$ROOT/go.mod")" tokenizers ;;
onnxruntime) cached "$(pinned onnxruntime)" onnxruntime ;;
"model tiny" | "model distil" | "model trained") cached "models/$2" "model_$2" ;;
"python "*)
	name=$(pinned "$2")
	cached "python/$name" python_environment "$ROOT/scripts/requirements/$2.txt"
	;;
node) cached "$(pinned node)" node_packages "$ROOT/scripts/requirements/node.txt" ;;
linters)
	mapfile -t packages <"$ROOT/scripts/requirements/linters.txt"
	cached "conda/$(pinned linters)" conda_environment "${packages[@]}"
	;;
*) die "usage: fetch.sh tokenizers | onnxruntime | model tiny|distil|trained | python NAME | node | linters" ;;
esac
