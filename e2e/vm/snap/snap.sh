#!/bin/bash
# Plays snap, for the one snap that cage installs.
set -euo pipefail

case $1 in
wait | watch) ;;
list | refresh) [[ -e /var/snap/microk8s/current/installed ]] ;;
restart) systemctl restart "snap.$2" ;;
install)
	# The daemon does the downloading, with its own environment.
	mapfile -d '' environment <"/proc/$(systemctl show --value -p MainPID snapd)/environ"
	env -i "${environment[@]}" curl -fsS http://snaps.invalid/microk8s.tar | tar -x -C /
	/snap/bin/microk8s install-hook
	;;
*) echo "unexpected call: snap $*" >&2 && exit 1 ;;
esac
