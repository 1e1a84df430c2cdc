"""Judges whether a file is a credential. Its name decides how much evidence its content must give."""

import re
from enum import IntEnum
from fnmatch import translate
from functools import lru_cache

from stockade.policy.secret_search import Evidence, holds_secret, is_example
from stockade.policy.secret_text import is_random


class NameSays(IntEnum):
    """What a file's name says about it."""

    NOTHING = 0  # Ordinary source code, a document or media. It is never read.
    CODE = 1  # Source code that may hold settings. It needs a secret in a quoted string.
    EXAMPLE = 2  # A template to copy. It needs a private key or a token of a known form.
    DATA = 3  # Settings, data or a script. It needs a value that looks like a secret and is named as one.
    SUSPECT = 4  # A name that mentions secrets. Weak evidence is enough.
    LIKELY = 5  # A key's name. It is a credential unless it holds something public.
    SECRET = 6  # It is a credential whatever it holds.


def _any_of(globs: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)))


SHELL_FILES = ".bashrc .bash_profile .profile .zshrc .zshenv .zprofile".split()  # noqa: SIM905
_SECRET_NAMES = """
    .env .env.* .env-* .env_* *.env .dev.vars *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.keytab
    *.tfstate *.tfstate.backup .htpasswd
""".split()  # noqa: SIM905
_LIKELY_NAMES = "*.key *.pem id_rsa* id_dsa* id_ecdsa* id_ed25519* *recovery?codes* *backup?codes*".split()  # noqa: SIM905
_SUSPECT_NAMES = """
    .envrc .envrc.* .npmrc npmrc .yarnrc .yarnrc.yml pip.conf .condarc gradle.properties auth.json
    config.fish .aider.conf.yml .mcp.json *.tfvars *.tfvars.json kubeconfig *.kubeconfig *key *_rsa
    *_ed25519 *.asc *key.json *key.txt keys.txt *credentials.json service?account*.json *adminsdk*.json
    secrets.toml secrets.y*ml
""".split()  # noqa: SIM905
# The names under which credentials are usually saved.
USUAL_NAMES = (*_SECRET_NAMES, *_LIKELY_NAMES, *_SUSPECT_NAMES, *SHELL_FILES)

PUBLIC_END = r"(?:[._-](?:example|sample|template|tmpl|tpl|dist|defaults|schema)(?:\.\w+)?|\.pub)"
# What people, editors and tools add to a file's name for a backup, or for its next version.
DRAFT_END = (
    r"(?:~|#|\.sw[a-p]|[._-](?:bak|backup|orig|old|new|save|tmp|vsctmp)(?:[.\d][^/]*)?|\.lock|___jb_\w+"
    r"| copy(?: \d+)?| \(\d+\)|\.\d[\d-]*)"
)

_SECRET, _LIKELY = _any_of(_SECRET_NAMES), _any_of(_LIKELY_NAMES)
_SUSPECT = _any_of([*_SUSPECT_NAMES, *SHELL_FILES])
_PUBLIC = re.compile(rf"{PUBLIC_END}\Z|\A(?:example|sample)\.|[.-]enc\b|sealed|truststore|cache.key")
_DRAFT = re.compile(rf"{DRAFT_END}\Z")
_SECRET_WORD = re.compile(
    r"(?:secrets?|credentials?|passw(?:or)?ds?|(?<![a-z])(?:creds|pass|tokens?|(?:api)?keys?|cookies?))(?![a-z])"
)
_SETTINGS_WORD = re.compile(r"secret|cred|settings|config|local|env|keys")
_CODE = frozenset("py js mjs cjs ts php rb go java kt swift dart cs h lua exs r".split())  # noqa: SIM905
# Files that are never settings: other source code, documents, media, and what builds produce.
_NEVER_READ = frozenset(
    """
    c cc cpp cxx hpp hh rs jsx tsx mts cts vue svelte astro scala ex erl hs ml pl pm m mm s zig pyi pyx
    proto graphql css scss sass less html htm md mdx rst tex adoc po pot mo map snap lock sum mod d o a so
    dll dylib exe class jar pyc pyo wasm rlib rmeta node png jpg jpeg gif webp avif ico svg bmp tif tiff pdf
    woff woff2 ttf otf eot mp3 mp4 wav ogg webm mov zip gz tgz bz2 xz zst tar whl npy npz parquet pt onnx
    safetensors pack idx patch diff
    """.split()  # noqa: SIM905
)
_PUBLIC_CONTENT = re.compile(
    rb"-----BEGIN |\A(?:PK\x03\x04|ssh-(?:rsa|ed25519|dss)|ecdsa-sha2|\x99[\x00-\x02]|\x98\x33|\s*\Z)"
)
# A cookie jar, or a table from a cloud's console or a password manager.
_KNOWN_LAYOUT = re.compile(
    r"# (?:Netscape )?HTTP Cookie File[^\t]*\t|[\w ,]*,(?:Secret access key|[Pp]assword)[,\r\n]"
)
_ASSIGNED = re.compile(r"""(?<!hashed_secret")[=:] ?["']?([\w+/:-]{20,}=*)["',]*\r?$""", re.MULTILINE)
_GENERATED_KEY = re.compile(r"""\bkey["']? ?[=:] ?["']?([A-Za-z0-9]{24,64})\b""")
# Settings files are small. A larger file is data, unless its name says otherwise.
LARGEST_UNNAMED = 256 << 10
_TINY_CHARACTERS = 256
_NOT_A_SETTING = re.compile(r"^[^=#;\s][^=\n]*$", re.MULTILINE)


