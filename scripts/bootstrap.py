"""Builds the development environment from the lock file, with nothing but Python."""

import os
import re
import subprocess
import sys
import tempfile
import venv
from importlib.util import find_spec
from pathlib import Path

LOCK = Path("requirements.lock")


def install_uv(python: Path) -> None:
    """pip fetches uv alone; uv then installs the rest many times faster."""
    if find_spec("ensurepip"):
        subprocess.run([python, "-m", "ensurepip"], check=True, stdout=subprocess.DEVNULL)
        pip = [str(python), "-m", "pip"]
    elif find_spec("pip"):
        pip = [sys.executable, "-m", "pip", "--python", str(python)]
    else:
        sys.exit("This Python was packaged without pip. Add it: sudo apt install python3-venv")
    pinned = re.findall(r"^uv==.*(?:\n +--hash.*)+", LOCK.read_text(), re.MULTILINE)[0]
    with tempfile.NamedTemporaryFile("w") as requirement:
        requirement.write(pinned)
        requirement.flush()
        subprocess.run([*pip, "install", "--quiet", "--require-hashes", "-r", requirement.name], check=True)


def main(folder: Path) -> None:
    if sys.hexversion < 0x030B0000:
        sys.exit("stockade needs Python 3.11 or later. Name one: make PYTHON=python3.12")
    python, uv = folder / "bin/python", folder / "bin/uv"
    if not uv.exists():
        venv.create(folder, symlinks=True)
        install_uv(python)
    env = dict(os.environ)
    if "PIP_INDEX_URL" in env:
        env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
    install = [str(uv), "pip", "install", "--quiet", "--python", str(python)]
    print(f"Installing locked dependencies into {folder} ...", file=sys.stderr)
    subprocess.run([*install, "--compile-bytecode", "--require-hashes", "-r", LOCK], check=True, env=env)
    subprocess.run([*install, "--no-deps", "--no-build-isolation", "-e", "."], check=True, env=env)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
