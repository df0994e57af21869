#!/usr/bin/env bash
# hack/debian-root.sh SUITE PACKAGES DIR makes a Debian root filesystem that has apt, from
# this machine's Debian mirror, or else mmdebstrap's own. It needs root. VARIANT=extract only unpacks the packages.
set -euo pipefail
keys=$(mktemp --suffix .gpg)
trap 'rm "$keys"' EXIT
install -m 644 "$(dirname "${BASH_SOURCE[0]}")/../bin/tools/debian-archive-keyring.gpg" "$keys" # For apt's own user.
eval "$(apt-config shell http_proxy Acquire::http::Proxy)"
# shellcheck disable=SC2016 # apt expands it.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Created-By: Packages' 'Label: Debian' | sed -n 1p)
http_proxy=${http_proxy:-} mmdebstrap --quiet --keyring="$keys" --variant="${VARIANT:-apt}" --include="$2" --dpkgopt=force-unsafe-io "$1" "$3" ${mirror:+"deb $mirror $1 main"}
