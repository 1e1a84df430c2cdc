"""Decides what a sandbox sees of git's configuration, and which of its changes need the user's word."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from urllib.parse import unquote

from stockade.policy.git_syntax import ConfigItem, edit, entry_text, header_text, is_well_formed, items, parse
from stockade.policy.secret_search import Evidence, find_secrets, holds_secret
from stockade.policy.secret_text import is_random, is_trivial, url_passwords

__all__ = ["Merge", "harmless", "local_path", "merge", "parse", "stand_in", "tokens"]

UNREADABLE = "(text that git cannot read)"

_SECRET_KEY = re.compile(
    r"credential\..*|http\.(.*\.)?(extraheader|cookiefile)|.*(token|secret|pass|password|apikey|api-key)",
    re.DOTALL,
)
# With one of these, git sends a credential to every remote, and so to a new one too.
_SENT_EVERYWHERE = re.compile(r"http\.(extraheader|cookiefile|sslcert)")
_URL_USER = re.compile(r"(?<=://)([^/\s]*)@")

# Settings that run nothing and name no file or address, whatever their value.
_PREFERENCE = re.compile(
    r"""(user|author|committer)\.(name|email) | user\.useconfigonly | init\.defaultbranch
    | core\.(autocrlf|eol|safecrlf|quotepath|whitespace|abbrev|commentchar|compression|longpaths)
    | pull\.(rebase|ff) | push\.(default|autosetupremote|followtags) | fetch\.(prune|prunetags|parallel)
    | merge\.(ff|conflictstyle|log|renames|renamelimit|autostash|stat) | rerere\.(enabled|autoupdate)
    | rebase\.(autostash|autosquash|updaterefs|stat|abbreviatecommands|missingcommitscheck|forkpoint)
    | diff\.(algorithm|renames|renamelimit|colormoved|mnemonicprefix|noprefix|context|submodule)
    | branch\.(autosetupmerge|autosetuprebase|sort) | tag\.sort | commit\.(verbose|cleanup)
    | status\.(short|branch|showuntrackedfiles|submodulesummary) | log\.(date|decorate|follow|abbrevcommit)
    | grep\.(linenumber|patterntype|extendedregexp) | stash\.(showpatch|showstat) | submodule\.recurse
    | apply\.whitespace | checkout\.defaultremote | gc\.(auto|autodetach) | maintenance\.auto
    | feature\.manyfiles | (advice|color|column|i18n)\.[\w.-]+""",
    re.VERBOSE,
)
# These may run a program, which is harmless in a sandbox but not in the user's own git.
_SANDBOX_ONLY = re.compile(
    r"alias\.[\w-]+|pretty\.[\w-]+|format\.pretty|filter\.lfs\.(clean|smudge|process|required)"
    r"|protocol\.file\.allow"
)
_NAME = r"[\w@+][\w./@+-]*"
# What init, clone, worktree, sparse-checkout, branch, remote and submodule write, whatever its value.
_BOOKKEEPING = re.compile(
    rf"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks
        |sparsecheckout|sparsecheckoutcone) | index\.(sparse|version) | (commit|tag)\.gpgsign
    | extensions\.(worktreeconfig|objectformat|relativeworktrees) | lfs\.repositoryformatversion
    | branch\..+\.(merge|rebase|description|vscode-merge-base|gh-merge-base)
    | remote\.{_NAME}\.(fetch|tagopt|prune|promisor|partialclonefilter|gh-resolved)
    | submodule\.active | submodule\..+\.(active|branch|ignore|shallow|fetchrecursesubmodules)""",
    re.VERBOSE,
)
# Any other scheme, and `helper::address`, makes git run a program of that name.
_HOST = r"(?:\w[\w.%:-]*@)?(?:\w[\w.-]*|\[[0-9a-f:]+\])"
_ADDRESS = re.compile(
    rf"(?:https?|ssh|git)://{_HOST}(?::\d+)?(?:/[\w./~%+@-]*)?|(?:\w[\w.-]*@)?\w[\w.-]*:(?!//)[\w./~][\w./~%+@-]*"
    r"|(?:file://)?[\w./~][^:\n]*"
)
_ADDRESS_KEY = re.compile(rf"remote\.{_NAME}\.url|submodule\..+\.url")
_REMOTE_KEY = re.compile(r"branch\..+\.(remote|pushremote)|remote\.pushdefault|extensions\.partialclone")
_CHOICES = (
    (re.compile(r"submodule\..+\.update"), {"checkout", "rebase", "merge", "none"}),
    (re.compile(r"extensions\.refstorage"), {"files", "reftable"}),
)

