"""Files as people really type and save them."""

from pathlib import Path

import pytest

from stockade.base.errors import UsageError
from stockade.features.resources import setups, skills, templates
from stockade.features.resources.reading import Document
from stockade.installing.importing import places


def document(front_matter):
    return Document(Path("/a/file.md"), Path("/a"), f"---\n{front_matter}\n---\nBody", "")


@pytest.mark.parametrize(
    "text",
    [
        "Use when: a release is due",
        "Use when:",
        "Fix issue #12 and others",
        "[WIP] Review {this}",
        '"Ship it" means release',
        "`make` and @mentions",
        "*Bold* claims & more",
        "Handles C:\\temp 🎉",
    ],
)
def test_a_description_is_the_text_that_was_typed(text):
    for parse in (skills.parse, templates.parse):
        assert parse(document(f"description: {text}\nwhen_to_use: For this: that")).description == text
    assert setups.parse_mode(document(f"description: {text}")).mode.description == text


@pytest.mark.parametrize(
    "value", ['"a: b" # note', "'a: b'", ">-\n  a:\n  b", "|\n  a: b", "a:\n  b", "\n  a: b", '"a:\n  b"']
)
def test_quotes_blocks_and_wrapped_lines_keep_their_meaning(value):
    skill = skills.parse(document(f"description: {value}\nname: x # note: y\nmetadata:\n  key: value"))
    assert (skill.description, skill.name) == ("a: b", "x")


@pytest.mark.parametrize("hint", ["[file] [focus]", "<file> [focus]", "[file]", "[a|b] [--all]", "[n: 1, 2]"])
def test_an_argument_hint_needs_no_quotes(hint):
    assert templates.parse(document(f"argument-hint: {hint}")).hint == hint


@pytest.mark.parametrize("line", ["never: [bash, write", "never: bash: write", "never: [bash] [write]"])
def test_a_mistake_in_a_list_that_limits_tools_is_still_an_error(line):
    with pytest.raises(UsageError):
        setups.parse_mode(document(line))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_mcp_config_may_have_comments_and_trailing_commas(tmp_path, encoding):
    text = """// Don't "quote" me
    {"mcpServers": { /* two
       lines */
      "a": {"url": "https://example.com/*/x", "args": ["\\",]", ], }, // last
    },}"""
    (file := tmp_path / "mcp.json").write_text(text, encoding, newline="\r\n")
    assert [each.entry for each in places.named(file)] == [
        {"url": "https://example.com/*/x", "args": ['",]']}
    ]
    file.write_text(text.replace('"a":', '"a"'), encoding)
    with pytest.raises(UsageError, match="line 4"):
        places.named(file)
    file.write_text(f"```json\n{text}\n```", encoding)
    with pytest.raises(UsageError, match="Remove the backticks"):
        places.named(file)


async def test_instructions_reach_the_model_whole_or_the_user_is_told(bench):
    own, project = bench.home / "AGENTS.md", bench.workspace / "AGENTS.md"
    with bench.model("ok", "ok") as server:
        async with bench.host() as host:
            own.write_text("Say café.", "utf-16")
            project.write_text("Be brief.\n" * 30_000 + "The last rule.")
            await host.agent.run("go")
            assert not bench.notices
            own.write_text("Say café.", "cp1252")
            project.write_text("Be brief.\n" * 110_000)
            await host.agent.run("go")
    whole, neither = (request.system for request in server.requests)
    assert "Say café." in whole
    assert "The last rule." in whole
    assert "Instructions from" not in neither
    assert f"{own}: it is not UTF-8" in bench.notices
    assert f"{project}: it is over the limit" in bench.notices
