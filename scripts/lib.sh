# shellcheck shell=bash
# What the set-up scripts share: the cache folder, prerequisites and messages.
set -euo pipefail
shopt -s inherit_errexit
umask 022 # An engine started by root runs as another user, who must read these files.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=$(realpath -m "${SPLADECAR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/spladecar}")
export ROOT CACHE

say() { printf '%s\n' "$*" >&2; }

die() {
	say "error: $*"
	exit 2
}

# need COMMAND HOW stops with HOW to install COMMAND when it is missing.
need() { command -v "$1" >/dev/null || die "$1 is not installed: $2"; }

need_python() {
	need python3 "install Python 3.11 or later (Debian: apt-get install python3 python3-pip python3-venv)"
	python3 -m pip --version >/dev/null 2>&1 || die "pip is not installed (Debian: apt-get install python3-pip)"
}

# cached NAME COMMAND... prints the cache's folder NAME, which "COMMAND... FOLDER" fills the first time,
# with $SCRATCH for its temporary files. It is filled in place: conda and Python environments cannot be moved.
cached() {
	local folder=$CACHE/$1
	local SCRATCH=$folder.scratch
	shift
	mkdir -p "$(dirname "$folder")"
	(
		flock 6
		if [ ! -e "$folder.done" ] || [ ! -d "$folder" ]; then
			say "Preparing $folder"
			rm -rf "$folder" "$folder.done" "$SCRATCH"
			mkdir "$SCRATCH"
			"$@" "$folder" >&2 6>&-
			rm -rf "$SCRATCH"
			touch "$folder.done"
		fi
	) 6>"$folder.lock"
	printf '%s\n' "$folder"
}

# conda_environment PACKAGE... FOLDER
conda_environment() {
	local conda
	conda=$(command -v micromamba mamba conda | head -n 1) || true
	[ -n "$conda" ] || die "micromamba or conda is needed to install $1: see https://mamba.readthedocs.io"
	"$conda" create --quiet --yes --prefix "${!#}" --override-channels --channel conda-forge "${@:1:$#-1}"
}

# clone FROM TO copies a folder, by hard links where the file system allows.
clone() {
	cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2" && cp -a "$1" "$2"; }
}

# copy_licences TO FOLDER... copies the licence files that stand at the top of each folder.
copy_licences() {
	local folder
	for folder in "${@:2}"; do
		[ ! -d "$folder" ] || find "$folder/" -maxdepth 1 -type f -iregex '.*/[^/]*\(licen[cs]e\|copying\|notice\)[^/]*' \
			-exec install -D -m 644 -t "$1" {} +
	done
}

free_port() {
	python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}
