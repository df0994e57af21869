#!/usr/bin/env bash
# hack/fuzz.sh SECONDS shares that time among all the fuzz targets, and fails if one finds a fault.
# Go keeps a failing input under the package's testdata/fuzz, where "go test" replays it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

mapfile -t targets < <(git grep -Eo '^func Fuzz\w+' -- '*_test.go')
each=$(($1 / ${#targets[@]}))
failed=()
for target in "${targets[@]}"; do
	package=./$(dirname "${target%%:*}") name=${target##* }
	echo "== $package $name"
	go test "$package" -run '^$' -fuzz "^$name\$" -fuzztime "$((each > 0 ? each : 1))s" -fuzzminimizetime 2s || failed+=("$package $name")
done
((${#failed[@]} == 0)) || { printf 'fuzz: failed: %s\n' "${failed[@]}" >&2 && exit 1; }
