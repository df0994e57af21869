#!/usr/bin/env bash
# Installs the outside tools that cage needs, and links them into bin/tools.
# Prints nothing when nothing is missing.
#
#   hack/setup.sh GROUP...
#
#   build    Go, unless this machine has one that can build cage
#   images   what assembling the images needs
#   local    that, and what the local driver needs
#   unit     what `make test-unit` needs
#   cluster  local and unit
#   bench    the proxies and scanners that `make bench` compares cage with, and source to scan
#   podman   what it compares the container engine with
#   race     a C compiler, for the race detector
#   lint     golangci-lint, ShellCheck and actionlint
#   browser  Chromium, for the test of "cage report"
#   vagrant  Vagrant and its libvirt plugin, for `vagrant validate`
#   vm       that, and what `make test-vm` needs
#
# It is also shipped beside cage as cage-setup, and then fills tools/ there.
set -euo pipefail

say() { printf 'setup: %s\n' "$*" >&2; }
die() { say "error: $*" && exit 1; }

[[ $(uname -s) == Linux ]] || die 'the local driver, the demo and the tests need Linux; on a Mac, run "make install" and "cage up"'

# No program of this machine's stands in for these, so every distribution runs the same.
# From conda-forge: groups, package, version, programs, and the build and SHA-256 for amd64.
readonly conda_packages='
go          go-nocgo          1.26.3  go,gofmt       h8787d45_0 8af4794f821100ca88f14465f2fa99801cc6a7aecfbe471e340da6e58e11be39
images,unit gh                2.102.0 gh             hfc2019e_0 7c7d9b68063b4a3588190fd82efba2c81a13d361250f4e09e57888ae2ea2cb6f
images,unit tea               0.12.0  tea            hfc2019e_0 024cd89545b1f8fe0248926b25c7ccabdb7803eb05f30fc25d38e8e86ca9e55f
unit        gitea             1.25.5  gitea          h6950dcc_0 cc3c56f4561c7ca362adb860708c3b686ff3ecaa31d70242cd59a77dd6c820ec
images,unit nodejs            24.16.0 node,npm       h3d65ac4_0 a29ceb68173908a975fe5661b187b916be549bf89aa1b503d833333201a73b7e
local,unit  kubernetes-client 1.34.3  kubectl        h6950dcc_0 1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e
local,unit  kubernetes-server 1.34.3  kube-apiserver,kube-controller-manager,kube-scheduler h6950dcc_0 631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907
local       kubernetes-node   1.34.3  kubelet        h6950dcc_0 d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16
local       runc              1.4.1   runc           hc050d84_0 6966bf948a415cb97c4858720245dfe7083d9ecbd3a5260671bb65f92c891250
lint        golangci-lint     2.12.2  golangci-lint  hfc2019e_0 7947f722958f24886f976d5dd82e2d2699c9a8f560f6427573a6545db051792b
lint        shellcheck        0.11.0  shellcheck     ha770c72_1 09335c4ce927c3c47ffbe4f13c18b21cc0bf7b661dba8f7caba699f9e9f26bf3
lint        actionlint        1.7.12  actionlint     h8bc977c_0 1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209'
# From Debian, and unpacked: installed, they would run as services and displace Docker's. They need glibc 2.34.
# Groups, file in the pool, paths to keep, and the SHA-256 for amd64 and for arm64.
# etcd 3.5 opens the data of 3.4 too. Ubuntu's copy of Debian's keys is older than Debian 13.
readonly debian_packages='
images,unit d/debian-archive-keyring/debian-archive-keyring_2025.1_all.deb usr/share/keyrings/debian-archive-keyring.gpg
	9ea7778e443144ca490668737a8ab22dd3e748bb99e805e22ec055abeb3c7fac 9ea7778e443144ca490668737a8ab22dd3e748bb99e805e22ec055abeb3c7fac
local,unit e/etcd/etcd-server_3.5.16-4_ARCH.deb usr/bin/etcd
	0875921bb0d023f2af9b8e15cdfbe417a03e65731345fb832c40f9c2dd72967b 5e21469a4f59f1cb2ed7af9c6eb9dda7d9734809c011cfa8a39b34f82a161a32
