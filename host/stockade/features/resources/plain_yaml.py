"""Reads YAML in which every value is text. It is a module of its own because yaml is slow to import."""

from pathlib import Path
from typing import Any

import yaml

from stockade.base.errors import UsageError
from stockade.base.text import one_line, well_formed


class _Loader(yaml.BaseLoader):
    """Every value stays the text that was typed, so that `no` and `1.10` mean what they say."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Aliases can make a small file huge.
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="a value starts with *", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_scalar(self, node: Any) -> str:
        return well_formed(str(super().construct_scalar(node)))

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key is given twice", problem_mark=node.start_mark)
        return mapping


def load(text: str, path: Path, first_line: int) -> Any:
    """`text` is the part of the file at `path` that starts at `first_line`."""
    try:
        return yaml.load(text, _Loader) or {}
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + first_line}" if mark else ""
        problem = one_line(str(getattr(error, "problem", error)))
        raise UsageError(
            f"{path}{line}: the front matter is not valid YAML ({problem}). "
            "Use plain spaces, and put quotes round a value that holds a colon or starts with punctuation."
        ) from None
