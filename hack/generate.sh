#!/usr/bin/env bash
# Regenerates the deep copies, the CRD, the operator's role, the JSON Schema and the reference pages.
# With --check it changes nothing, and fails if one of them is out of date.
set -euo pipefail
cd "$(dirname "$0")/.."

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

go tool controller-gen object crd rbac:roleName=cage-operator \
	paths=./api/v1alpha1 paths=./controllers/internal/reconciler paths=./controllers/internal/metrics \
	output:object:dir="$fresh/api/v1alpha1" \
	output:crd:dir="$fresh/config/crd" \
	output:rbac:dir="$fresh/config/rbac"
for package in api/approval api/profile api/spend; do go tool controller-gen object paths=./$package output:object:dir="$fresh/$package"; done

# Tests write the schema and the pages, since they can see each package's own tables.
pages=(go test ./cli/internal/project ./cli/internal/command ./egress/scan ./hack -count=1 -run '^TestGenerated')
if [ "${1:-}" != --check ]; then
	cp -R "$fresh"/* .
	exec "${pages[@]}" -update
fi

"${pages[@]}"
stale=0
while read -r file; do
	diff -u "$file" "$fresh/$file" || stale=1
done < <(cd "$fresh" && find . -type f)
if [ "$stale" = 1 ]; then
	echo 'generated files are out of date: run "make generate"' >&2
	exit 1
fi
