#!/usr/bin/env bash
# Lays cage out so that it runs without its checkout.
#
#   hack/dist.sh archives VERSION PLATFORM...   OS/ARCH, or "source", into dist/; Linux gets a .deb too
#   hack/dist.sh install VERSION PREFIX         this machine's, into PREFIX/lib/cage
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export CGO_ENABLED=0

readonly linux_programs=(./egress/cmd/cage-egress ./controllers/cmd/cage-operator ./dispatcher/cmd/cage-dispatcher
	./dispatcher/cmd/cage-gate ./cli/cmd/cage-agent ./cli/cmd/cage-engine ./cli/cmd/cage-guest ./cli/cmd/cage-pause
	./internal/supervise/cage-keeper)

say() { printf 'dist: %s\n' "$*" >&2; }
die() { say "error: $*" && exit 1; }

# third_party OS ARCH prints the licence and notice files of every module that is linked in.
third_party() {
	local module dir file format='{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{or .Dir (print "vendor/" .Path)}}{{end}}{{end}}'
	{
		echo "Go $(go env GOROOT)"
		GOOS=linux GOARCH=$2 go list -deps -f "$format" "${linux_programs[@]}"
		GOOS=$1 GOARCH=$2 go list -deps -f "$format" ./cli/cmd/cage
	} | LC_ALL=C sort -u | while read -r module dir; do
		printf '\n======== %s\n\n' "$module"
		find -H "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'unlicense*' -o -iname 'copying*' -o -iname 'notice*' \) |
			LC_ALL=C sort | while read -r file; do cat "$file"; done
	done
}

notice() {
	cat <<-END
		cage $version is licensed under Apache-2.0 (LICENSE), except for cage-gate.

		cage-gate links TruffleHog, and is licensed under the GNU Affero General Public
		License, version 3 (LICENSE.cage-gate). It comes with no warranty. Its complete
		source, with every module that it links, is cage-$version-source.tar.gz, which
		"make dist" builds beside the other archives. Whoever passes cage-gate on, in
		an archive or in the sidecar image, must offer that source too.

		THIRD-PARTY holds the licences and notices of the modules in these programs.
	END
}

# build_linux ARCH. The egress comes first in the list.
build_linux() {
	local build=(env GOOS=linux "GOARCH=$1" go build -trimpath -buildvcs=false -ldflags '-s -w' -o "bin/dist/linux-$1/")
	hack/vectors.sh "${build[@]}" "${linux_programs[0]}"
	"${build[@]}" "${linux_programs[@]:1}"
}

# lay_out OS ARCH DIR. Programs are built in bin/, where go can tell that they are up to date.
lay_out() {
	local built=bin/dist program
	say "building for $1/$2"
	build_linux "$2"
	GOOS=$1 GOARCH=$2 go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$version" -o "$built/$1-$2/" ./cli/cmd/cage
	mkdir -p "$3"
	for program in "${linux_programs[@]}"; do cp "$built/linux-$2/${program##*/}" "$3/"; done
	cp -R "$built/$1-$2/cage" LICENSE README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md docs "$3/"
	cp hack/setup.sh "$3/cage-setup"
	cp dispatcher/cmd/cage-gate/LICENSE "$3/LICENSE.cage-gate"
	notice >"$3/NOTICE"
	third_party "$1" "$2" >"$3/THIRD-PARTY"
	chmod -R u+w,go-w,a+rX "$3"
}

# add_other_architecture ARCH DIR lets a Mac install on a cluster whose nodes are of the other kind.
add_other_architecture() {
	local other=amd64 program
	[[ $1 == arm64 ]] || other=arm64
	build_linux "$other"
	mkdir "$2/linux-$other"
	for program in "${linux_programs[@]}"; do cp "bin/dist/linux-$other/${program##*/}" "$2/linux-$other/"; done
	cp "$2/cage-setup" "$2/linux-$other/"
}

