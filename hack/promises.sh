#!/usr/bin/env bash
# hack/promises.sh INSTANCE tests the promises and the limits on a running VM instance,
# with the simulated internet inside the VM. Meanwhile the instance resolves names
# there and trusts that world's CA, and afterwards it has neither a resolver nor
# extra CAs of its own, so it must be a spare one.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

die() { printf 'promises: error: %s\n' "$*" >&2 && exit 1; }

[[ -n ${1:-} ]] || die 'name a spare instance: bin/cage -I trial up && make test-promises INSTANCE=trial'
cage=(bin/cage -I "$1")
kubeconfig=$("${cage[@]}" status --kubeconfig)
ssh_config=${kubeconfig%/*}/node/ssh_config
[[ -f $ssh_config ]] || die "instance $1 is not a VM that has booted"
sandboxes=$("${cage[@]}" list --json)
credentials=$("${cage[@]}" auth list --json)
[[ $sandboxes == '[]' && $credentials == '[]' ]] || die "instance $1 has sandboxes or credentials, and the tests need a spare one"

world=$(mktemp -d /tmp/cage-world.XXXXXX) # Short, since it holds a socket.
finish() {
	"${cage[@]}" up --dns '' --extra-ca '' || true
	hack/vm-world.sh down "$ssh_config" "$world" || true
	rm -rf "$world"
}
trap finish EXIT
hack/vm-world.sh up "$ssh_config" "$world"
"${cage[@]}" up --dns 203.0.113.53 --extra-ca "$world/ca.pem"
(cd e2e && ../bin/e2e.test -test.v -test.parallel 1 -test.timeout 90m -test.run '^Test(Promise|Limit)' -instance "$1" -world "$world")
