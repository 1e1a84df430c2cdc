"""Finds a source file's definitions, and the names that it uses."""

import importlib
import sys
from dataclasses import dataclass
from functools import cache

from tree_sitter import Language, Parser, Query, QueryCursor

from stockade.base.text import one_line
from stockade.features.repo_map.ranking import Definition, Symbols

_SIGNATURE_CHARACTERS = 140
_NAME_NODES = ("identifier", "type_identifier", "field_identifier", "property_identifier", "command_name")


@dataclass(frozen=True)
class _Grammar:
    package: str
    definitions: str  # the kinds of node that define their `name` field
    function: str = "language"


_SCRIPT = "function_declaration generator_function_declaration class_declaration method_definition"
_TYPED = f"{_SCRIPT} abstract_class_declaration interface_declaration type_alias_declaration enum_declaration"
_BOUND_FUNCTION = (
    "(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)])"
)
SUFFIXES = {
    suffix: grammar
    for suffixes, grammar in {
        ".py .pyi": _Grammar("python", "function_definition class_definition"),
        ".js .jsx .mjs .cjs": _Grammar("javascript", _SCRIPT),
        ".ts .mts .cts": _Grammar("typescript", _TYPED, "language_typescript"),
        ".tsx": _Grammar("typescript", _TYPED, "language_tsx"),
        ".go": _Grammar("go", "function_declaration method_declaration type_spec"),
        ".rs": _Grammar("rust", "function_item struct_item enum_item trait_item type_item macro_definition"),
        ".java": _Grammar(
            "java",
            "class_declaration interface_declaration enum_declaration record_declaration method_declaration",
        ),
        ".sh .bash": _Grammar("bash", "function_definition"),
    }.items()
    for suffix in suffixes.split()
}


def symbols_of(data: bytes, suffix: str) -> Symbols:
    source = data.decode("utf-8-sig", "replace").encode()
    language, query = _loaded(SUFFIXES[suffix])
    captures = QueryCursor(query).captures(Parser(language).parse(source).root_node)
    definitions = []
    for node in captures.get("name", []):
        row, column = node.start_point
        start = node.start_byte - column
        line = source[start : start + 1000].partition(b"\n")[0].decode(errors="replace")
        if column < _SIGNATURE_CHARACTERS:  # otherwise the file is minified
            name = source[node.start_byte : node.end_byte].decode(errors="replace")
            definitions.append(Definition(row + 1, name, _signature(line), line[:1].isspace()))
    names = {source[node.start_byte : node.end_byte] for node in captures.get("reference", [])}
    references = frozenset(sys.intern(name.decode(errors="replace")) for name in names)
    return Symbols(tuple(sorted(definitions)), references)


def _signature(line: str) -> str:
    """Shortened between words, so that no part of a secret escapes scrubbing."""
    whole = one_line(line, 2000).rstrip("{: ")
    return whole if len(whole) <= _SIGNATURE_CHARACTERS else whole[:_SIGNATURE_CHARACTERS].rpartition(" ")[0]


@cache
def _loaded(grammar: _Grammar) -> tuple[Language, Query]:
    language = Language(
        getattr(importlib.import_module(f"tree_sitter_{grammar.package}"), grammar.function)()
    )
    patterns = [f"({kind} name: (_) @name)" for kind in grammar.definitions.split()]
    patterns += [f"({kind}) @reference" for kind in _NAME_NODES if language.id_for_node_kind(kind, True)]
    if language.id_for_node_kind("arrow_function", True):
        patterns.append(_BOUND_FUNCTION)
    return language, Query(language, "\n".join(patterns))
