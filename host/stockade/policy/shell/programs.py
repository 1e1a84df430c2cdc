"""Follows the programs and builtins that run other commands."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from stockade.base.text import one_line
from stockade.policy.shell.syntax import SimpleCommand, parse
from stockade.policy.shell.words import Word

_MAX_STEPS = 2000
_MAX_LINKS = 16


class _Wrapper(NamedTuple):
    options: str = "--"  # those that stand alone or have their value attached
    valued: str = ""  # those whose value is the next word
    operands: int = 0


_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "command": _Wrapper("-p"),
    "doas": _Wrapper("-n", "-u"),
    "env": _Wrapper("-[i0]?|--ignore-environment|--(unset|chdir)=.+", "-[uC]"),
    "exec": _Wrapper("-[cl]"),
    "ionice": _Wrapper(r"-[cn]\d", "-[cn]"),
    "nice": _Wrapper(r"-n?-?\d+", "-n"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper("-[fw]"),
    "stdbuf": _Wrapper("-[ioe].+", "-[ioe]"),
    "sudo": _Wrapper("-[EHn]+", "-[ug]"),
    "time": _Wrapper("-[pv]"),
    "timeout": _Wrapper("--foreground|--preserve-status|--(signal|kill-after)=.+", "-[sk]", 1),
    "xargs": _Wrapper(r"-[0rtx]+|-[nPL]\d+|-I\{\}|--null|--no-run-if-empty", "-[nPLdI]"),
}
_FIND_RUNS = {"-exec", "-execdir", "-ok", "-okdir"}
_SHELLS = {"bash", "sh", "dash", "ash"}
# These run commands in ways that are not followed here.
_OPAQUE = {
    *(
        "eval",
        "trap",
        "alias",
        "hash",
        "enable",
        "shopt",
        "fc",
        "bind",
        "complete",
        "compgen",
        "coproc",
        "let",
    ),
    *(
        "declare",
        "typeset",
        "readonly",
        "mapfile",
        "readarray",
        "getopts",
        "zsh",
        "ksh",
        "fish",
        "csh",
        "tcsh",
    ),
    *("su", "runuser", "watch", "flock", "script", "parallel", "chroot", "unshare", "nsenter", "setpriv"),
    *("strace", "ltrace", "taskset", "chrt", "prlimit", "{", "}", "!", "function", "select"),
    *("if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac"),
}
# Deny rules look at the arguments of these too. A rule that allows one allows what it runs.
_LAUNCHERS = {
    "uv",
    "uvx",
    "poetry",
    "pipenv",
    "pdm",
    "hatch",
    "conda",
    "npx",
    "pnpm",
    "yarn",
    "bundle",
    "ssh",
}
# The arguments with which a builtin cannot be made to evaluate a subscript, or change how lines are read.
_TAME = {
    "export": r"[A-Za-z_]\w*(=(?!\().*)?",
    "local": r"[A-Za-z_]\w*(=(?!\().*)?",
    "unset": r"-[fv]|\w+",
    "read": r"-r|[a-z_][a-z0-9_]*",
    "set": r"[-+][euxvfoa]+|pipefail|errexit|nounset|xtrace",
    "wait": r"-n|%?\d+|\$!",
    "jobs": r"-[lp]",
}
# Bash runs or evaluates what these variables hold.
_EVALUATED = re.compile(
    r"(BASH\w*|ENV|SHELLOPTS|PS[0-4]|PROMPT_COMMAND|S?RANDOM|SECONDS|OPTIND|HISTCMD|MAILCHECK|LINENO)\b"
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_ANYTHING = Word("…", "…", 0)


@dataclass(frozen=True)
class CommandPart:
    """An assignment, a wrapper with its options, or a program with its arguments."""

    words: tuple[Word, ...]
    is_assignment: bool = False
    redirections: tuple[tuple[str, Word], ...] = ()


@dataclass
class Analysis:
    """Collects every command that a line can run, looking through wrappers such as `env` and `xargs`."""

    chains: list[tuple[CommandPart, ...]] = field(default_factory=list)  # each must be allowed
    suspects: list[tuple[Word, ...]] = field(default_factory=list)  # none may be denied
    problems: list[str] = field(default_factory=list)
    has_document: bool = False
    steps: int = 0

    def script(self, line: str) -> None:
        commands, problems = parse(line)
        self.problems += problems
        # The whole line is a suspect too, for deny rules that span commands, such as `curl *| sh`.
        self.suspects.append((Word(line, " ".join(line.split())),))
        for command in commands:
            self.has_document |= command.has_document
            self.command(command)

    def command(self, command: SimpleCommand) -> None:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            return self.problems.append("it has too many commands")
        links = [self.assignment(word) for word in command.assignments]
        words, more = tuple(command.words), tuple[Word, ...]()
        targets = tuple(word for sign, target in command.redirections for word in (Word(sign, sign), target))
        self.suspects += [targets[at : at + 2] for at in range(0, len(targets), 2)]
        while words and len(links) <= _MAX_LINKS:
            self.suspects += [words + more, words + targets]
            name = _program(words[0])
            start = self.unwrap(name, words) if name in _WRAPPERS else len(words)
            if name not in _WRAPPERS:
                self.program(name, words + more)
            links.append(CommandPart(words[:start]))
            if name in _WRAPPERS and start == len(words) and more:
                self.problems.append("xargs supplies the command")
            if name == "xargs":
                more = (_ANYTHING,)
                if any(word.text.startswith("-I") for word in words[:start]):
                    words = tuple(map(_filled_in, words))
            words = words[start:]
            while words and _ASSIGNMENT.match(words[0].text) and words[0].known:
                links.append(self.assignment(words[0]))
                words = words[1:]
        if len(links) > _MAX_LINKS:
            self.problems.append("it has too many wrappers and assignments")
        elif links or command.redirections:
            last = links.pop() if links else CommandPart(())
            self.chains.append(
                (*links, CommandPart(last.words, last.is_assignment, tuple(command.redirections)))
            )

    def assignment(self, word: Word) -> CommandPart:
        self.suspects.append((word,))
        if _EVALUATED.match(word.text) or not _ASSIGNMENT.match(word.text):
            self.problems.append("it sets a variable that bash evaluates")
        return CommandPart((word,), is_assignment=True)

    def unwrap(self, name: str, words: tuple[Word, ...]) -> int:
        """Where the wrapped command starts."""
        wrapper, at = _WRAPPERS[name], 1
        if name == "command" and len(words) > 1 and words[1].text in ("-v", "-V"):
            return len(words)
        while at < len(words) and (option := words[at].text).startswith("-"):
            at += 1
            if option == "--":
                break
            if option == "-I" and [word.text for word in words[at : at + 1]] != ["{}"]:
                return self.give_up("xargs has a placeholder other than {}", words)
            if re.fullmatch(wrapper.valued, option):
                at += 1
            elif not re.fullmatch(wrapper.options, option):
                return self.give_up(f"{name} has the option {one_line(option, 40)}", words)
        at += wrapper.operands
        if not all(word.known for word in words[1:at]):
            return self.give_up(f"the options of {name} are computed", words)
        return min(at, len(words))

    def program(self, name: str, words: tuple[Word, ...]) -> None:
        arguments = words[1:]
        if not name or re.match(r"[^/]*=", words[0].text):
            self.give_up("the name of a command is computed", words)
        elif name in _OPAQUE or not _is_tame(name, arguments):
            self.give_up(f"{name} can run code that is not written out", words)
        elif name in _SHELLS or name in ("source", "."):
            self.shell(name, words)
        elif name == "find":
            self.find(words)
        elif name in _LAUNCHERS:
            self.suspect_tails(words)

    def shell(self, name: str, words: tuple[Word, ...]) -> None:
        at = 1
        while at < len(words) and re.fullmatch(r"-[euxlnc]+|-[eux]*o|pipefail", words[at].text):
            at += 1
        inline = any(re.fullmatch(r"-\w*c\w*", word.text) for word in words[1:at])
        operand = words[at] if at < len(words) else _ANYTHING
        piped = not inline and re.search(r"(^|/)((dev|proc|fd)/|(stdin|\d+)$)", operand.text)
        if piped or not operand.known or operand.text.startswith(("-", "+")):
            self.give_up(f"the commands that {name} runs are not written out", words)
        elif inline:
            self.script(operand.text)

    def find(self, words: tuple[Word, ...]) -> None:
        # A wildcard within a path cannot turn into -exec; anything else that expands can.
        if not all(word.known or re.fullmatch(r"[\w./~][\w./*?-]*", word.raw) for word in words):
            self.problems.append("the arguments of find are computed")
        inner: list[Word] | None = None
        for word in words:
            if inner is None:
                inner = [] if word.text in _FIND_RUNS else None
            elif word.text == ";" or (word.text == "+" and inner and inner[-1].text == "{}"):
                self.command(SimpleCommand(words=inner))
                inner = None
            else:
                # Even `-exec` can be the value of a test, so that the real one comes later.
                if word.text in _FIND_RUNS:
                    self.give_up("the arguments of find are ambiguous", words)
                inner.append(_filled_in(word))
        if inner:
            self.command(SimpleCommand(words=inner))

    def give_up(self, reason: str, words: tuple[Word, ...]) -> int:
        """Notes that the line cannot be understood, so no rule allows it. Deny rules still see its words."""
        self.problems.append(reason)
        self.suspect_tails(words)
        for word in words[1:_MAX_LINKS]:
            if " " in word.text and word.text != word.raw and self.steps <= _MAX_STEPS:
                self.steps += 1
                self.script(word.text)
        return len(words)

    def suspect_tails(self, words: tuple[Word, ...]) -> None:
        self.suspects += [words[at:] for at in range(1, min(len(words), _MAX_LINKS)) if words[at].known]


def analyse(line: object) -> Analysis:
    found = Analysis()
    try:
        if isinstance(line, str):
            found.script(line)
        else:
            found.problems.append("it is not text")
    except RecursionError:
        found.problems.append("it is nested too deeply")
    return found


def _program(word: Word) -> str:
    """Gives the program's name without its folder, or nothing if the name is computed at run time."""
    return word.text.rpartition("/")[2] if word.known or re.fullmatch(r"~/[\w./+-]+", word.raw) else ""


