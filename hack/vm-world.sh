#!/usr/bin/env bash
# hack/vm-world.sh up|down SSH_CONFIG DIR runs the simulated internet inside a VM,
# where pods can reach it, and makes DIR on this machine that world's folder.
set -euo pipefail
bin=$(dirname "${BASH_SOURCE[0]}")/../bin
(($# == 3)) || { echo "usage: hack/vm-world.sh up|down SSH_CONFIG DIR" >&2 && exit 2; }
ssh=(ssh -F "$2" -T)
dir=$3

"${ssh[@]}" -S "$dir/tunnel" -O exit default 2>/dev/null || true
"${ssh[@]}" default sudo bash -e <<'END'
ip link delete world0 2>/dev/null || true
[[ ! -x world/cage-world ]] || world/cage-world down --dir /run/cage-world
rm -rf world
END
[[ $1 == up ]] || exit 0

COPYFILE_DISABLE=1 tar -c -h -C "$bin" -f - cage-world tools/github-schema.graphql | "${ssh[@]}" default 'mkdir world && tar -x -C world'
"${ssh[@]}" default sudo bash -e <<'END'
type -P git >/dev/null || apt-get install --yes git
namespace=$(world/cage-world up --dir /run/cage-world --schema world/tools/github-schema.graphql)
ip link add world0 type veth peer name node0 netns "$(cut -d/ -f3 <<<"$namespace")"
ip address add 203.0.113.253/24 dev world0
ip link set world0 up
ip route add 192.168.113.10 dev world0
nsenter --net="$namespace" bash -ec 'ip address add 203.0.113.254/24 dev node0; ip link set node0 up; ip route add default via 203.0.113.253'
chown -R "$SUDO_USER" /run/cage-world/{control.sock,world.json,ca.pem}
END
"${ssh[@]}" default 'tar -c -C /run/cage-world world.json ca.pem' | tar -x -C "$dir" -f - world.json ca.pem
"${ssh[@]}" -M -S "$dir/tunnel" -f -N -o ExitOnForwardFailure=yes -o StreamLocalBindUnlink=yes \
	-L "$dir/control.sock:/run/cage-world/control.sock" default </dev/null &>"$dir/tunnel.log" || { cat "$dir/tunnel.log" >&2 && exit 1; }
