"""Finds definitions: exactly in Python, and by the look of each line in other languages."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

_LONGEST_LINE = 300


class Definition(NamedTuple):
    depth: int
    lines: str
    title: str


_STRINGS = r""""(?>(?:[^"\\\n]|\\.)*)"|'(?>(?:[^'\\\n]|\\.)*)'"""
_SLASH_COMMENTS = r'//[^\n]*|/\*.*?(?:\*/|\Z)|""".*?(?:"""|\Z)|`(?>(?:[^`\\]|\\.)*)`'
_SLASHES = rf"{_SLASH_COMMENTS}|{_STRINGS}"
# In Rust a lone ' starts a lifetime.
_RUST_NOISE = rf"""{_SLASH_COMMENTS}|'(?:[^'\\]|\\.)'|"(?>(?:[^"\\]|\\.)*)\""""
_HASHES = rf"""\"\"\".*?(?:\"\"\"|\Z)|'''.*?(?:'''|\Z)|#[^\n]*|{_STRINGS}"""

_MODIFIERS = (
    r"(?:(?:export|default|declare|public|private|protected|internal|fileprivate|static|final|abstract|sealed"
    r"|open|override|async|suspend|inline|data|case|partial|readonly|mutating|typedef|const|unsafe|extern"
    r"|pub(?:\([\w :]+\))?|@\w+|\"\s*\")\s+)*"
)
_NOT_A_STATEMENT = (
    r"(?!(?:if|else|for|foreach|while|do|switch|case|catch|try|return|throw|new|await|yield|using|lock"
    r"|synchronized|super|function|import|goto|delete)\b)"
)
# A type and a name before a bracket, or a name alone if its body opens on that line.
_TYPED_FUNCTION = rf"{_NOT_A_STATEMENT}(?:[\w:<>\[\],.?@]++[ *&]++)+[\w:~]+(?:<[\w, ]+>)?\s*\("
_METHOD = rf"{_NOT_A_STATEMENT}(?:[gs]et |\*)?[\w$#:~]+(?:<[^(]*>)?\((?>(?:[^()]|\([^()]*\))*)\)[^=;(){{]*\{{"
_ARROW = (
    r"(?:(?:let|var)\s+)?[\w$]+(?::[^=]+)? = (?:async\s*)?(?:function\b|(?:<[^(]*>)?\(.*\).*=>|\w+ =>|\($)"
)


def _declared(keywords: str, *others: str) -> str:
    named = rf"(?:{keywords})[ *]+[\w$(]"
    return f"{_MODIFIERS}(?:{'|'.join([named, *others])})"


# By suffix: the comments and strings to ignore, and how a definition's line starts.
_LANGUAGES = {
    ".py .pyi": (_HASHES, _declared("class|def")),
    ".js .jsx .mjs .cjs .ts .tsx .mts .cts": (
        _SLASHES,
        _declared("function|class|interface|enum|namespace|type", _ARROW, _METHOD),
    ),
    ".go": (_SLASHES, _declared("func|type")),
    ".rs": (_RUST_NOISE, _declared("fn|struct|enum|union|trait|impl|mod|type|macro_rules!", "impl<")),
    ".java .cs": (
        _SLASHES,
        _declared("class|interface|enum|record|struct|namespace", _TYPED_FUNCTION, _METHOD),
    ),
    ".c .h .cc .cpp .cxx .hh .hpp": (
        _SLASHES,
        _declared(
            "namespace",
            r"(?:class|struct|union|enum)\b[^;=(*]*$",
            rf"(?:(?<![ \t])|(?!.*;\s*$)){_TYPED_FUNCTION}",
            _METHOD,
        ),
    ),
    ".kt .kts .scala": (_SLASHES, _declared("fun|def|class|interface|object|trait|enum|typealias", "fun <")),
    ".swift": (_SLASHES, _declared("func|class|struct|enum|protocol|extension|actor", r"init\??\(")),
    ".php": (_SLASHES, _declared("function|class|interface|trait|enum|namespace")),
    ".rb": (_HASHES, _declared("def|class|module")),
    ".sh .bash .zsh": (_HASHES, _declared("function", r"[\w:.-]+\s*\(\)")),
    ".proto": (_SLASHES, _declared("message|enum|service|rpc")),
}
_BY_SUFFIX = {suffix: rules for suffixes, rules in _LANGUAGES.items() for suffix in suffixes.split()}
SUFFIXES = frozenset(_BY_SUFFIX)


def definitions(text: str, suffix: str) -> list[Definition]:
    if suffix in (".py", ".pyi"):
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(_python(ast.parse(text), 0))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass  # Code in the middle of an edit, or for a newer Python, still has an outline.
    return list(_by_line(text, *_BY_SUFFIX[suffix]))


def _python(parent: ast.AST, depth: int) -> Iterator[Definition]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.ClassDef):
            bases = ", ".join(ast.unparse(base) for base in (*node.bases, *node.keywords))
            title = f"class {node.name}({bases})".removesuffix("()")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            keyword = "def" if isinstance(node, ast.FunctionDef) else "async def"
            returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
            title = f"{keyword} {node.name}({ast.unparse(node.args)}){returns}"
        else:
            if not isinstance(node, ast.expr):
                yield from _python(node, depth)
            continue
        yield Definition(depth, f"{node.lineno}-{node.end_lineno}", title[:_LONGEST_LINE])
        yield from _python(node, depth + 1)


def _blanked(match: re.Match[str]) -> str:
    """Keeps every position, and the quotes of a one-line string."""
    blank = re.sub(r"[^\n]", " ", match[0])
    return f'"{blank[2:]}"' if match[0][0] in "\"'" and "\n" not in blank else blank


def _by_line(text: str, noise: str, start: str) -> Iterator[Definition]:
    pattern = re.compile(start)
    code = re.sub(noise, _blanked, text, flags=re.DOTALL)
    enclosing: list[int] = []
    for number, (line, written) in enumerate(zip(code.split("\n"), text.split("\n"), strict=True), 1):
        line = line[:_LONGEST_LINE].rstrip()
        indent = len(line) - len(line.lstrip())
        found = pattern.match(line, indent)
        if found or line[indent : indent + 1] == "}":
            enclosing = [outer for outer in enclosing if outer < indent]
        if found:
            yield Definition(len(enclosing), str(number), written[indent : len(line)].rstrip(" {:;"))
            enclosing.append(indent)
