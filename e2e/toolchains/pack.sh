#!/usr/bin/env bash
# pack.sh NAME DIR fills DIR with HOST/PATH: real programs from conda-forge, npm and Debian, packed and
# named as their makers' hosts have them. Each registry's host comes in a variable.
set -euo pipefail
top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
site=$2 work=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PATH=$top/bin/tools:$PATH
readonly installs=/home/agent/.local/share/mise/installs born=2025-01-01T00:00:00Z

# conda DIR ARGUMENT... installs packages into DIR.
conda() { micromamba create --yes --quiet --override-channels --channel conda-forge --root-prefix "$MAMBA_ROOT" --prefix "$work/$1" "${@:2}" >&2; }

# put ADDRESS stores stdin.
put() { install -D -m 644 /dev/stdin "$site/$1"; }
sum() { "${2:-sha256}sum" <"$site/$1" | cut -d' ' -f1; }
tgz() { tar -c --exclude conda-meta "$@" | gzip -1; }
zipped() { python3 -m zipfile -c "$work/new.zip" "$1" && cat "$work/new.zip"; }

# versions TOOL VERSION... is mise's own list.
versions() {
	{
		echo '[versions]'
		printf "\"%s\" = { created_at = $born }\n" "${@:2}"
	} | put "mise-versions.jdx.dev/data/$1.toml"
}

# release REPOSITORY TAG FILE stores stdin as a file of a GitHub release, and says so where mise asks.
release() {
	local address=github.com/$1/releases/download/$2/$3 json
	put "$address"
	json=$(printf '{"tag_name": "%s", "draft": false, "prerelease": false, "created_at": "%s", "assets": [
		{"name": "%s", "url": "https://api.github.com/repos/%s/releases/assets/1", "browser_download_url": "https://%s", "digest": "sha256:%s"}]}' \
		"$2" $born "$3" "$1" "$address" "$(sum "$address")")
	put "mise-versions.jdx.dev/api/github/repos/$1/releases/$2" <<<"$json"
	put "api.github.com/repos/$1/releases/index" <<<"[$json]"
}

# npm_packages SPEC... publishes each, with all that it needs.
npm_packages() {
	for spec; do
		npm install --prefix "$work/npm" --cache "$work/npm-cache" --ignore-scripts --no-audit --no-fund --loglevel=error "$spec" >&2
	done
	python3 "$top/e2e/toolchains/publish.py" npm "$work/npm-cache" "$site" "$NPM_HOST"
}

# debian PACKAGES unpacks Debian 13's, with all that they need.
debian() { VARIANT=extract "$top/hack/debian-root.sh" trixie "$1" "$work/debian"; }

case $1 in
node)
	name=node-v22.19.0-linux-x64 dist=nodejs.org/dist/v22.19.0
	conda $name nodejs=22.19.0
	tgz $name | put $dist/$name.tar.gz
	echo "$(sum $dist/$name.tar.gz)  $name.tar.gz" | put $dist/SHASUMS256.txt
	versions node 22.19.0
	;;
node-managers)
	npm_packages pnpm@10.34.10 pnpm@11.29.1 pnpm@12.31.0 yarn@1.22.22 @yarnpkg/cli-dist@4.19.0 corepack@0.34.0 @oven/bun-linux-x64-baseline@1.3.11
	for name in bun-linux-x64 bun-linux-x64-baseline; do
		install -D npm/node_modules/@oven/bun-linux-x64-baseline/bin/bun $name/bun
		zipped $name | release oven-sh/bun bun-v1.3.11 $name.zip
	done
	versions bun 1.3.11
	;;
agents) # Those that the image lacks, and another version of one that it has.
	mapfile -t packages < <(sed -n 's/^package: //p' "$top"/api/profile/builtin/{opencode,pi,copilot}.yaml | tr -d '"')
	npm_packages "${packages[@]}" @anthropic-ai/claude-code@2.1.357
	;;
