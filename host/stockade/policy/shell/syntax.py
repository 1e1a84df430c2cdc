"""Finds the simple commands of a line.

The grammar is made for editors, and reads some lines otherwise than bash does. So only listed constructs
are accepted, and the bounds of each word, command and here-document are checked against the text.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from stockade.policy.shell.words import BREAKS, INERT_EXPANSION, Unreadable, Word, read_word

MAX_BYTES = 128 << 10
_MAX_WORD_BYTES = 16 << 10

_BASH = Language(tree_sitter_bash.language())
_GROUPS = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "do_group"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "for_statement"),
    *("case_statement", "case_item", "command_substitution", "process_substitution"),
}
_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
_WORDS = {
    *("word", "number", "string", "raw_string", "ansi_c_string", "concatenation", "brace_expression"),
    *("simple_expansion", "expansion", "arithmetic_expansion", "extglob_pattern"),
}
_NAMES = {"function_definition": "it defines a function", "c_style_for_statement": "it does arithmetic"}
_UNUSUAL = "its syntax is unusual"

# A continued line needs a blank beside the break, or it joins two tokens into one.
_BLANKS = re.compile(rb"(?>((\\\n)?[ \t](?>(\\\n)*))*)")
_SPACE = re.compile(rb"(?>((\\\n)?[ \t\n](?>(\\\n)*))*)")
_COMMAND_END = re.compile(rb"([ \t]|\\\n)*([\n;|)`]|&(?!>)|(?<=[ \t])#|\Z)")
# Between backquotes, bash reads the text twice.
_SUBSTITUTION = re.compile(rb"[$<>]\((?!\().*\)|`[^\\`]*`", re.DOTALL)
_DELIMITER = re.compile(rb"""(['"]?)([\w.-]+)\1""")
_NO_FILE = ("/dev/null", "/dev/stdout", "/dev/stderr")


@dataclass
class SimpleCommand:
    """One program with its assignments, arguments and redirections."""

    assignments: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirections: list[tuple[str, Word]] = field(
        default_factory=list
    )  # those that can change or reach something
    has_document: bool = False


def parse(line: str) -> tuple[list[SimpleCommand], list[str]]:
    """Gives every command that was found, and the reasons why there may be others."""
    if len(line) > MAX_BYTES:
        return [], [f"it is over {MAX_BYTES >> 10} KiB long"]
    reader = _Reader(line.encode(errors="replace"))
    if re.search("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", line):
        reader.problems.append("it holds control characters")
    # The grammar loses the dash of `python - <<EOF`. Words are read from the real text, by position.
    root = Parser(_BASH).parse(reader.source.replace(b" - <<", b" _ <<")).root_node
    if root.has_error:
        reader.problems.append("it does not parse")
    try:
        reader.expect(_SPACE, 0, root.start_byte)
        reader.expect(_SPACE, root.end_byte, len(reader.source))
        reader.statement(root)
    except RecursionError:
        reader.problems.append("it is nested too deeply")
    return reader.commands, reader.problems


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.commands: list[SimpleCommand] = []
        self.problems: list[str] = []

    def text(self, node: Node) -> bytes:
        return self.source[node.start_byte : node.end_byte]

    def expect(self, gap: re.Pattern[bytes], start: int, end: int) -> None:
        if not gap.fullmatch(self.source, start, end):
            self.problems.append(_UNUSUAL)

    def statement(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """Reads a statement and the `redirects` after it. In a list, bash gives those to the last command."""
        children = node.children
        if node.type == "redirected_statement":
            self.on_one_line(children)
            body = node.child_by_field_name("body")
            redirects = [*(child for child in children if child != body), *redirects]
            return self.statement(body, redirects) if body else self.command([], redirects)
        if node.type in _SIMPLE or node.type == "test_command":
            return self.command(self.pieces(node), redirects)
        if node.type == "comment":
            if self.source[node.start_byte - 1 : node.start_byte] not in b" \t\n;" or b"\n" in self.text(
                node
            ):
                self.problems.append(_UNUSUAL)
            return self.check_start(node)
        if node.type in _WORDS:
            self.word(node)
            return None
        if node.type not in _GROUPS or self.text(node).startswith(b"(("):
            self.problems.append(_NAMES.get(node.type, "it uses syntax that can run hidden code"))
        self.group(node, redirects)

    def group(self, node: Node, redirects: Sequence[Node]) -> None:
        children = node.children
        for before, after in pairwise(children):
            self.expect(_SPACE, before.end_byte, after.start_byte)
        variable = node.child_by_field_name("variable")
        if variable and not re.fullmatch(rb"[a-z][a-z0-9_]*", self.text(variable)):
            self.problems.append("its loop sets a variable that programs may obey")
        last = children[-1] if node.type in ("list", "pipeline", "negated_command") else None
        for child in children:
            if child.is_named and child != variable:
                self.statement(child, redirects if child == last else ())
            elif child.type.isalpha() or child.type in ("{", "}", "!"):
                self.check_bounds(child)
        if redirects and not last:
            self.command([], redirects)

    def pieces(self, node: Node) -> list[Node]:
        if node.type == "variable_assignment":
            return [node]
        if node.type in ("test_command", "unary_expression", "binary_expression"):
            return [part for child in node.children for part in self.pieces(child)]
        return node.children if node.type in _SIMPLE else [node]

    def command(self, pieces: Sequence[Node], redirects: Sequence[Node]) -> None:
        command, nodes = SimpleCommand(), [*pieces, *redirects]
        self.commands.append(command)
        self.on_one_line(nodes)
        for node in nodes:
            if node.type.endswith("_redirect"):
                self.redirect(node, command)
            elif node.type == "variable_assignment" and not command.words:
                command.assignments.append(self.word(node))
            else:
                command.words.append(self.word(node))
        if not _COMMAND_END.match(self.source, nodes[-1].end_byte) or (command.words and not pieces):
            self.problems.append(_UNUSUAL)

    def on_one_line(self, nodes: Sequence[Node]) -> None:
        for before, after in pairwise(nodes):
            self.expect(_BLANKS, before.end_byte, after.start_byte)

    def redirect(self, node: Node, command: SimpleCommand) -> None:
        children = node.children
        descriptor = ""
        if children[0].type == "file_descriptor":
            self.check_start(children[0])
            descriptor = self.text(children.pop(0)).decode()
            if (
                not (descriptor.isascii() and descriptor.isdigit())
                or len(descriptor) > 2
                or children[0].type[0] == "&"
            ):
                self.problems.append(_UNUSUAL)
        if node.type == "heredoc_redirect":
            return self.document(children, command)
        self.on_one_line(children)
        operator, words = children[0].type, [self.word(child) for child in children[1:]]
        if operator.endswith("-") or not words:
            command.words += words
            return None
        # The grammar takes the arguments that follow for further targets.
        target = words[0]
        command.words += words[1:]
        command.has_document |= operator == "<<<"
        if operator == "<<<" or (target.known and _is_harmless(operator, target.text)):
            return None
        command.redirections.append((descriptor + operator, target))

    def document(self, children: list[Node], command: SimpleCommand) -> None:
        command.has_document = True
        head = [child for child in children if child.type not in ("heredoc_body", "heredoc_end")]
        self.on_one_line(head)
        for child in head[2:]:
            if child.type.endswith("_redirect"):
                self.redirect(child, command)
            elif child.type in _WORDS:
                command.words.append(self.word(child))
            elif child.is_named:
                self.statement(child)
        for inner in (found for child in children if child not in head for found in _substitutions(child)):
            self.group(inner, ())

        delimiter = _DELIMITER.fullmatch(self.text(head[1])) if len(head) > 1 else None
        start = self.source.find(b"\n", head[0].end_byte)
        if (
            not delimiter
            or start < head[-1].end_byte
            or self.source.count(b"<<", head[0].start_byte, start) > 1
        ):
            return self.problems.append(_UNUSUAL)
        self.expect(_BLANKS, head[-1].end_byte, start)
        self.check_end(head[1])
        indent = rb"\t*" if head[0].type == "<<-" else b""
        end = re.compile(rb"\n%s%s(?=\n|\Z)" % (indent, re.escape(delimiter[2]))).search(self.source, start)
        if not end or end.end() != children[-1].end_byte:
            return self.problems.append(_UNUSUAL)
        body = self.source[start : end.start() + 1]
        # Within a substitution, bash also ends a document at a line such as `EOF)`.
        if re.search(rb"\n%s%s.*\)" % (indent, re.escape(delimiter[2])), body):
            self.problems.append(_UNUSUAL)
        if not delimiter[1] and re.search(
            rb"`|\$[({\[]|\\\n", INERT_EXPANSION.sub(b"_", re.sub(rb"\\.", b"_", body))
        ):
            self.problems.append("its here-document can run code; quote the delimiter")

    def word(self, node: Node) -> Word:
        raw, spans = self.text(node), {}
        for inner in _substitutions(node):
            text = self.text(inner).lstrip()
            spans[inner.end_byte - len(text) - node.start_byte] = inner.end_byte - node.start_byte
            if not _SUBSTITUTION.fullmatch(text):
                self.problems.append(_UNUSUAL)
            self.group(inner, ())
        self.check_bounds(node)
        follows = self.source[node.end_byte : node.end_byte + 1]
        if not raw or raw[:1] == b"#" or (follows in (b"<", b">") and re.fullmatch(rb"\d+|\{.*\}", raw)):
            self.problems.append(_UNUSUAL)
        try:
            if len(raw) > _MAX_WORD_BYTES:
                raise Unreadable(f"it has a word of over {_MAX_WORD_BYTES >> 10} KiB")
            return read_word(raw, spans)
        except Unreadable as problem:
            self.problems.append(str(problem))
            return Word(raw.decode(errors="replace"), raw.decode(errors="replace"), 0)

    def check_bounds(self, node: Node) -> None:
        self.check_start(node)
        self.check_end(node)

    def check_start(self, node: Node) -> None:
        at = node.start_byte
        while self.source.endswith(b"\\\n", 0, at):
            at -= 2
        if self.source[at - 1 : at] not in BREAKS + b"`":
            self.problems.append(_UNUSUAL)

    def check_end(self, node: Node) -> None:
        at = node.end_byte
        while self.source.startswith(b"\\\n", at):
            at += 2
        if self.source[at : at + 1] not in BREAKS + b"`" or self.source.startswith((b"(", b"<(", b">("), at):
            self.problems.append(_UNUSUAL)


def _substitutions(node: Node) -> Iterator[Node]:
    if node.type in ("command_substitution", "process_substitution"):
        yield node
    else:
        for child in node.children:
            yield from _substitutions(child)


def _is_harmless(operator: str, target: str) -> bool:
    if operator == "<":
        return not target.startswith(("/dev/tcp/", "/dev/udp/"))
    return target in _NO_FILE or (operator in (">&", "<&") and bool(re.fullmatch(r"[0-9]+|-", target)))
