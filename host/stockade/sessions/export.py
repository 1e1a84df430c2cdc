"""Saves a conversation as a file: a web page if its name ends in .html, and otherwise Markdown."""

import html
import os
from collections.abc import Callable
from pathlib import Path

from stockade.base.errors import UsageError
from stockade.base.lazy import lazy_module
from stockade.sessions.markdown import markdown
from stockade.sessions.session import Session

_markdown_it = lazy_module("markdown_it")
_PAGE = """<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem; }}
h2 {{ border-top: 1px solid #8884; padding-top: 1rem; }}
pre {{ background: #8882; padding: 0.75rem; max-height: 30rem; overflow: auto; }}
</style>
{body}"""


def export(session: Session, folder: Path, name: str, scrub: Callable[[str], str]) -> Path:
    """Writes a new file, and gives its path. A relative `name` starts at `folder`."""
    path, title = folder / os.path.expanduser(name), scrub(session.info.name or f"session {session.id}")
    text = scrub(markdown(title, session.messages))
    if path.suffix.lower() in (".html", ".htm"):
        # What the model wrote stays text: it can add no markup, and no image that the browser would fetch.
        renderer = _markdown_it.MarkdownIt("js-default").disable("image")
        text = _PAGE.format(title=html.escape(title), body=renderer.render(text))
    try:
        # A new file only, which also keeps a link in the workspace from choosing the target.
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", error)
        raise UsageError(f"Cannot write {path}: {problem}. Name another file: /export FILE.") from None
    return path
