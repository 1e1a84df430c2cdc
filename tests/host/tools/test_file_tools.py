import re
import subprocess

import anyio
import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.base.content import from_json
from stockade.base.errors import UsageError
from stockade.base.tool import Call, ToolError
from stockade.tools.edits import apply_edits, diff
from support.tools import DECOY, put, toolbox

PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)


def edits(*pairs):
    return [{"oldText": old, "newText": new} for old, new in pairs]


async def test_the_tools_take_pis_names_and_arguments(root):
    async with toolbox(root) as box:
        schemas = {name: from_json(tool.spec.input_schema) for name, tool in box.tools.items()}
        assert {name for name, tool in box.tools.items() if tool.approval == "ask"} == {
            "write",
            "edit",
            "bash",
        }
    assert {name: " ".join(schema["properties"]) for name, schema in schemas.items()} == {
        "read": "path offset limit",
        "write": "path content",
        "edit": "path edits",
        "bash": "command timeout",
        "grep": "pattern path glob ignoreCase literal context limit",
        "find": "pattern path limit",
        "ls": "path limit",
    }
    assert not re.search(r"\$ref|anyOf|title", str(schemas))
    jsonschema.validate({"path": "a", "edits": edits(("a", "b"))}, schemas["edit"])


async def test_the_callers_error_leaves_the_block_as_it_was_raised(root):
    with pytest.raises(UsageError):
        async with toolbox(root):
            raise UsageError("bad")


async def test_read_pages_cover_a_file_and_are_never_truncated_again(root):
    text = "".join(f"{n} {'é' * (n % 90 if n > 1500 else 0)}\n" for n in range(4000))
    put(root, {"big.txt": "\ufeff" + text})
    async with toolbox(root) as box:
        assert (await box("read", path="@big.txt", offset=3, limit=2)).startswith("2 \n3 \n\n[Lines 3 to 4.")
        assert await read_all(box, "big.txt") == text


async def read_all(box, path):
    whole, offset = "", 1
    while True:
        page = await box("read", path=path, offset=offset)
        assert box.overflow.truncate(page) == page
        if not (footer := re.search(r"\n\[Lines .* offset=(\d+)\.\]$", page)):
            return whole + page
        whole, offset = whole + page[: footer.start()], int(footer[1])


async def test_the_rest_of_long_output_can_be_read_in_a_later_session(root, home):
    text = "".join(f"line {n}\n" for n in range(5000)) + "x" * 200_000
    async with toolbox(root) as box:
        saved = re.search(r": (/\S+\.txt)", box.overflow.truncate(text))[1]
    put(home, {"settings.toml": DECOY})
    async with toolbox(root) as box:
        assert (await read_all(box, saved)).replace("x\nx", "xx") == text
        assert "line 2500" in await box("grep", pattern="line 2500", path=saved)
        for name, arguments in [
            ("read", {"path": f"{box.overflow.all}/../settings.toml"}),
            ("ls", {"path": str(box.overflow.folder)}),
            ("write", {"path": saved, "content": ""}),
        ]:
            with pytest.raises(ToolError, match="outside"):
                await box(name, **arguments)
    assert list(root.iterdir()) == []