npm-500)
	npm_packages jest@29 eslint@8 webpack@5 express@4 typescript@5 mocha@10 nodemon@3 prettier@3 lodash@4 axios@1 yup@1 commander@12 pino@9
	grep -v '^ *"resolved": ' npm/package-lock.json | put package-lock.json # It names this machine's mirror.
	put package.json <npm/package.json
	;;
python)
	name=cpython-3.12.9+20250101-x86_64-unknown-linux-gnu-install_only_stripped.tar.gz
	conda python --relocate-prefix $installs/python/3.12.9 python=3.12.9 pip
	tgz python | release astral-sh/python-build-standalone 20250101 $name
	echo $name | gzip | put mise-versions.jdx.dev/tools/python-precompiled-x86_64-unknown-linux-gnu.gz
	echo '[]' | put downloads.python.org/pypy/versions.json
	conda wheels python=3.13 pip setuptools wheel pytest=8.4.2 poetry=2.5.1 pre-commit=4.5.1 uv=0.12.21
	python3 "$top/e2e/toolchains/publish.py" pypi wheels "$site" "$PYPI_HOST" "$PYPI_FILES_HOST"
	;;
go)
	address=dl.google.com/go/go1.25.8.linux-amd64.tar.gz
	conda env go-nocgo=1.25.8
	tgz --dereference -C env go | put $address
	printf %s "$(sum $address)" | put $address.sha256
	versions go 1.25.8
	mkdir -p "$site/$GO_HOST/github.com/google"
	cp -r "$(go env GOMODCACHE)/cache/download/github.com/google/go-cmp" "$site/$GO_HOST/github.com/google/"
	;;
