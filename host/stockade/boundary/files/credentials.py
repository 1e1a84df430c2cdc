"""Tells which files hold credentials, by name and by content. Names match in any folder and letter case."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from fnmatch import translate
from pathlib import Path

from stockade.policy import credential_files
from stockade.policy.credential_files import DRAFT_END, PUBLIC_END, SHELL_FILES, NameSays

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
    run/secrets/kubernetes.io run/stockade-git
""".split()  # noqa: SIM905

_VARIABLES = """
    AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG NETRC
    GNUPGHOME GH_CONFIG_DIR CLAUDE_CONFIG_DIR CODEX_HOME PI_CODING_AGENT_DIR HISTFILE XAUTHORITY
""".split()  # noqa: SIM905

_MOST_READ = 1 << 20


class Credentials:
    """The built-in rules for credential files, and the user's own patterns for names."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._own = list(names)
        self._own_names = re.compile("|".join(map(translate, self._own)), re.I) if self._own else None
        self._places = tuple(f"/{place.lower()}" for place in _PLACES)
        self._place_names = {place.rpartition("/")[2] for place in self._places}

    def may_match(self, name: str) -> bool:
        """A quick sieve that reads nothing. `match` is false for every name that fails it."""
        return (
            credential_files.name_says(name) is not NameSays.NOTHING
            or credential_files.original_name(name.lower()) in self._place_names
            or bool(self._own_names and self._own_names.match(name))
        )

    def by_name(self, path: str) -> bool:
        """Whether a file at this path is a credential whatever it holds."""
        return self._is_listed(path) or credential_files.name_says(os.path.basename(path)) is NameSays.SECRET

    def match(self, path: str) -> bool:
        """Whether this file or folder is itself a credential. Folders above it are not judged."""
        if self._is_listed(path):
            return True
        folder, _, name = path.rpartition("/")
        says = credential_files.name_says(name)
        if says is NameSays.DATA and credential_files.is_secrets_folder(os.path.basename(folder)):
            says = NameSays.SUSPECT
        if says is NameSays.NOTHING:
            return False
        if says is NameSays.SECRET:
            return not os.path.isdir(path)  # A folder named .env is a virtual environment.
        try:
            content = _read(
                path, _MOST_READ if says >= NameSays.SUSPECT else credential_files.LARGEST_UNNAMED
            )
        except PermissionError:
            # A command could make the file readable, so a suspect one is hidden unread.
            return says >= NameSays.SUSPECT
        except (OSError, ValueError):
            return says is NameSays.LIKELY and not os.path.isdir(path)
        return content is not None and credential_files.is_credential(name, says, content)

    def match_usual(self, path: str) -> bool:
        """Like `match`, but only for the names under which credentials are usually saved."""
        usual = credential_files.is_usual_name(os.path.basename(path))
        return self.match(path) if usual else self._is_listed(path)

    def _is_listed(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        if self._own_names and self._own_names.match(name):
            return True
        original = credential_files.original_name(name.lower())
        listed = original in self._place_names
        return listed and (path[: -len(name)].lower() + original).endswith(self._places)

    def patterns(self) -> tuple[str, ...]:
        """For `Launch.hidden_names`. Content can change under an open file, so the name alone decides."""
        places = "|".join([*map(re.escape, _PLACES), *map(glob_pattern, self._own)])
        files = "|".join(map(glob_pattern, credential_files.USUAL_NAMES))
        return (
            rf"/(?:{places})(?:/|\Z)",
            rf"/(?![^/]*{PUBLIC_END}\Z)(?:{files})\Z",
            rf"/[.#]?(?:{places}|{files}){DRAFT_END}\Z",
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
        for name in (*SHELL_FILES, ".env", ".npmrc", ".yarnrc.yml", ".condarc", ".config/pip/pip.conf"):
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


def _read(path: str, limit: int) -> bytes | None:
    """The start of a regular file. A device or a FIFO gives None, and is never opened."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode) or (status.st_size > limit and limit < _MOST_READ):
        return None
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        return os.read(descriptor, min(status.st_size, limit))
    finally:
        os.close(descriptor)
