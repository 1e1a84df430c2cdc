"""Makes the folder of a new extension."""

import json
import re
import shutil
from pathlib import Path

from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.config import toml_file
from stockade.config.paths import bundled
from stockade.packages.manifest import FILE_NAME, Manifest

# No SDK is published, so editors and tests use a copy. A snapshot leaves .cache out.
SDK_COPY = Path(".cache/stockade-sdk")
_TEMPLATES = Path(__file__).with_name("templates")


def create(name: str, language: str, parent: Path) -> Path:
    """Makes all of it or none, and only where nothing is."""
    named = {"name": name, "runtime": "exec", "command": [name]}
    toml_file.validate(named, Manifest, f"Cannot make {one_line(name)}")
    folder = parent / name
    try:
        folder.mkdir()
    except FileExistsError:
        raise UsageError(f"{folder} already exists, and was left as it is. Choose another name.") from None
    except OSError as error:
        raise UsageError(f"Cannot make {folder}: {error.strerror}. Run this in another folder.") from None
    try:
        _fill(folder, name, language)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError):
            raise UsageError(f"Cannot write {folder}: {error.strerror}.") from None
        raise
    return folder


def copy_sdk(folder: Path) -> Path:
    """Puts this version of the SDK in the extension's folder, in place of any other."""
    language = "go" if (folder / "go.mod").is_file() else "typescript"
    if not (folder / FILE_NAME).is_file() or not (language == "go" or (folder / "package.json").is_file()):
        raise UsageError(
            f"{folder} is not an extension with a package.json or a go.mod. Name the folder of one. "
            "Python needs no copy: its SDK is installed with stockade."
        )
    sdk, target = bundled("sdk") / language, folder / SDK_COPY
    if target.parent.is_symlink() or target.is_symlink():
        raise UsageError(f"{target} is reached by a link, so it was left as it is. Remove the link.")
    try:
        if target.exists():
            shutil.rmtree(target)
        for file in sdk.rglob("*") if language == "go" else sdk.glob("src/**/*.ts"):
            if file.is_file():
                _write(target / file.relative_to(sdk), file.read_bytes())
        if language == "typescript":
            package = json.loads((sdk / "package.json").read_bytes())
            del package["devDependencies"]  # npm would install those of a linked folder
            _write(target / "package.json", json.dumps(package, indent=2).encode())
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}.") from None
    return target


def _fill(folder: Path, name: str, language: str) -> None:
    values = {"name": name, **(_go_values() if language == "go" else {})}
    templates = _TEMPLATES / language
    for template in templates.rglob("*.template"):
        text = re.sub(r"\{\{(\w+)\}\}", lambda found: values[found[1]], template.read_text("utf-8"))
        path = template.relative_to(templates).with_suffix("").as_posix()
        _write(folder / path.replace("gitignore", ".gitignore"), text.encode())
    if language != "python":
        copy_sdk(folder)


def _go_values() -> dict[str, str]:
    """A module must list all that the SDK needs, with its hashes."""
    module, sums = ((bundled("sdk") / "go" / name).read_text("utf-8") for name in ("go.mod", "go.sum"))
    needs = sorted(re.findall(r"^\t(\S+ v\S+)", module, re.MULTILINE))
    return {
        "go": re.findall(r"^go (\S+)", module, re.MULTILINE)[0],
        "requirements": "\n".join(f"\t{need} // indirect" for need in needs),
        "sums": sums.rstrip(),
    }


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