local g/golang-github-containernetworking-plugins/containernetworking-plugins_1.1.1+ds1-3+b17_ARCH.deb usr/lib/cni
	296dd0e2b087a135bedb07599061d27b20f4c38fc8a9b4662e2866c2eb829123 b8600dbeac613b9cacd2bfffb5590f2a4ba427765c6b7cae86d7535db2c3d3a9
local c/containerd/containerd_2.1.9+ds1-5_ARCH.deb usr/bin/containerd,usr/bin/containerd-shim-runc-v2,usr/bin/ctr
	2dda86ce7033fd612fc50e136679d8174ccad680eb29cd4611e0d2a1b84cf591 43426c2af51f051e86374143d34031830ee5d0ff16bc23f35c6f498f27f8389d'

# Mirrors drop a file once there is a newer one. Debian's snapshots keep it.
readonly snapshot_url=${CAGE_SNAPSHOT_URL:-https://snapshot.debian.org/archive/debian/20261030T120000Z}
readonly micromamba_url=${CAGE_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0}
# From npm, what the simulated GitHub is held to: the link, the package of @octokit, its version, the path to keep, and the SHA-512.
readonly github_packages='
github-schema.graphql graphql-schema 16.0.0 schema.graphql
	3c1972366e675e8cfaf57301ca08daa2d0ed5108aff9e90b7c30788b1ae973ef0a677ccbca2f2b9539a4c7411086c4f260965528c040bb8fb0c4fb2c9ef4511d
github-openapi.json openapi 24.0.0 generated/api.github.com.json
	288a44226ea8343d6dc934f79bfc72259549b9dba27ecf4128b7af6888e6f8c0617a0e28b2c4f32ebc7695e3602685dc728231e528c6187fc4b2eff279c8e2ae
github-recordings fixtures 23.1.2 scenarios/api.github.com
	9e21be4957df67fc73a234f7084e8cec396a5fb1fd690ef903a5f18ede0de3b0a4aacb0a5e94b2da4ebe4e3e67b5c239b965b60fd3ceccac702439817d1fac27'
case $(uname -m) in
x86_64) arch=amd64 platform=linux-64 micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3 ;;
aarch64) arch=arm64 platform=linux-aarch64 micromamba_sha256=9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7 ;;
*) die "there are no tools for $(uname -m)" ;;
esac

