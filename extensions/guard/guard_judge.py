"""Follows a command line without running it: its variables, folders, pipes, wrappers and inner shells."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from guard_rules import HOME, Place, disk_write, harm
from guard_syntax import Command, Script, Word, parse

# Private-use characters stand for text that only running the line would give.
_UNKNOWN, _DOWNLOAD = "\ue000", "\ue001"
_BREAK = "\ue002"
_LONGEST_VALUE = 100_000
_MOST_ALTERNATIVES = 256

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_ALTERNATIVES = re.compile(r"\{([^{},\s]*+,[^{}\s]*+)\}")
_FORK_BOMB = re.compile(r"(?<![\w:])([\w:]++)\s*\(\)\s*\{\s*\1\s*\|\s*\1\s*&")
_SHELL = re.compile(r"(ba|da|a|z|k|fi)?sh|su")
_INTERPRETER = re.compile(r"python[\d.]*|node|perl|ruby|php")
_KEYWORDS = ("!", "{", "if", "then", "elif", "else", "while", "until", "do")
_DECLARATIONS = ("export", "declare", "local", "readonly")
# Programs that run their arguments, each with its options that take a value.
_WRAPPERS = {
    "sudo": ("-u", "-g", "-h", "-p", "-C", "-D", "--user", "--group"),
    "doas": ("-u",),
    "env": ("-u", "-C", "--unset", "--chdir"),
    "timeout": ("-s", "-k", "--signal", "--kill-after"),
    "nice": ("-n",),
    "ionice": ("-c", "-n"),
    "stdbuf": ("-i", "-o", "-e"),
    "xargs": ("-I", "-n", "-P", "-L", "-d", "-a", "-s", "-E"),
    "exec": ("-a",),
    "time": ("-f", "-o"),
    **dict.fromkeys(("builtin", "busybox", "command", "nohup", "setsid"), ()),
}


class _Destructive(Exception):
    pass


def objection(line: str, workspace: str, block: Sequence[str] = (), allow: Sequence[str] = ()) -> str | None:
    """Why the line should not run, if it should not."""
    try:
        _Shell(Place(workspace, workspace), {"HOME": HOME}, block, allow).run_text(line)
    except _Destructive as reason:
        return str(reason).replace(HOME, "~").replace(_UNKNOWN, "…").replace(_DOWNLOAD, "…")
    except RecursionError:
        return "the command is nested too deeply to check"
    return None


@dataclass
class _Shell:
    place: Place
    variables: dict[str, str]
    block: Sequence[str]
    allow: Sequence[str]

    def child(self) -> "_Shell":
        return replace(self, variables=dict(self.variables))

    def run_text(self, text: str) -> str:
        if _FORK_BOMB.match(text.lstrip()):
            raise _Destructive("the command is a fork bomb")
        return self.run(parse(text))

    def run(self, script: Script, stdin: str = "") -> str:
        """Returns what can be known of the output."""
        outputs = []
        for pipeline in script:
            piped = stdin
            for command in pipeline:
                piped = self.command(command, piped)
            outputs.append(piped)
        return "\n".join(filter(None, outputs))

    def expand(self, word: Word) -> str:
        pieces = []
        for part in word:
            if isinstance(part, str):
                pieces.append(part)
                continue
            if not isinstance(part.source, str):
                value = self.child().run(part.source)
            else:
                value = (
                    self.place.folder if part.source == "PWD" else self.variables.get(part.source, _UNKNOWN)
                )
            pieces.append(value if part.quoted else re.sub(r"\s+", _BREAK, value))
        return "".join(pieces)

    def command(self, command: Command, stdin: str) -> str:
        words: list[str] = []
        for text in map(self.expand, command.words):
            words += [text.replace(_BREAK, " ")] if _ASSIGNMENT.match(text) else _fields(text)
        stdin = "\n".join(map(self.expand, command.inputs)) or stdin
        if reason := disk_write([self.expand(word) for word in command.outputs], self.place):
            raise _Destructive(f"a redirection {reason}")
        outputs = [self.child().run(subshell, stdin) for subshell in command.subshells]
        return "".join(outputs) + self.call(words, stdin)

    def call(self, words: list[str], stdin: str) -> str:
        words = self.without_prefixes(words)
        if not words:
            return ""
        program, arguments = posixpath.basename(words[0]), words[1:]
        shown = " ".join([program, *arguments])
        if any(fnmatchcase(shown, pattern) for pattern in self.allow):
            return _UNKNOWN
        if pattern := next((each for each in self.block if fnmatchcase(shown, each)), None):
            raise _Destructive(f"`{shown[:200]}` matches the blocked pattern `{pattern}`")
        if reason := harm(program, arguments, self.place):
            raise _Destructive(f"`{shown[:200]}` {reason}")
        if program in _WRAPPERS:
            return self.call(_wrapped(program, arguments, stdin), stdin)
        code = _code(program, arguments, stdin)
        if _DOWNLOAD in words[0] or (code or "").lstrip().startswith(_DOWNLOAD):
            raise _Destructive(f"`{shown[:200]}` runs a download that nobody has read")
        if code and not _INTERPRETER.fullmatch(program):
            return (self if program == "eval" else self.child()).run_text(code)
        return self.effect(program, arguments, stdin)

    def without_prefixes(self, words: list[str]) -> list[str]:
        for at, word in enumerate(words):
            if assignment := _ASSIGNMENT.fullmatch(word):
                self.variables[assignment[1]] = assignment[2][:_LONGEST_VALUE]
            elif word not in _KEYWORDS + _DECLARATIONS and "function" not in words[max(at - 1, 0) : at + 1]:
                return words[at:]
        return []

    def effect(self, program: str, arguments: list[str], stdin: str) -> str:
        """Follows what a harmless command does to the shell, and returns its output."""
        operands = [argument for argument in arguments if not argument.startswith("-")]
        match program:
            case "cd" | "pushd":
                back = "-" in arguments
                folder = self.variables.get("OLDPWD", _UNKNOWN) if back else (operands or [HOME])[0]
                self.variables["OLDPWD"] = self.place.folder
                self.place = replace(self.place, folder=self.place.resolve(folder))
                return ""
            case "popd":
                return self.effect("cd", ["-"], stdin)
            case "for" if arguments[1:2] == ["in"]:
                self.variables[arguments[0]] = _BREAK.join(arguments[2:])
                return ""
            case "pwd":
                return self.place.folder
            case "git" if arguments == ["rev-parse", "--show-toplevel"]:
                return self.place.workspace
            case "echo" | "printf":
                start = next((at for at, word in enumerate(arguments) if not word.startswith(("-", "%"))), 0)
                return " ".join(arguments[start:]).replace("\\n", "\n")
            case "curl" | "wget":
                return _DOWNLOAD
            case "tee" | "cat" if program == "tee" or not operands:
                return stdin
        return _DOWNLOAD if _DOWNLOAD in stdin else _UNKNOWN


def _fields(text: str) -> list[str]:
    """Splits a word as bash does: where an unquoted value had spaces, and at `{a,b}`."""
    done: list[str] = []
    pending = text.split(_BREAK)[::-1]
    while pending:
        word = pending.pop()
        found = _ALTERNATIVES.search(word) if len(done) + len(pending) < _MOST_ALTERNATIVES else None
        if found:
            pending += [
                word[: found.start()] + each + word[found.end() :] for each in found[1].split(",")[::-1]
            ]
        else:
            done.append(word)
    return done


def _wrapped(program: str, arguments: list[str], stdin: str) -> list[str]:
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in _WRAPPERS[program] else 1
    inner = arguments[at + (program == "timeout") :]
    if program == "env" and "-S" in arguments[:at]:
        return ["eval", *inner]
    return inner + stdin.split() if program == "xargs" and inner else inner


def _code(program: str, arguments: list[str], stdin: str) -> str | None:
    """The program text that the command would run, or else the name of the file that holds it."""
    if program == "eval":
        return " ".join(arguments)
    if not (_SHELL.fullmatch(program) or _INTERPRETER.fullmatch(program) or program in ("source", ".")):
        return None
    inline = "c" if _SHELL.fullmatch(program) else "[ce]"
    remaining = iter(arguments)
    for argument in remaining:
        if argument.startswith("-m") and program.startswith("python"):
            return None
        if re.fullmatch(rf"-[a-z]*{inline}[a-z]*|--command", argument):
            return next((word for word in remaining if not word.startswith("-")), None)
        if argument in ("-s", "-", "/dev/stdin") and program != "su":
            break
        if re.fullmatch(r"[-+][a-z]*o", argument):
            next(remaining, None)
        elif not argument.startswith("-") and program != "su":
            return argument if _DOWNLOAD in argument or " " in argument else None
    return stdin