# package ARCH DIR moves what lay_out made into a Debian package.
package() {
	local root=$work/package number=${version#v}
	[[ $version =~ ^v[0-9] ]] || number=0~$version # Before every release.
	number=$(sed -E 's/^([0-9.]+)-(alpha|beta|rc)/\1~\2/; s/[-_]/+/g' <<<"$number")
	mkdir -p "$root"/{DEBIAN,usr/{bin,lib,share/doc/cage}}
	mv "$2" "$root/usr/lib/cage"
	ln -s ../lib/cage/cage "$root/usr/bin/cage"
	cp "$root/usr/lib/cage/NOTICE" "$root/usr/share/doc/cage/copyright"
	cat >"$root/DEBIAN/control" <<-END
		Package: cage
		Version: $number
		Architecture: $1
		Maintainer: The cage authors
		Section: devel
		Installed-Size: $(du -sk "$root/usr" | cut -f1)
		Depends: ca-certificates, git, openssh-client
		Description: sandboxes for coding agents, one for each branch
	END
	# shellcheck disable=SC2016 # dpkg gives the script its argument.
	printf '#!/bin/sh\n[ "$1" != remove ] || rm -rf /usr/lib/cage/tools\n' >"$root/DEBIAN/prerm" # What cage-setup linked.
	chmod -R go-w,a+rX "$root"
	chmod 755 "$root/DEBIAN/prerm"
	dpkg-deb -Zgzip --root-owner-group --build "$root" "$work/dist/cage_${number/\~/.}_$1.deb" >/dev/null
	rm -rf "$root"
}

lay_out_source() {
	local file
	say "gathering the source"
	mkdir "$1"
	git ls-files -z | while IFS= read -r -d '' file; do [[ ! -e $file ]] || printf '%s\0' "$file"; done |
		tar -c --null -T - -f - | tar -x -C "$1" -f -
	go mod vendor -o "$1/vendor"
}

archives() {
	local platform name owner=(--owner=0 --group=0)
	(($# > 0)) || die "name at least one platform"
	for platform; do
		[[ $platform =~ ^((linux|darwin)/(amd64|arm64)|source)$ ]] ||
			die "unknown platform $(printf %q "$platform"): use linux/ or darwin/ with amd64 or arm64, or source"
	done
	[[ $* != *linux/* ]] || type -P dpkg-deb >/dev/null || die "the packages for Linux need dpkg-deb"
	[[ $(tar --version) == *GNU* ]] || owner=(--uid 0 --gid 0 --no-xattrs)
	mkdir "$work/dist"
	for platform; do
		name=cage-$version-${platform/\//-}
		if [[ $platform == source ]]; then lay_out_source "$work/$name"; else lay_out "${platform%/*}" "${platform#*/}" "$work/$name"; fi
		[[ $platform != darwin/* ]] || add_other_architecture "${platform#*/}" "$work/$name"
		COPYFILE_DISABLE=1 tar -c -z "${owner[@]}" -C "$work" -f "$work/dist/$name.tar.gz" "$name"
		[[ $platform != linux/* ]] || package "${platform#*/}" "$work/$name"
		rm -rf "${work:?}/$name"
	done
	(cd "$work/dist" && if type -P sha256sum >/dev/null; then sha256sum -- cage*; else shasum -a 256 -- cage*; fi) >"$work/dist/SHA256SUMS"
	rm -rf dist
	mv "$work/dist" dist
	say "wrote the files in dist/"
}

install_in() {
	local home=$1/lib/cage
	[[ $1 == /* ]] || die "PREFIX must be an absolute path"
	{ mkdir -p "$1/bin" "$1/lib" && [[ -w $1/bin && -w $1/lib ]]; } || die "cannot write to $1: choose another PREFIX"
	lay_out "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$work/cage"
	rm -rf "$home.new"
	mv "$work/cage" "$home.new"
	[[ ! -d $home/tools ]] || mv "$home/tools" "$home.new/" # What cage-setup linked.
	rm -rf "$home"
	mv "$home.new" "$home"
	ln -sf ../lib/cage/cage "$1/bin/cage"
	say "installed $1/bin/cage"
	[[ :$PATH: == *":$1/bin:"* ]] || say "add $1/bin to your PATH"
}

(($# >= 2)) || die "usage: hack/dist.sh archives VERSION PLATFORM... | install VERSION PREFIX"
version=${2//[^A-Za-z0-9._+-]/-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
case $1 in
archives) archives "${@:3}" ;;
install) install_in "${3:-}" ;;
*) die "unknown command $(printf %q "$1")" ;;
esac