home=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/cage/tools")
if [[ ${BASH_SOURCE[0]} == *.sh ]]; then
	links=${home%/*}/bin/tools
elif [[ -w $home ]]; then
	links=$home/tools
else
	links=$cache/bin # cage looks there too.
fi
set_name=$(sha256sum <<<"$conda_packages $debian_packages")
set_name=set-${set_name:0:12}
pinned=$cache/$set_name

# quietly shows a command's output only if it fails.
quietly() {
	"$@" >"$scratch/output" 2>&1 </dev/null || {
		tail -n 20 "$scratch/output" >&2
		return 1
	}
}

# A person's PATH often lacks the sbin folders.
have() { PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin type -P "$1" >/dev/null; }

# wants passes if one of the groups, which commas part, was asked for.
wants() { [[ $groups =~ \ (${1//,/|})\  ]]; }

# link NAME TARGET swaps the link in one step, because tests may be using it.
link() {
	[[ $(readlink "$links/$1") != "$2" ]] || return 0
	ln -sfn "$2" "$links/.$1.new"
	mv -T "$links/.$1.new" "$links/$1"
}

# linked NAME passes for a link into this set, in whoever's cache: root need not fetch what the user has.
linked() { [[ -e $links/$1 && $(readlink "$links/$1") == */$set_name/* ]]; }

# This machine's packages

apt_as_root() {
	local command=(env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -o DPkg::Lock::Timeout=300 "$@")
	if ((EUID != 0)); then
		have sudo || die "installing packages needs root, and there is no sudo"
		command=(sudo '--preserve-env=http_proxy,https_proxy,no_proxy' "${command[@]}")
	fi
	quietly "${command[@]}"
}

# apt waits for no lock in an update. One broken source fails it too, yet the others may have all that is needed.
apt_update() {
	local try
	for ((try = 0; try < 60; try++)); do
		if apt_as_root update || ! grep -q 'Could not get lock' "$scratch/output"; then return 0; fi
		sleep 5
	done
}

apt_install() {
	have apt-get || die "install these, then run this again: $*"
	say "installing packages: $*"
	apt_update
	apt_as_root install --yes --no-install-recommends --no-remove "$@" || die "cannot install $*"
}

# lacking PROGRAM[:PACKAGE]... prints the package of each program that is missing.
lacking() { for program; do have "${program%:*}" || echo "${program#*:}"; done; }

missing_packages() {
	if wants go,images,unit,lint; then
		have micromamba || lacking curl
		[[ -e /etc/ssl/certs/ca-certificates.crt ]] || echo ca-certificates
	fi
	if wants images,unit; then lacking mmdebstrap; fi
	if wants unit; then
		lacking git git-lfs curl openssl tmux ssh-agent:openssh-client ps:procps
		python3 -c 'import pip' 2>/dev/null || echo python3-pip
	fi
	if wants images && ((EUID != 0)); then lacking newuidmap:uidmap; fi
	if wants local; then lacking mount mkfs.ext4:e2fsprogs slirp4netns ip:iproute2; fi
	if wants browser; then lacking chromium; fi
	if wants vagrant; then
		lacking vagrant
		compgen -G '/usr/share/rubygems-integration/all/gems/vagrant-libvirt-*' >/dev/null || echo vagrant-libvirt
	fi
	if wants vm; then
		# Not libvirt-daemon-system, which would start a service.
		lacking libvirtd:libvirt-daemon virsh:libvirt-clients qemu-system-x86_64:qemu-system-x86 qemu-img:qemu-utils dnsmasq:dnsmasq-base \
			iptables ip:iproute2 ssh:openssh-client syslinux mcopy:mtools mkfs.vfat:dosfstools mke2fs:e2fsprogs sfdisk:fdisk
		[[ -f /usr/lib/syslinux/mbr/mbr.bin ]] || echo syslinux-common
	fi
	if wants race; then
		lacking gcc
		[[ -e /usr/include/stdlib.h ]] || echo libc6-dev
	fi
	if wants bench; then [[ -x /usr/bin/python3 ]] || echo python3; fi
	if wants podman; then lacking podman crun newuidmap:uidmap; fi
}

# conda-forge's packages

# find_mamba sets program to this machine's micromamba, or else to a release of it. Either obeys ~/.condarc.
find_mamba() {
	local got
	program=$(type -P micromamba) || program=$cache/micromamba-${micromamba_sha256:0:12}
	if ! have "$program"; then
		say "downloading micromamba"
		quietly curl --fail --silent --show-error --location --retry 2 --connect-timeout 20 --output "$scratch/micromamba" "$micromamba_url/micromamba-$platform" ||
			die "cannot download micromamba from $micromamba_url; install it by other means, or name a mirror in CAGE_MICROMAMBA_URL"
		got=$(sha256sum <"$scratch/micromamba")
		[[ ${got%% *} == "$micromamba_sha256" ]] || die "micromamba does not match its pinned checksum"
		install -m 755 "$scratch/micromamba" "$program.new"
		mv -T "$program.new" "$program"
	fi
}

mamba() {
	local program
	find_mamba
	quietly "$program" "$@" --yes --quiet --root-prefix "$cache/mamba" --prefix "$pinned/conda" --override-channels --channel conda-forge
}

conda_tools() {
	local wanted package version programs build sum program rows='' names='' specs=()
	while read -r wanted package version programs build sum; do
		if [[ -z $package ]] || ! wants "$wanted" || linked "${programs##*,}"; then continue; fi
		rows+="$package $programs $sum"$'\n'
		[[ $platform == linux-64 ]] || build='*'
		if ! compgen -G "$pinned/conda/conda-meta/$package-$version-*.json" >/dev/null; then
			specs+=("$package==$version=$build") names+=", $package $version"
		fi
	done <<<"$conda_packages"
	if ((${#specs[@]} > 0)); then
		say "installing from conda-forge: ${names#, }"
		mkdir -p "$pinned/conda/conda-meta"
		touch "$pinned/conda/conda-meta/history"
		mamba install "${specs[@]}" || die "cannot install from conda-forge; behind a proxy, set https_proxy"
	fi
	while read -r package programs sum; do
		[[ -n $package ]] || continue
		# micromamba has checked the download against this record.
		[[ $platform != linux-64 ]] || grep -qs "\"$sum\"" "$pinned/conda/conda-meta/$package"-[0-9]*.json ||
			die "$package does not match its pinned checksum; delete $pinned, and run this again"
		for program in ${programs//,/ }; do link "$program" "$pinned/conda/bin/$program"; done
	done <<<"$rows"
}

# Debian's packages

# unpack FILE SHA256 extracts a package into $scratch/root. apt's helper obeys apt's proxy and logins.
unpack() {
	local mirror
	say "unpacking Debian's ${1##*/}"
	have apt-get || die "cage's tools are for Debian and Ubuntu, and there is no apt-get"
	rm -rf "$scratch/root" "$scratch/package.deb"
	# shellcheck disable=SC2016 # apt expands it.
	for mirror in $(apt-get indextargets --format '$(REPO_URI)' 'Created-By: Packages' 'Label: Debian' | sed -n 1p) "$snapshot_url/"; do
		if /usr/lib/apt/apt-helper -o Acquire::Retries=3 download-file "${mirror}pool/main/$1" "$scratch/package.deb" "SHA256:$2" &>"$scratch/output"; then
			dpkg-deb --extract "$scratch/package.deb" "$scratch/root"
			return
		fi
	done
	grep '^E:' "$scratch/output" >&2
	die "cannot get ${1##*/} with its pinned checksum; behind a proxy, set https_proxy"
}

