"""The git settings that a sandbox gets in place of the user's own, which may hold tokens and programs."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from stockade.boundary.files import gitconfig
from stockade.boundary.files.descriptors import peek
from stockade.boundary.files.git import Repository, users_settings
from stockade.policy import git_config

# Git runs this for each secret file whose content it reads, and stops if it fails. Without it, git would
# commit or stash a stand-in as if it were the user's file. A writable file of the same name is another
# repository's, and no secret.
_REFUSE_TO_STORE = (
    """test -w %f || case " $(tr '\\0' ' ' </proc/$PPID/cmdline)" in """
    """*" add "*|*" commit "*|*" stash "*|*" update-index "*) """
    """echo %f holds secrets of the user, so git may not store it. >&2; exit 1;; esac; exec cat"""
)


def files_for_git(root: Path, secrets: Iterable[Path], folder: Path, *, refereed: bool) -> dict[str, str]:
    """The text of each file that belongs in `folder`, by name. Blocks.

    `refereed` says that the referee may write files for git, whose index then knows only their size and time.
    """
    entries, names = users_settings(root), list(_names_in_repository(secrets))

    def users_own(key: str, default: str) -> str:
        named = [value for name, value in entries if name == key and value]
        return (
            peek(gitconfig.locate(named[-1], Path.home()) if named else gitconfig.user_folder() / default)
            or ""
        )

    settings = [
        *git_config.harmless(entries),
        # In a sandbox the files may seem to belong to another user.
        ("safe.directory", "*"),
        ("core.excludesfile", str(folder / "ignore")),
        ("core.attributesfile", str(folder / "attributes")),
        ("filter.stockade-secret.clean", _REFUSE_TO_STORE),
        ("filter.stockade-secret.smudge", "cat"),
        ("filter.stockade-secret.required", "true"),
        *[("core.checkstat", "minimal")] * refereed,
    ]
    filtered = (f"{json.dumps(name, ensure_ascii=False)} filter=stockade-secret" for name in names)
    return {
        "config": "".join(_entry(key, value) for key, value in settings),
        # Ignoring the secrets keeps `git add -A` from failing on them.
        "ignore": "\n".join([users_own("core.excludesfile", "ignore"), *names]),
        "attributes": "\n".join([users_own("core.attributesfile", "attributes"), *filtered]),
    }


def variables_for_git(folder: Path) -> dict[str, str]:
    """As the system's config these settings are the weakest, so the repository's own still win."""
    return {"GIT_CONFIG_SYSTEM": str(folder / "config"), "GIT_CONFIG_NOSYSTEM": "0"}


def _names_in_repository(paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        for repository in Repository.around(path.parent)[:1]:
            assert repository.top
            name = os.path.relpath(path, repository.top)
            if not name.startswith(".git/") and "\n" not in name:
                yield "/" + re.sub(r"([][*?\\ ])", r"\\\1", name)


def _entry(key: str, value: str) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", text.partition("\0")[0]).replace("\n", "\\n") + '"'

    section, *middle, name = key.split(".")
    return f"[{section}{' ' + quoted('.'.join(middle)) if middle else ''}]\n\t{name} = {quoted(value)}\n"
