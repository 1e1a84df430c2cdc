"""Reads a file of prompts."""

import json

from stockade.base.errors import UsageError
from stockade.base.text import decode_typed, pasting_fix, well_formed

MOST_FILE_BYTES = 1 << 20
_MOST_TASKS = 1000
# A prompt becomes one argument of a command, and Linux allows that 128 KiB.
_MOST_PROMPT_BYTES = 100_000


def parse(data: bytes, name: str) -> list[str]:
    """Each line that is not blank is a prompt. In a .jsonl file it is a JSON string, or {"prompt": ...}."""
    if len(data) > MOST_FILE_BYTES:
        raise UsageError(f"{name} is over the limit of {MOST_FILE_BYTES >> 20} MiB. Split it.")
    try:
        lines = decode_typed(data).split("\n")
    except UnicodeError:
        raise UsageError(f"{name} is not Unicode text. Save it as UTF-8.") from None
    as_json = name.lower().endswith((".jsonl", ".ndjson", ".json"))
    places = ((f"{name}, line {number}", line.strip()) for number, line in enumerate(lines, 1))
    prompts = [checked(_from_json(line, at) if as_json else line, at) for at, line in places if line]
    if not prompts:
        raise UsageError(f"{name} holds no prompt. Write one on each line.")
    if len(prompts) > _MOST_TASKS:
        raise UsageError(f"{name} holds {len(prompts)} prompts, and a job at most {_MOST_TASKS}. Split it.")
    return prompts


def checked(prompt: str, where: str) -> str:
    if not prompt.strip() or "\0" in prompt:
        raise UsageError(f"{where}: the prompt is empty, or holds a NUL character. Write what the task is.")
    if len((prompt := well_formed(prompt)).encode()) > _MOST_PROMPT_BYTES:
        raise UsageError(f"{where}: the prompt is over {_MOST_PROMPT_BYTES // 1000} kB. Shorten it.")
    return prompt


def _from_json(line: str, where: str) -> str:
    form = 'Write each line as "the prompt" or {"prompt": "the prompt"}.'
    try:
        value = json.loads(line)
    except json.JSONDecodeError as error:
        fix = pasting_fix(line[error.pos : error.pos + 1]) or form
        raise UsageError(f"{where}: this is not JSON ({error.msg}). {fix}") from None
    except (RecursionError, ValueError):
        value = None
    prompt = value.get("prompt") if isinstance(value, dict) else value
    if not isinstance(prompt, str):
        raise UsageError(f"{where}: there is no prompt here. {form}")
    return prompt
