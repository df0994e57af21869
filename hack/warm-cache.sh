#!/usr/bin/env bash
# hack/warm-cache.sh ROOT [small] gives root's cache under ROOT all that assembling
# the images would download, for a test host with no network. It leaves out the coding
# agents. With "small", the agent's image gets the sidecars' Debian layer too.
set -euo pipefail
tools=$(dirname "$(realpath "$(dirname "${BASH_SOURCE[0]}")/../bin/tools/debian-archive-keyring.gpg")")
layers=${XDG_CACHE_HOME:-$HOME/.cache}/cage/layers
cache=$(realpath -m "$1")/root/.cache/cage
mkdir -p "$cache/layers" "$cache/tools/${tools##*/}"

(cd "$tools" && cp --parents debian-archive-keyring.gpg conda/bin/{gh,tea} conda/conda-meta/{gh,tea,nodejs}-*.json "$cache/tools/${tools##*/}")
touch "$cache/tools/${tools##*/}"/conda/bin/{node,npm}

newest() { find "$layers" -name "$1-*.tar" -printf '%T@ %f\n' | sort -n | sed -n '$s/.* //p'; }
sidecar=$(newest sidecar) agent=$(newest agent) npm=$(newest npm)
cp "$layers/$sidecar" "$cache/layers/"
if [[ ${2:-} == small ]]; then ln "$cache/layers/$sidecar" "$cache/layers/${agent%-*}-${sidecar##*-}"; else cp "$layers/$agent" "$cache/layers/"; fi
touch -d tomorrow "$cache/layers/${sidecar%-*}.due" "$cache/layers/${agent%-*}.due"
empty=$(head -c 1024 /dev/zero | sha256sum)
head -c 1024 /dev/zero >"$cache/layers/${npm%-*}-${empty%% *}.tar"
