"""Lays out installed packages as a registry serves them. pack.sh calls it."""
import base64, collections, hashlib, json, pathlib, re, sys, tarfile, zipfile

BORN = "2025-01-01T00:00:00Z"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def npm(cache, site, host):
    """Publishes every tarball in one of npm's caches."""
    packages = collections.defaultdict(dict)
    for file in (cache / "_cacache/content-v2").glob("*/*/*/*"):
        content = file.read_bytes()
        if not content.startswith(b"\x1f\x8b"):
            continue
        with tarfile.open(file) as archive:
            manifest = json.load(archive.extractfile(next(m for m in archive if re.fullmatch(r"[^/]+/package.json", m.name))))
        name, version = manifest["name"], manifest["version"]
        address = f"{host}/{name}/-/{name.split('/')[-1]}-{version}.tgz"
        put(site / address, content)
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
        manifest["dist"] = {"tarball": "https://" + address, "integrity": integrity, "shasum": hashlib.sha1(content).hexdigest()}
        packages[name][version] = manifest
        for other, wanted in manifest.get("optionalDependencies", {}).items():  # A lockfile names those of every platform.
            if re.fullmatch(r"[\d.]+", wanted):
                packages[other].setdefault(wanted, {"name": other, "version": wanted, "os": ["aix"], "dist": manifest["dist"]})
    for name, versions in packages.items():
        latest = max(versions, key=lambda version: [int(n) for n in re.findall(r"\d+", version)])
        index = {"name": name, "dist-tags": {"latest": latest}, "versions": versions, "time": dict.fromkeys(versions, BORN)}
        put(site / host / name / "index", json.dumps(index))


def pypi(env, site, host, files_host):
    """Publishes as a wheel each package of a conda environment, and its uv."""

    def wheel(name, version, files):
        name = re.sub(r"[-_.]+", "-", name).lower()
        info = next(path.split("/")[0] for path in files if path.endswith(".dist-info/METADATA") and path.count("/") == 1)
        files[info + "/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        files[info + "/RECORD"] = "".join(f"{path},,\n" for path in [*files, info + "/RECORD"]).encode()
        address = f"{files_host}/packages/{name.replace('-', '_')}-{version}-py3-none-any.whl"
        put(site / address, b"")
        with zipfile.ZipFile(site / address, "w") as archive:
            for path, content in files.items():
                entry = zipfile.ZipInfo(path)
                entry.external_attr = 0o100755 << 16
                archive.writestr(entry, content)
        link = f"https://{address}#sha256={hashlib.sha256((site / address).read_bytes()).hexdigest()}"
        put(site / host / "simple" / name / "index", f'<!DOCTYPE html><a href="{link}" data-upload-time="{BORN}">{address.split("/")[-1]}</a>')
        put(site / host / "pypi" / name / "json", json.dumps({"releases": {version: [{"upload_time_iso_8601": BORN}]}}))

    packages = "lib/python3.13/site-packages/"
    for record in env.glob("conda-meta/*.json"):
        own = [f for f in json.loads(record.read_text())["files"] if f.startswith(packages) and not re.search(r"\.pyc$|/(RECORD|direct_url.json|INSTALLER)$", f)]
        as_wheel = lambda f: re.sub(r"(-py3[.\d]*)?\.egg-info/", ".dist-info/", f.removeprefix(packages)).replace("-info/PKG-INFO", "-info/METADATA")
        files = {as_wheel(f): (env / f).read_bytes() for f in own}
        for info in [f for f in files if re.fullmatch(r"[^/]+\.dist-info/METADATA", f)][:1]:
            wheel(*info.removesuffix(".dist-info/METADATA").split("-"), files)
    version = next(env.glob("conda-meta/uv-[0-9]*")).name.split("-")[1]
    wheel("uv", version, {
        f"uv-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: uv\nVersion: {version}\n".encode(),
        f"uv-{version}.data/scripts/uv": (env / "bin/uv").read_bytes(),
    })


{"npm": npm, "pypi": pypi}[sys.argv[1]](*map(pathlib.Path, sys.argv[2:4]), *sys.argv[4:])
