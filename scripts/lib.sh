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

# cached NAME COMMAND... prints the cache's folder NAME, which "COMMAND... FOLDER" fills the first time.
# The folder is filled in place, since conda and Python environments cannot be moved.
cached() {
	local folder=$CACHE/$1
	shift
	mkdir -p "$(dirname "$folder")"
	(
		flock 6
		if [ ! -e "$folder.done" ] || [ ! -d "$folder" ]; then
			say "Preparing $folder"
			rm -rf "$folder" "$folder.done"
			SCRATCH=$(mktemp -d "$CACHE/scratch.XXXXXX")
			trap 'chmod -R u+w "$SCRATCH"; rm -rf "$SCRATCH"' EXIT
			"$@" "$folder" >&2 6>&-
			touch "$folder.done"
		fi
	) 6>"$folder.lock"
	printf '%s\n' "$folder"
}

# clone FROM TO copies a folder, by hard links where the file system allows.
clone() {
	cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2" && cp -a "$1" "$2"; }
}

free_port() {
	python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}