Values = list[str | None]


@dataclass(frozen=True)
class Merge:
    """The real config with a sandbox's change made, and the keys in that change that need the user's word."""

    text: str
    risky: tuple[str, ...]


def stand_in(text: str) -> str:
    """The config without its tokens. One that has none is returned as it is."""
    entries = [item for item in items(text) if item.name]
    untouched = all(_is_shown(item) and _shown_value(item) == item.value for item in entries)
    if untouched and _without_users(text) == text and not holds_secret(text):
        return text
    # Comments are left out, because people keep an old URL and its token in them.
    lines, section = [], None
    for item in filter(_is_shown, entries):
        if item.section != section:
            lines.append(header_text(section := item.section))
        lines.append("\t" + entry_text(item.name, _shown_value(item)))
    return "".join(f"{line}\n" for line in lines)


def tokens(text: str) -> set[str]:
    """The secrets in a config, for scrubbing."""
    found = {*url_passwords(text), *(value for sure, value in find_secrets(text) if sure > Evidence.WEAK)}
    found.update(user for user in _URL_USER.findall(text) if re.fullmatch(r"(?:gh._|glpat-)[^:]*", user))
    for key, value in parse(text):
        if _SECRET_KEY.fullmatch(key):
            words = re.findall(r"(?<![\w+/.-])\w[\w+/.-]*=*", value)
            found.update(word for word in words if is_random(word) or re.search(r"\d", word))
    return {value for value in found if not is_trivial(value)}


def local_path(address: str) -> str | None:
    """The folder that a remote's address names, if it is on this machine. A push there runs its hooks."""
    if address.startswith("file://"):
        return unquote(address.removeprefix("file://"))
    return None if re.match(r"[^/]*:", address) else address