debian_tools() {
	local wanted file paths path
	local -A sum
	while read -r wanted file paths && read -r 'sum[amd64]' 'sum[arm64]'; do
		if ! wants "$wanted" || linked "${paths##*/}"; then continue; fi
		if [[ ! -e $pinned/${paths##*/} ]]; then
			unpack "${file/ARCH/$arch}" "${sum[$arch]}" </dev/null
			for path in ${paths//,/ }; do
				rm -rf "$pinned/new"
				cp -RL "$scratch/root/$path" "$pinned/new"
				mv -T "$pinned/new" "$pinned/${path##*/}"
			done
		fi
		for path in ${paths//,/ }; do link "${path##*/}" "$pinned/${path##*/}"; done
	done <<<"${debian_packages#?}"
}

github_files() {
	local name package version path sum cached archive got
	while read -r name package version path && read -r sum; do
		cached=$cache/$version-$name archive=$scratch/octokit-$package-$version.tgz
		if [[ ! -e $cached ]]; then
			say "downloading @octokit/$package"
			(cd "$scratch" && PATH=$links:$PATH NODE_EXTRA_CA_CERTS=${NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt} quietly npm pack --ignore-scripts "@octokit/$package@$version") ||
				die "cannot download @octokit/$package"
			got=$(sha512sum <"$archive")
			[[ ${got%% *} == "$sum" ]] || die "@octokit/$package does not match its pinned checksum"
			tar -xzf "$archive" -C "$scratch" "package/$path"
			rm -rf "$cached.new"
			cp -R "$scratch/package/$path" "$cached.new"
			mv -T "$cached.new" "$cached"
		fi
		link "$name" "$cached"
	done <<<"${github_packages#?}"
}

# peers unpacks squid and mitmproxy, and all that this system lacks for them,
# into one tree. Installed, squid would run as a service.
peers() {
	local cached=$cache/peers-debian verb package rest lacking=()
	if [[ ! -d $cached ]]; then
		have apt-get || die "the peers are Debian's packages, and there is no apt-get"
		apt_update
		quietly apt-get --simulate --no-install-recommends install squid-openssl mitmproxy || die "cannot find squid-openssl and mitmproxy"
		while read -r verb package rest; do
			if [[ $verb == Inst && $rest == '('* ]]; then lacking+=("$package"); fi # An upgrade starts with "[".
		done <"$scratch/output"
		say "unpacking the Debian packages squid-openssl and mitmproxy"
		mkdir "$scratch/debs"
		(cd "$scratch/debs" && quietly apt-get download squid-openssl squid-common squid-langpack mitmproxy "${lacking[@]}") ||
			die "cannot download the peers"
		for package in "$scratch"/debs/*.deb; do dpkg-deb --extract "$package" "$cached.new"; done
		mv -T "$cached.new" "$cached"
	fi
	link peers "$cached"
}

# sources unpacks ordinary source in six languages, for the count of false alarms.
sources() {
	local cached=$cache/sources-debian package
	if [[ ! -d $cached ]]; then
		say "unpacking source code from Debian"
		mkdir "$scratch/sources"
		(cd "$scratch/sources" && quietly apt-get download rust-src python3-django python3-sqlalchemy ruby-activerecord ruby-actionpack ruby-rubygems \
			php-twig php-symfony-http-kernel php-symfony-security-core php-guzzlehttp-guzzle libjs-jquery-ui libjs-bootstrap5 libjs-pdf node-lodash libcurl4-doc libssl-dev) ||
			die "cannot download the source code"
		for package in "$scratch"/sources/*.deb; do dpkg-deb --extract "$package" "$cached.new"; done
		rm -rf "$cached.new"/usr/src/rustc-*/{src,compiler,tests,vendor} # The libraries are enough.
		mv -T "$cached.new" "$cached"
	fi
	link sources "$cached"
}

# scanner NAME MODULE VERSION builds a peer from its makers' module, whose go.mod may replace others.
scanner() {
	local cached=$cache/$1-$3 source
	source=$(cd "$scratch" && go mod download -json "$2@$3" | sed -n 's/.*"Dir": "\(.*\)",/\1/p')
	[[ -d $source ]] || die "cannot download $1"
	if [[ ! -e $cached ]]; then
		say "building $1, which takes minutes"
		quietly go build -C "$source" -buildvcs=false -ldflags '-s -w' -o "$cached.new" . || die "cannot build $1"
		mv -T "$cached.new" "$cached"
	fi
	link "$1" "$cached"
	link "$1-source" "$source"
}

readonly known='build, images, local, unit, cluster, bench, podman, race, lint, browser, vagrant or vm'
groups=' '
(($# > 0)) || die "name at least one group: $known"
for group; do
	case $group in
	images | unit | bench | podman | race | lint | browser | vagrant) groups+="$group " ;;
	# From 1.21 on, Go fetches the version that go.mod asks for. An older one cannot read that file.
	build) (cd "$home" && PATH=$links:$PATH go list -m &>/dev/null) || groups+='go ' ;;
	local) groups+='images local ' ;;
	cluster) groups+='images local unit ' ;;
	vm) groups+='images local unit vagrant vm ' ;;
	*) die "unknown group $(printf %q "$group"): use $known" ;;
	esac
done
[[ $groups != ' ' ]] || exit 0

umask 022
mkdir -p "$pinned" "$links"
exec 9<"$cache"
flock 9
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mapfile -t packages < <(missing_packages | sort -u)
((${#packages[@]} == 0)) || apt_install "${packages[@]}"
conda_tools
debian_tools
if wants unit; then github_files; fi
if wants local && wants unit && [[ ! -e $links/micromamba ]]; then find_mamba && link micromamba "$(realpath "$program")"; fi # For e2e/toolchains.
if wants bench; then
	peers
	sources
	scanner gitleaks github.com/zricethezav/gitleaks/v8 v8.30.1
	scanner trufflehog github.com/trufflesecurity/trufflehog/v3 v3.97.0
fi
