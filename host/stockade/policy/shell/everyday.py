"""Recognises everyday commands, in order to ask fewer questions. Neither list here enforces anything."""

import re
from collections.abc import Sequence

from stockade.policy.shell.programs import Analysis, CommandPart

_ALWAYS_LOOK = (
    "ls cat head tail wc grep egrep fgrep pwd cd stat du df diff cmp nl cut tr basename dirname realpath "
    "readlink which echo true test [ jq tac column comm od md5sum sha256sum uname whoami id"
)
# For each program that only looks: the arguments with which it would write or run something after all.
_LOOKERS = dict.fromkeys(_ALWAYS_LOOK.split(), "(?!)") | {
    "find": r"-(delete|exec\w*|ok\w*|fprint\w*|fls)",
    "rg": r"--(pre|hostname-bin).*",
    "sort": r"-[a-zA-Z]*o.*|--(o|comp).*",
    "tree": r"-[a-zA-Z]*[oR].*",
    "file": r"-[a-zA-Z]*C.*|--comp.*",
    "git": r"--(output|open|ext-diff).*|-O.*",
}
# These look only if the whole command has this form.
_LOOKING_FORMS = re.compile(
    r"git (--no-pager )?(-C \S+ )?("
    r"(status|log|diff|show|blame|grep|ls-files|ls-tree|rev-parse|rev-list|shortlog|cat-file|merge-base"
    r"|stash list|worktree list)( .*)?"
    r"|(branch|tag|remote)( (-[arvl]+|--(all|list|show-current|verbose)))*)"
    r"|sed -n [\d,$p;]+( [^-]\S*)*"
    r"|uniq( -[cdui]+)*",
    re.DOTALL,
)
# The start of a command that says what it does, whatever arguments follow. No interpreter, wrapper or
# launcher is among them, since a rule for one would allow any program.
_PREFIXES = re.compile(
    r"(\S*/)?(?:pytest|py\.test|tox|nox|mypy|pyright|black|isort|flake8|pylint|ruff( check| format)?"
    r"|jest|vitest|mocha|tsc|eslint|prettier|rspec|rubocop|phpunit|ctest|golangci-lint run|gofmt"
    r"|pip3? (install|list|show|freeze)|uv (sync|lock|add|pip install)|poetry (install|lock|add)"
    r"|(npm|pnpm|yarn|bun) (test|install|ci|i|add|build|lint)|(npm|pnpm) run \w[\w:-]*"
    r"|go (test|build|vet|fmt|mod \w+)|cargo (test|build|check|clippy|fmt|doc|add)"
    r"|(make|just|mvn|mvnw|gradle|gradlew) [a-z][\w-]*|(bundle|composer) install|dotnet (test|build|restore)"
    r"|git (add|commit|status|diff|log|show)|ls|cat|head|tail|wc|grep|cd|echo|mkdir)(?= |$)"
)


def only_looks(found: Analysis) -> bool:
    """Whether the line seems only to read. If so it is run where it can do nothing else."""
    return bool(found.chains) and not found.problems and all(map(_looks, found.chains))


def prefix(chain: Sequence[CommandPart]) -> str | None:
    """The start of a command that is worth remembering in place of the whole of it, if there is one."""
    if len(chain) > 1 or chain[0].is_assignment or chain[0].redirections:
        return None
    words = chain[0].words
    found = _PREFIXES.match(" ".join(word.raw for word in words))
    return found[0] if found and words[0].known and words[0].raw == words[0].text else None


def _looks(chain: Sequence[CommandPart]) -> bool:
    part = chain[0]
    if len(chain) > 1 or part.is_assignment or not part.words:
        return False
    if any(operator != "<" or target.text.startswith("/dev/") for operator, target in part.redirections):
        return False
    name, *arguments = (word.text for word in part.words)
    if name in _LOOKERS and any(re.fullmatch(_LOOKERS[name], each, re.DOTALL) for each in arguments):
        return False
    return (name in _LOOKERS and name != "git") or bool(
        _LOOKING_FORMS.fullmatch(" ".join([name, *arguments]))
    )
