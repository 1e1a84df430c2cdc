"""Which files hold credentials. Names match in any folder and any letter case."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate
from pathlib import Path

from stockade.boundary.files.descriptors import peek

# Files and folders, by the end of their path. Most live in a home folder, but not always this user's.
_PLACES = """
    .ssh .gnupg .aws .azure .kube .oci .password-store .vault-token .netrc _netrc .pypirc .pgpass .my.cnf
    .git-credentials .git-credential-cache .s3cfg .boto .dockercfg .terraformrc .Xauthority .authinfo .pki
    .docker/config.json .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml
    .terraform.d/credentials.tfrc.json .composer/auth.json .pulumi/credentials.json .databrickscfg
    .config/gh .config/hub .config/glab-cli .config/gcloud .config/git/credentials .config/op .config/rclone
    .config/doctl .config/sops .config/containers/auth.json .config/pypoetry/auth.toml .config/configstore
    .config/composer/auth.json .local/share/uv/credentials .cache/huggingface/token .huggingface/token
    .cache/huggingface/stored_tokens .local/share/keyrings .local/share/kwalletd .local/share/python_keyring
    Library/Keychains Library/Cookies .mozilla .thunderbird .config/google-chrome .config/chromium
    .config/BraveSoftware .config/microsoft-edge .claude.json .claude/.credentials.json .codex/auth.json
    .pi/agent/auth.json .pi/agent/models.json .gemini/oauth_creds.json .qwen/oauth_creds.json
    .local/share/opencode/auth.json .config/github-copilot .config/aider-desk .aider/oauth-keys.env
    .config/cursor/auth.json .config/goose/secrets.yaml .config/io.datasette.llm/keys.json
    .bash_history .zsh_history .zhistory .sh_history .python_history .node_repl_history .psql_history
    .mysql_history .sqlite_history .rediscli_history .local/share/fish/fish_history .local/share/atuin
""".split()  # noqa: SIM905

# Only files: a folder named .env is a virtual environment.
_FILES = """
    .env .env.* .env-* .env_* *.env .envrc .envrc.* .dev.vars id_rsa* id_dsa* id_ecdsa* id_ed25519*
    *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.tfstate *.tfstate.backup
""".split()  # noqa: SIM905
_PUBLIC_END = r"(?:[._-](?:example|sample|template|dist|defaults|schema)(?:\.\w+)?|\.pub)"
_PUBLIC = re.compile(f".*{_PUBLIC_END}", re.I | re.S)
# What editors and tools add to a file's name for its backup, or for its next version while they write it.
_DRAFT_END = r"(?:~|#|\.sw[a-p]|\.(?:bak|orig|old|new|save|lock|tmp|vsctmp)(?:[.\d][^/]*)?|___jb_\w+)"

_VARIABLES = """
    AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG NETRC
    GNUPGHOME GH_CONFIG_DIR CLAUDE_CONFIG_DIR CODEX_HOME PI_CODING_AGENT_DIR HISTFILE XAUTHORITY
