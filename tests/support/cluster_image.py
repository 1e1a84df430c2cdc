"""Images for the test cluster, made from this machine's own files, since no registry can be reached."""

import ctypes.util
import hashlib
import json
import os
import shutil
import sys
import sysconfig
import tarfile
from importlib import metadata
from io import BytesIO
from pathlib import Path

from stockade.frontends.sbom import python_packages
from support import docker
from support.cluster_node import PAUSE

IMAGE = "stockade.test/stockade:1"
ROOT = Path(__file__).parents[2]
# These are large, and no test loads them in a pod.
_LEFT_OUT = {"litellm", "uv", "openai", "botocore", "tokenizers", "hf-xet", "textual", "huggingface-hub"}
_UNUSED = ("kubernetes/aio/", "kubernetes/client/api/", "kubernetes/client/models/")


def write(path):
    """Writes both images as `docker save` would. IMAGE holds what deploy/Dockerfile installs."""
    base, product = docker.root_filesystem(), _product()
    environment = ["PATH=/usr/local/bin:/usr/bin:/bin"]
    images = {PAUSE: ([base], ["sleep", "infinity"]), IMAGE: ([base, product], ["stockade"])}
    with tarfile.open(path, "w") as archive:
        names = {id(layer): _add_blob(archive, layer) for layer in (base, product)}
        manifest = []
        for tag, (layers, command) in images.items():
            digests = [names[id(layer)] for layer in layers]
            config = {
                "os": "linux",
                "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
                "config": {"Env": environment, "Cmd": command},
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in digests]},
            }
            config = _add_blob(archive, json.dumps(config).encode())
            manifest.append({"Config": config, "RepoTags": [tag], "Layers": digests})
        _add(archive, "manifest.json", json.dumps(manifest).encode())


def _product():
    site = "usr/local/lib/python{}.{}/site-packages".format(*sys.version_info)
    files = {}
    for name in python_packages(["kubernetes"]).keys() - _LEFT_OUT - {"stockade"}:
        for file in metadata.files(name):
            unused = str(file).startswith(_UNUSED) and not file.name.startswith("__init__")
            if ".." not in file.parts and not unused and (path := Path(file.locate())).is_file():
                files[f"{site}/{file}"] = path
                cached = Path(f"__pycache__/{file.stem}.{sys.implementation.cache_tag}.pyc")
                if file.suffix == ".py" and (path.parent / cached).exists():
                    files[f"{site}/{file.parent / cached}"] = path.parent / cached
    own = metadata.distribution("stockade")
    files |= {f"{site}/{file}": file.locate() for file in own.files if file.parts[0].endswith(".dist-info")}
    sources = ("host", "runner", "sdk/python", "proto/python")
    files |= {f"opt/stockade/{folder}": ROOT / folder for folder in (*sources, "extensions")}
    library = ctypes.util.find_library("seccomp")
    files[f"usr/lib/{library}"] = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), library)
    files |= {f"sbin/{name}": shutil.which(name) for name in ("ldconfig",)}
    files["etc/ld.so.cache"] = "/etc/ld.so.cache"
    data = BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True, format=tarfile.GNU_FORMAT) as archive:
        for name, path in files.items():
            archive.add(path, name)
        _add(archive, f"{site}/stockade.pth", "".join(f"/opt/stockade/{each}\n" for each in sources).encode())
        # Debian's Python looks here, and not in site-packages.
        _add(
            archive,
            site.replace("site-", "dist-") + "/site.pth",
            f"import site; site.addsitedir('/{site}')\n".encode(),
        )
        script = b"#!/usr/local/bin/python3\nfrom stockade.frontends.cli import main\nmain()\n"
        _add(archive, "usr/local/bin/stockade", script)
    return data.getvalue()


def _add_blob(archive, data):
    _add(archive, name := hashlib.sha256(data).hexdigest(), data)
    return name


def _add(archive, name, data):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(data), 0o755
    archive.addfile(entry, BytesIO(data))