def original_name(name: str) -> str:
    """The name of the file that this one is a backup or a draft of, or else the name itself."""
    found = _DRAFT.search(name)
    if not found or not found.start():
        return name
    original = name[: found.start()]
    # Emacs puts `#` in front of the name, and Vim a dot, unless the name has one already.
    swapped = found[0].startswith(".sw") and original.count(".") > 1
    return original.removeprefix("." if swapped else "#")


@lru_cache(maxsize=4096)
def name_says(name: str) -> NameSays:
    name = name.lower()
    extension = name.rpartition(".")[2]
    if extension in _NEVER_READ and not name.startswith(".env"):
        return NameSays.NOTHING
    if extension in _CODE:
        return NameSays.CODE if _SETTINGS_WORD.search(name) else NameSays.NOTHING
    if _PUBLIC.search(name) or extension in ("md", "html"):
        return NameSays.EXAMPLE
    if _SECRET.match(name):
        return NameSays.SECRET
    if (original := original_name(name)) != name:
        return name_says(original)
    if _LIKELY.match(name):
        return NameSays.LIKELY
    return NameSays.SUSPECT if _SUSPECT.match(name) or _SECRET_WORD.search(name) else NameSays.DATA


def is_usual_name(name: str) -> bool:
    return any(pattern.match(name.lower()) for pattern in (_SECRET, _LIKELY, _SUSPECT))


def is_secrets_folder(name: str) -> bool:
    return name.lower().lstrip(".") in ("secrets", "credentials", "bundle")


def is_credential(name: str, says: NameSays, content: bytes) -> bool:
    """Judges a file that `name_says` could not decide on."""
    # Windows tools save text as UTF-16, which is ASCII with zero bytes between the letters.
    text = content.replace(b"\0", b"").decode("ascii", "ignore" if content[:1] >= b"\xef" else "replace")
    if says >= NameSays.SUSPECT and re.search("PRIVATE KEY( BLOCK)?-----", text):
        return True
    if says is NameSays.LIKELY:
        return holds_secret(text, Evidence.CERTAIN) or not _PUBLIC_CONTENT.search(content)
    if says is NameSays.SUSPECT:
        # npm quotes a line that it cannot read in a warning, and such a line may be a token.
        unreadable = name.endswith("npmrc") and _NOT_A_SETTING.search(text)
        whole = unreadable or _is_lone_secret(text) or _KNOWN_LAYOUT.match(text)
        generated = any(map(is_random, _ASSIGNED.findall(text)))
        return bool(whole or generated) or holds_secret(text, Evidence.WEAK)
    if b"\0\0" in content[:1024]:
        return False  # A program or a database, whose strings are not settings.
    if says is NameSays.EXAMPLE:
        return holds_secret(text, Evidence.CERTAIN)
    # In a large file, `key` names an entry of a table. In a tiny one, it is what the file is for.
    if (
        len(text) < _TINY_CHARACTERS
        and says is NameSays.DATA
        and any(map(is_random, _GENERATED_KEY.findall(text)))
    ):
        return True
    return bool(_KNOWN_LAYOUT.match(text)) or holds_secret(text, source_code=says is NameSays.CODE)


def _is_lone_secret(text: str) -> bool:
    """Whether the file holds one password or key and nothing else."""
    word = text.strip()
    if not re.fullmatch(r"[!-~]{8,4096}", word) or re.match(r'[{["<]|[\w.-]+=[^=]', word) or is_example(word):
        return False
    return (
        is_random(word)
        or re.fullmatch("[A-Z]{20,}", word) is not None
        or bool(re.search(r"\d", word) and re.search(r"[A-Za-z]", word))
    )
