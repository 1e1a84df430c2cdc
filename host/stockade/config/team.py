"""Finds and reads the team's policy files."""

import os
from dataclasses import replace
from pathlib import Path

from stockade.base.errors import UsageError
from stockade.config import toml_file
from stockade.policy.ceiling import Ceiling
from stockade.policy.spec import Spec
from stockade.policy.team import (
    Layer,
    Policy,
)

# No variable moves this one.
MACHINE = Path("/etc/stockade/policy.toml")
VARIABLE = "STOCKADE_POLICY"


def layers() -> list[Layer]:
    """The machine's, then the variable's. Raises UsageError for one that cannot be understood in full."""
    found = [_read(MACHINE)] if _is_there(MACHINE) else []
    if named := os.environ.get(VARIABLE):
        path = Path(os.path.abspath(os.path.expanduser(named)))
        if not _is_there(path):
            raise UsageError(f"{VARIABLE} names {path}, which does not exist. Correct or unset it.")
        if not found or not (path.exists() and path.samefile(MACHINE)):
            found.append(replace(_read(path), may_grant=False))
    pins: dict[str, Spec] = {}
    for layer in found:
        for spec in (each.source for each in layer.policy.required):
            if pins.setdefault(spec.id, spec) != spec:
                raise UsageError(f"{layer.path}: required has {spec}, but {pins[spec.id]} is required too.")
    return found


def _is_there(path: Path) -> bool:
    """Only a file that is known to be absent is passed over."""
    try:
        path.lstat()
    except FileNotFoundError:
        return path.parent.is_symlink() and not path.parent.exists()
    except OSError:
        pass
    return True


def _read(path: Path) -> Layer:
    text = toml_file.read_text(path)
    if not path.is_file():
        raise UsageError(f"Cannot read the policy {path}. It must be a readable file.")
    return Layer(path, toml_file.validate(toml_file.parse(text, str(path)), Policy, str(path), path.parent))


def read_ceiling() -> Ceiling:
    """Raises UsageError if a policy file cannot be understood."""
    return Ceiling(layers())