def _filled_in(word: Word) -> Word:
    """find and xargs put file names in the place of {}."""
    at = word.text.find("{}", 0, word.fixed)
    return word if at < 0 else Word(word.raw, word.text, at)


def _is_tame(name: str, arguments: tuple[Word, ...]) -> bool:
    if name == "printf":
        # Both -v and %n set a variable.
        options = 1 if arguments and arguments[0].text == "--" else 0
        return all(
            w.known and not re.search(r"^-v|%[^A-Za-z%]*[hjlLtz]*n", w.text) for w in arguments[: options + 1]
        )
    if name in ("test", "[", "[["):
        # A quoted variable is one word, and in an operand's place it cannot be taken for -v.
        shape = "".join(
            "w" if word.known else "q" if re.fullmatch(r'"\$(\w+|\{\w+\})[\w./-]*"', word.raw) else "?"
            for word in arguments[: None if name == "test" else -1]
        )
        evaluating = {"-v", "-eq", "-ne", "-lt", "-le", "-gt", "-ge"} if name == "[[" else {"-v"}
        return evaluating.isdisjoint(w.text for w in arguments) and bool(re.fullmatch("w*|w+q|qw[wq]", shape))
    return name not in _TAME or all(
        re.fullmatch(_TAME[name], word.text, re.DOTALL)
        and not _EVALUATED.match(word.text)
        and (word.known or word.raw == "$!" or _ASSIGNMENT.match(word.raw))
        for word in arguments
    )