rust)
	target=x86_64-unknown-linux-gnu dist=static.rust-lang.org/dist
	debian rustup
	put static.rust-lang.org/rustup/dist/$target/rustup-init <debian/usr/bin/rustup
	put sh.rustup.rs/index <<-END
		#!/bin/sh
		cd "\$(mktemp -d)" && curl -fsSO https://static.rust-lang.org/rustup/dist/$target/rustup-init && chmod +x rustup-init && ./rustup-init "\$@"
	END
	conda env --no-deps rust=1.90.0 rust-std-$target=1.90.0
	mkdir -p rustc/rustc/{bin,lib/rustlib} {cargo/cargo,clippy/clippy,rustfmt/rustfmt,rust-docs/rust-docs}/bin
	mv env/bin/*clippy* clippy/clippy/bin && mv env/bin/*fmt rustfmt/rustfmt/bin && mv env/bin/cargo cargo/cargo/bin && touch rust-docs/rust-docs/bin/none
	cp -rL env/bin rustc/rustc && cp -rL env/lib/*.so* rustc/rustc/lib && cp -rL env/lib/rustlib/$target rustc/rustc/lib/rustlib
	parts=(rustc cargo clippy rustfmt rust-docs) list=$(printf "'%s', " "${parts[@]}")
	printf '%s\n' "manifest-version = '2'" "date = '2025-01-01'" "profiles = { minimal = ['rustc', 'cargo'], default = [$list], complete = [$list] }" >channel
	for part in "${parts[@]}" rust; do
		if [[ $part != rust ]]; then
			files=$(find "$part/$part" -type f -printf 'file:%P\n')
			echo "$files" >"$part/$part/manifest.in" && echo "$part" >"$part/components" && echo 3 >"$part/rust-installer-version"
			tgz "$part" | put "$dist/$part.tar.gz" && hash=$(sum "$dist/$part.tar.gz")
		fi
		printf '%s\n' "[pkg.$part]" "version = '1.90.0'" "[pkg.$part.target.$target]" 'available = true' "url = 'https://$dist/$part.tar.gz'" "hash = '$hash'" >>channel
	done
	echo "components = [$(printf "{ pkg = '%s', target = '$target' }, " "${parts[@]}")]" | cat channel - | put $dist/channel-rust-1.90.0.toml
	echo "$(sum $dist/channel-rust-1.90.0.toml)  channel-rust-1.90.0.toml" | put $dist/channel-rust-1.90.0.toml.sha256
	versions rust 1.90.0
	mkdir -p greeting-1.0.0/src
	printf '[package]\nname = "greeting"\nversion = "1.0.0"\nedition = "2021"\n' >greeting-1.0.0/Cargo.toml
	echo 'pub const TEXT: &str = "hello";' >greeting-1.0.0/src/lib.rs
	tgz greeting-1.0.0 | put static.crates.io/crates/greeting/1.0.0/download
	echo '{"dl": "https://static.crates.io/crates", "api": "https://crates.io"}' | put index.crates.io/config.json
	printf '{"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "yanked": false, "cksum": "%s"}\n' \
		"$(sum static.crates.io/crates/greeting/1.0.0/download)" | put index.crates.io/gr/ee/greeting
	;;
ruby)
	conda ruby-3.4.4 --relocate-prefix $installs/ruby/3.4.4 ruby=3.4.4
	index=$'created_at: '$born$'\n---\n'
	for name in rake minitest; do # Ruby's own copies move to the registry.
		gem=$(find ruby-3.4.4 -name "$name-[0-9]*.gem" -print -quit) file=${gem##*/} version=${file#*-} version=${version%.gem}
		put "rubygems.org/gems/$file" <"$gem"
		printf -- '---\n%s |checksum:%s\n' "$version" "$(sum "rubygems.org/gems/$file")" | put rubygems.org/info/$name
		index+="$name $version $(sum rubygems.org/info/$name md5)"$'\n'
		find ruby-3.4.4 -name "$name-[0-9]*" -prune -exec rm -r {} +
	done
	printf %s "$index" | put rubygems.org/versions
	cp -r "$site/rubygems.org" "$site/index.rubygems.org"
	tgz ruby-3.4.4 | release jdx/ruby 3.4.4-1 ruby-3.4.4.x86_64_linux.tar.gz
	versions ruby 3.4.4
	;;
java)
	conda env --no-deps openjdk=17.0.18 maven=3.9.9 gradle=9.2.1
	address=github.com/adoptium/temurin17-binaries/releases/download/jdk-17.0.18/jdk.tar.gz
	tgz --dereference --ignore-failed-read -C env/lib jvm | put $address
	printf '[{"vendor": "temurin", "version": "17.0.18+8", "java_version": "17.0.18+8", "jvm_impl": "hotspot", "image_type": "jdk", "file_type": "tar.gz",
		"features": [], "url": "https://%s", "checksum": "sha256:%s"}]' $address "$(sum $address)" | put mise-java.jdx.dev/jvm/ga/linux/x86_64.json
	address=archive.apache.org/dist/maven/maven-3/3.9.9/binaries/apache-maven-3.9.9-bin.tar.gz
	cp -rL env/opt/maven apache-maven-3.9.9
	tgz apache-maven-3.9.9 | put $address
	sum $address sha512 | put $address.sha512
	versions maven 3.9.9
	echo | release apache/maven maven-3.9.9 notes
	cp -rL "$(dirname "$(find env -path '*/lib/gradle-launcher-*.jar' -print -quit)")/.." gradle-9.2.1
	zipped gradle-9.2.1 | release gradle/gradle-distributions v9.2.1 gradle-9.2.1-bin.zip
	versions gradle 9.2.1
	debian junit4,libmaven-compiler-plugin-java,libmaven-resources-plugin-java,libsurefire-java
	mkdir -p "$site/repo.maven.apache.org"
	cp -rL debian/usr/share/maven-repo "$site/repo.maven.apache.org/maven2"
	;;
*) echo "pack.sh: there is no toolchain $1" >&2 && exit 1 ;;
esac