async def test_read_handles_images_odd_bytes_and_endless_lines(root):
    put(root, {"shot": PNG, "latin.txt": b"caf\xe9\n", "empty": "", "min.js": "x" * 3_000_000 + "\nnext\n"})
    async with toolbox(root) as box:
        image = (await box.result("read", path="shot")).content[1].image
        assert (image.mime_type, image.data) == ("image/png", PNG)
        assert (await box("read", path="latin.txt")).startswith("caf\ufffd\n\n[This file is not UTF-8.")
        assert "empty" in await box("read", path="empty")
        page = await box("read", path="min.js")
        assert "Line 1 is cut" in page
        assert box.overflow.truncate(page) == page
        assert await box("read", path="min.js", offset=2) == "next\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "missing"}, "does not exist"),
        ({"path": "."}, "is a folder"),
        ({"path": "blob"}, "binary"),
        ({"path": "huge.png"}, "smaller copy"),
        ({"path": "text", "offset": 9}, "has 2 lines"),
        ({"path": "text", "limit": -1}, "limit"),
        ({"path": ".env"}, "protected"),
        ({"path": "~/.gitconfig"}, "outside the workspace"),
    ],
)
async def test_read_explains_what_it_cannot_do(root, arguments, message):
    put(root, {"blob": b"\0\1", "huge.png": PNG + bytes(4 << 20), "text": "a\nb\n", ".env": DECOY})
    async with toolbox(root) as box:
        with pytest.raises(ToolError, match=message):
            await box("read", **arguments)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"one\ntwo\nend", b"1\n2\n3\nEND\n!"),
        (b"\xef\xbb\xbfone\r\ntwo\r\nend", b"\xef\xbb\xbf1\r\n2\r\n3\r\nEND\r\n!"),
        (b"caf\xe9\none\r\ntwo\r\nend\n", b"caf\xe9\n1\r\n2\r\n3\r\nEND\n!\n"),
    ],
)
async def test_edit_keeps_line_ends_the_bom_and_bytes_that_are_not_utf8(root, before, after):
    put(root, {"file": before})
    async with toolbox(root) as box:
        await box("edit", path="@file", edits=edits(("end", "END\n!"), ("one\ntwo", "1\n2\n3")))
    assert (root / "file").read_bytes() == after


@pytest.mark.parametrize(
    ("second", "message"),
    [("absent", "not found"), ("b  b", "white space"), ("b", "more than once"), ("a\nb", "overlap")],
)
async def test_one_bad_replacement_changes_nothing(root, second, message):
    put(root, {"file": "a\nb\nb\n"})
    async with toolbox(root) as box:
        with pytest.raises(ToolError, match=message):
            await box("edit", path="file", edits=edits(("a", "A"), (second, "B")))
    assert (root / "file").read_text() == "a\nb\nb\n"


async def test_parallel_edits_of_one_file_all_land(root):
    put(root, {"file": "abcdef"})
    async with toolbox(root) as box, anyio.create_task_group() as tasks:
        for letter in "abcdef":
            tasks.start_soon(lambda old: box("edit", path="file", edits=edits((old, old.upper()))), letter)
    assert (root / "file").read_text() == "ABCDEF"


async def test_a_preview_shows_the_change_to_the_real_file_and_makes_none(root):
    put(root, {"Makefile": "old\n", ".env": DECOY})
    (root / "notes").symlink_to("Makefile")
    async with toolbox(root) as box:
        preview = await box.tools["write"].preview(Call("1", {"path": "notes", "content": "new\n"}))
        assert preview.text == "--- Makefile\n+++ Makefile\n@@ -1 +1 @@\n-old\n+new\n"
        assert (root / "Makefile").read_text() == "old\n"
        with pytest.raises(ToolError, match="protected"):
            await box.tools["write"].preview(Call("1", {"path": ".env", "content": ""}))
        await box("write", path="new/deep/file", content="é\r\n")
    assert (root / "new/deep/file").read_bytes() == "é\r\n".encode()


TEXT = st.text("ab\n", max_size=12)


@given(TEXT, TEXT, TEXT, TEXT)
def test_an_edit_of_a_windows_file_matches_that_of_a_clean_one(head, old, tail, new):
    def windows(text):
        return "\ufeff" + text.replace("\n", "\r\n")

    text, change = f"{head}<{old}{tail}\n", [(f"<{old}", new)]
    assert apply_edits(text, change) == f"{head}{new}{tail}\n"
    assert apply_edits(windows(text), change) == windows(apply_edits(text, change))


@settings(max_examples=25)
@given(TEXT, TEXT, st.sampled_from([0, 9]), st.sampled_from([1, 1, 1, 3000]))
def test_git_can_apply_every_diff(tmp_path_factory, old, new, margin, scale):
    numbered = "".join(f"{n}\n" for n in range(scale))
    before, after = "x\n" * margin + old + numbered, "x\n" * margin + new + numbered.replace("\n", "!\n")
    before, after = before + "y\n" * margin + old, after + "y\n" * margin + old
    folder = tmp_path_factory.mktemp("diff")
    put(folder, {"f": before})
    subprocess.run(
        ["git", "apply", "-p0", "--unidiff-zero"],
        input=diff("f", before, after),
        text=True,
        cwd=folder,
        check=True,
    )
    assert (folder / "f").read_text() == after
