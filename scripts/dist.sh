#!/usr/bin/env bash
# Packs an installation into dist/spladecar-VERSION-linux-ARCH.tar.gz, with its checksum. Run by make dist.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$ROOT"
name=spladecar-$(git describe --tags --always --dirty 2>/dev/null || echo source)-linux-$(go env GOARCH)
rm -rf "dist/$name"
scripts/install.sh "dist/$name"
cd dist
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --remove-files --file "$name.tar.gz" "$name"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "dist/$name.tar.gz"