def harmless(entries: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Those of the user's global settings that a sandbox's git should have too, in their order."""
    return [
        (key, value)
        for key, value in entries
        if (_PREFERENCE.fullmatch(key) or _SANDBOX_ONLY.fullmatch(key))
        and "\0" not in value
        and _without_users(value) == value
        and not holds_secret(value)
    ]


def merge(
    real: str,
    changed: str,
    inside: Callable[[str], bool] = lambda _: False,
    inherited: Sequence[tuple[str, str]] = (),
    *,
    is_submodule: bool = False,
) -> Merge:
    """Makes the change between `stand_in(real)` and `changed` in `real`, which keeps its tokens and comments.

    None of the sandbox's text is copied. Each changed entry is written afresh, so git cannot read it in any
    other way than it was judged. `inside` says whether a path from git's folder stays in the workspace.
    `inherited` holds the user's global settings.
    """
    if not is_well_formed(changed) or not is_well_formed(real):
        return Merge(real, (UNREADABLE,))
    before = _by_key(item for item in items(real) if _is_shown(item))
    after = _by_key(items(changed))
    keys = [
        key
        for key in {**before, **after}
        if [_shown_value(item) for item in before[key]] != [item.value for item in after[key]]
    ]
    # When a remote is renamed, its URL moves to another key, and the token must move with it.
    displaced = {(item.name.lower(), _shown_value(item)): item.value for key in keys for item in before[key]}
    replaced: dict[ConfigItem, str] = {}
    added: dict[str, list[str]] = defaultdict(list)
    written: Values = []
    for key in keys:
        for old, new in zip_longest(before[key], after[key]):
            value = displaced.get((new.name.lower(), new.value), new.value) if new else None
            written.append(value)
            if old:
                replaced[old] = entry_text(new.name, value) if new else ""
            else:
                added[new.section].append(entry_text(new.name, value))
    in_use = {*added, *(item.section for item in items(real) if item.name and replaced.get(item) != "")}
    emptied = {item.section for item in replaced} - in_use
    replaced |= {item: "" for item in items(real) if not item.name and item.section in emptied}
    text = edit(real, replaced, added)

    judge = _ChangeJudge(
        before, after, inside, is_submodule, _sends_credentials_anywhere([*inherited, *parse(real)])
    )
    risky = [
        key
        for key in keys
        if not judge.allows(key)
        or any(item.value != _shown_value(item) and item.value not in written for item in before[key])
    ]
    return Merge(text, tuple(risky))


@dataclass(frozen=True)
class _ChangeJudge:
    before: dict[str, list[ConfigItem]]
    after: dict[str, list[ConfigItem]]
    inside: Callable[[str], bool]
    is_submodule: bool
    sends_credentials_anywhere: bool

    def allows(self, key: str) -> bool:
        values = [item.value or "" for item in self.after[key]]
        if not key.isprintable():
            return False
        if _PREFERENCE.fullmatch(key) or _BOOKKEEPING.fullmatch(key):
            return True
        if _ADDRESS_KEY.fullmatch(key):
            # Changing the address of a remote that exists would redirect the user's next push.
            allows = self._allows_remote if key.startswith("remote.") else self._allows_address
            return not (values and self.before[key]) and all(map(allows, values))
        if _REMOTE_KEY.fullmatch(key):
            # Git takes a name that no remote has for a path.
            return all(map(self._allows_remote, values))
        if key == "core.worktree":
            # Its folder could later become a link, and only for a submodule does git check that.
            return self.is_submodule and all(map(self.inside, values)) if values else True
        if re.fullmatch(rf"remote\.{_NAME}\.mirror", key):
            # A push to a mirror deletes branches, so only a bare clone may have one unasked.
            return not values or [item.value for item in self.after["core.bare"]] == ["true"]
        return any(pattern.fullmatch(key) and choices.issuperset(values) for pattern, choices in _CHOICES)

    def _allows_remote(self, address: str) -> bool:
        """A repository on this machine must be in the workspace, where a new hook in it is reported."""
        path = local_path(address) or ""
        stays = self.inside(path) if path.startswith("/") else not re.search(r"^~|(^|/)\.\.(/|$)", path)
        return stays and self._allows_address(address)

    def _allows_address(self, address: str) -> bool:
        if not _ADDRESS.fullmatch(address):
            return False
        if not self.sends_credentials_anywhere or not address.startswith("http"):
            return True
        known = (item for key, some in self.before.items() if _ADDRESS_KEY.fullmatch(key) for item in some)
        return any((_shown_value(item) or "").split("/")[:3] == address.split("/")[:3] for item in known)


def _sends_credentials_anywhere(entries: Iterable[tuple[str, str]]) -> bool:
    """A helper that is a shell snippet usually prints one password, whichever host asks."""
    return any(
        value and (_SENT_EVERYWHERE.fullmatch(key) or (key == "credential.helper" and "password" in value))
        for key, value in entries
    )


def _by_key(some: Iterable[ConfigItem]) -> dict[str, list[ConfigItem]]:
    grouped: dict[str, list[ConfigItem]] = defaultdict(list)
    for item in some:
        if item.name:
            grouped[item.key].append(item)
    return grouped


def _without_users(text: str) -> str:
    """Takes passwords and tokens out of URLs. A plain user name, as in `ssh://git@host`, stays."""
    return _URL_USER.sub(lambda user: user[0] if re.fullmatch(r"[A-Za-z.-]{1,19}", user[1]) else "", text)


def _shown_value(item: ConfigItem) -> str | None:
    return item.value and _without_users(item.value)


def _is_shown(item: ConfigItem) -> bool:
    if _SECRET_KEY.fullmatch(item.key) or _without_users(item.section) != item.section:
        return False
    return not holds_secret(f"{item.section}\n{item.name} = {_shown_value(item)}")