""".split()  # noqa: SIM905

_PRIVATE_KEY = re.compile(r"PRIVATE KEY( BLOCK)?-----|AGE-SECRET-KEY-")
# A password or token in a URL, or as the value of a key whose name says so. `$NAME` only refers to one.
_SECRET = re.compile(
    r"://[^/\s:@]{0,256}:[^/\s@$]{1,4096}@|authorization:"
    r"|https?://(gh[pousr]_|glpat-|[^/\s:@]{20})[^/\s:@]{0,4096}@(?!dev\.azure\.com)"
    r"""|(_auth|token|secret|password|[_-]key|apikey)["']?[ \t]{0,16}[=:][ \t]{0,16}["']?[^\s"'$]""",
    re.I,
)
_NOT_A_SETTING = re.compile(r"^[^=#;\s][^=\n]*$", re.M)


def holds_secret(text: str) -> bool:
    return _SECRET.search(text) is not None


def _holds_key(text: str) -> bool:
    return _PRIVATE_KEY.search(text) is not None


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)), re.I)


# Files that tools need, and that only sometimes hold a secret: their content decides.
_SHELL_FILES = ".bashrc .bash_profile .profile .zshrc .zshenv .zprofile".split()  # noqa: SIM905
_SUSPECTS: list[tuple[list[str], Callable[[str], bool]]] = [
    (["*.pem"], lambda text: _holds_key(text) or "-----BEGIN " not in text),
    ([".npmrc", "npmrc"], lambda text: holds_secret(text) or _NOT_A_SETTING.search(text) is not None),
    (["*key", "*_rsa", "*_ed25519", "*.asc", "*key.json", "*key.txt", "keys.txt"], _holds_key),
    (["*credentials.json", "service?account*.json", "*adminsdk*.json"], _holds_key),
    ([".yarnrc", ".yarnrc.yml", "pip.conf", ".condarc", "gradle.properties", "auth.json"], holds_secret),
    ([*_SHELL_FILES, "config.fish", ".aider.conf.yml", ".mcp.json"], holds_secret),
]


class Credentials:
    """The built-in rules, and the user's own patterns for names."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        names = list(names)
        self._own = names
        self._names = _any_of(names) if names else None
        self._places = tuple(f"/{place.lower()}" for place in _PLACES)
        self._files = _any_of(_FILES)
        self._suspects = [(_any_of(patterns), judge) for patterns, judge in _SUSPECTS]
        every = [*names, *_FILES, *(place.rpartition("/")[2] for place in _PLACES)]
        every += [pattern for patterns, _ in _SUSPECTS for pattern in patterns]
        # This sieve sees every name in the workspace, so plain names and endings skip the regex.
        self._exact = {p.lower() for p in every if _is_plain(p)}
        self._endings = tuple(p[1:].lower() for p in every if p[0] == "*" and _is_plain(p[1:]))
        self._rest = _any_of(p for p in every if not _is_plain(p.removeprefix("*")))

    def may_match(self, name: str) -> bool:
        name = name.lower()
        return name in self._exact or name.endswith(self._endings) or self._rest.match(name) is not None

    def match(self, path: str) -> bool:
        """Whether this file or folder is itself a credential. Folders above it are not judged."""
        name = os.path.basename(path)
        if not self.may_match(name):
            return False
        if path.lower().endswith(self._places) or (self._names and self._names.match(name)):
            return True
        if _PUBLIC.fullmatch(name) or os.path.isdir(path):
            return False
        if self._files.match(name):
            return True
        judges = [judge for pattern, judge in self._suspects if pattern.match(name)]
        if not judges or not os.path.isfile(path):
            return False
        text = peek(Path(path), 1 << 20)
        return text is None or any(judge(text) for judge in judges)

    def patterns(self) -> tuple[str, ...]:
        """For `Launch.hidden_names`. Content can change under an open file, so the name alone decides."""
        places = "|".join([*map(re.escape, _PLACES), *map(glob_pattern, self._own)])
        files = "|".join(map(glob_pattern, [*_FILES, *(each for names, _ in _SUSPECTS for each in names)]))
        return (
            rf"/(?:{places})(?:/|\Z)",
            rf"/(?![^/]*{_PUBLIC_END}\Z)(?:{files})\Z",
            rf"/[.#]?(?:{places}|{files}){_DRAFT_END}\Z",
        )

    def of_user(self) -> Iterator[Path]:
        """Where this user's credentials are, wherever links then lead."""
        home = Path.home()
        moved = {
            ".config/": "XDG_CONFIG_HOME",
            ".local/share/": "XDG_DATA_HOME",
            ".cargo/": "CARGO_HOME",
            ".docker/": "DOCKER_CONFIG",
        }
        for place in _PLACES:
            yield home / place
            for prefix, variable in moved.items():
                if place.startswith(prefix) and os.path.isabs(folder := os.environ.get(variable, "")):
                    yield Path(folder, place.removeprefix(prefix))
        for name in (*_SHELL_FILES, ".env", ".npmrc", ".yarnrc.yml", ".condarc", ".config/pip/pip.conf"):
            if self.match(str(home / name)):
                yield home / name
        for variable in _VARIABLES:
            values = os.environ.get(variable, "").split(os.pathsep)
            yield from (Path(value).absolute() for value in values if value and value != os.devnull)


def glob_pattern(glob: str) -> str:
    """A regular expression for a glob, in which only `**` crosses a slash."""
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def piece(text: str) -> str:
        if len(text) > 2 and text[0] == "[":
            return translate(text)[:-2]  # less the mark for the end
        return wild.get(text) or re.escape(text)

    return "".join(map(piece, re.findall(r"\*\*/?|\[!?.[^]]*\]|.", glob, re.S)))


def _is_plain(pattern: str) -> bool:
    return not set(pattern) & set("*?[")
