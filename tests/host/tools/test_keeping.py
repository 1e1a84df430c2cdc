"""The file tools change no byte, and nothing about a file, that they were not asked to change."""

import os
import random
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.tool import ToolError
from stockade.boundary.secrets import REDACTED, Scrubber
from stockade.tools.alignment import shared_lines
from stockade.tools.edits import apply_edits, changed_lines, diff, plain, rewrite
from support.tools import put, toolbox

LIVE, TEST = "decoy-live-4f9d2c7a81", "decoy-test-0b3e"
SCRUBBER = Scrubber({LIVE: REDACTED, TEST: REDACTED})
CONFIG = f'[live]\nkey = "{LIVE}"\n[test]\nkey = "{TEST}"\n'


def edits(*pairs):
    return [{"oldText": old, "newText": new} for old, new in pairs]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[test]", "[trial]", CONFIG.replace("[test]", "[trial]")),
        ('[test]\nkey = "[redacted]"', '[test]\nid = "[redacted]"', CONFIG.replace("t]\nkey", "t]\nid")),
        ('"[redacted]"\n[test]', "env()\n[test]", CONFIG.replace(f'"{LIVE}"', "env()")),
    ],
)
def test_a_file_with_secrets_is_edited_or_rewritten_as_it_was_shown(old, new, expected):
    assert apply_edits(CONFIG, [(old, new)], SCRUBBER) == expected
    if "[trial]" not in new:
        assert rewrite(CONFIG, SCRUBBER.text(expected), SCRUBBER) == expected


def test_secrets_that_look_alike_follow_their_sections():
    swapped = f'[test]\nkey = "{TEST}"\n[live]\nkey = "{LIVE}"\n'
    assert rewrite(CONFIG, SCRUBBER.text(swapped), SCRUBBER) == swapped


@pytest.mark.parametrize(
    "content",
    [
        'a = "[redacted]"\nb = "[redacted]"\n',
        '[other]\nkey = "[redacted]"\n',
        SCRUBBER.text(CONFIG) + "third = [redacted]\n",
    ],
)
def test_a_marker_that_could_be_either_secret_is_refused(content):
    with pytest.raises(ToolError, match="cannot tell which"):
        rewrite(CONFIG, content, SCRUBBER)


@pytest.mark.parametrize(("old", "message"), [(LIVE[:12], "not found"), ('ted]"\n[test', "a part of")])
def test_an_edit_cannot_match_a_part_of_a_secret(old, message):
    with pytest.raises(ToolError, match=message):
        apply_edits(CONFIG, [(old, "x")], SCRUBBER)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
async def test_two_encodings_are_never_mixed_in_one_file(root, encoding):
    put(root, {"file": (before := "café\nx\n".encode(encoding))})
    async with toolbox(root) as box:
        with pytest.raises(ToolError, match="not UTF-8"):
            await box("edit", path="file", edits=edits(("x", "né")))
        with pytest.raises(ToolError, match="not UTF-8"):
            await box("write", path="file", content="caf\ufffd\ny\n")
    assert (root / "file").read_bytes() == before


async def test_a_write_keeps_the_bom_and_the_end_of_each_line(root):
    put(root, {"mixed": "\ufeffa\r\nb\nc\r\nd\n", "unix": "a\n"})
    async with toolbox(root) as box:
        await box("write", path="mixed", content="a\nnew\nb\nC\nd\n")
        assert (root / "mixed").read_bytes().decode() == "\ufeffa\r\nnew\r\nb\nC\r\nd\n"
        await box("edit", path="mixed", edits=edits(("new\nb\nC\n", "NEW\nb\nc\n")))
        assert (root / "mixed").read_bytes().decode() == "\ufeffa\r\nNEW\r\nb\nc\r\nd\n"
        await box("write", path="unix", content="a\r\n")
        assert "keeps its CRLF" in await box("write", path="unix", content="a\n")
    assert (root / "unix").read_bytes() == b"a\r\n"


TEXT = st.lists(st.sampled_from(["a", "b", "\n", "\r\n"]), max_size=14).map("".join)


@given(TEXT, TEXT, st.sampled_from(["", "\ufeff"]))
def test_a_rewrite_has_the_new_text_and_an_unchanged_one_has_the_old_bytes(old, new, bom):
    assert plain(rewrite(bom + old, new)) == plain(new)
    assert rewrite(bom + old, plain(old)) == bom + old


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("new", ["", "much longer than it was"])
async def test_an_edit_keeps_hard_links_attributes_and_the_mode(root, linked, new):
    put(root, {"file": "old text\n"})
    file = root / "file"
    file.chmod(0o751)
    os.setxattr(file, "user.origin", b"kept")
    if linked:
        os.link(file, root / "twin")
    async with toolbox(root) as box:
        await box("edit", path="file", edits=edits(("old", new)))
    assert [path.read_text() for path in root.iterdir()] == [f"{new} text\n"] * (1 + linked)
    assert (file.stat().st_mode & 0o7777, file.stat().st_nlink) == (0o751, 1 + linked)
    assert os.getxattr(file, "user.origin") == b"kept"


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        (unicodedata.normalize("NFD", "été/résumé.txt"), "été/résumé.txt"),
        ("résumé.txt", unicodedata.normalize("NFD", "résumé.txt")),
        ("Screenshot at 9.41\u202fAM.txt", "Screenshot at 9.41 AM.txt"),
        ("Capture d\u2019écran.txt", "Capture d'écran.txt"),
    ],
)
async def test_a_name_is_found_however_it_is_stored_and_gets_no_twin(root, stored, typed):
    put(root, {stored: "old\n"})
    async with toolbox(root) as box:
        assert await box("read", path=typed) == "old\n"
        assert await box("find", pattern=typed) == stored
        await box("write", path=typed, content="new\n")
    files = {str(path.relative_to(root)): path.read_text() for path in root.rglob("*.txt")}
    assert files == {stored: "new\n"}


async def test_a_missing_file_is_answered_with_the_nearest_name_that_is_not_protected(root):
    put(root, {"README.md": "", ".env": "TOKEN=decoy"})
    async with toolbox(root) as box:
        with pytest.raises(ToolError, match=r"Did you mean README\.md"):
            await box("edit", path="readme.md", edits=edits(("a", "b")))
        with pytest.raises(ToolError, match=r"does not exist\.$"):
            await box("read", path="env")


async def test_grep_says_what_it_did_not_search(root):
    wide = "the needle is here".encode("utf-16")
    put(root, {"wide.txt": wide, ".env": "needle=1", "blob": b"\0needle", "old.txt": b"caf\xe9"})
    put(root, {".gitignore": "build/\n", "build/out": "needle", "../outside": "needle"})
    (root / "link").symlink_to("../outside")
    async with toolbox(root) as box:
        assert (await box("grep", pattern="needle|é")).splitlines() == [
            "No matches.",
            "",
            "[Not searched, being protected: .env]",
            "[Not searched, being ignored by git: build/]",
            "[Not searched, being a link (give it as path to search it): link]",
            "[Not searched, being binary: blob]",
            "[Not searched, being not UTF-8 (only ASCII can match): old.txt]",
            "[Not searched, being UTF-16 or UTF-32 (convert it with iconv): wide.txt]",
        ]
        assert "UTF-16" in await box("grep", pattern="needle", path="wide.txt")
        assert ".env" not in await box("grep", pattern="needle", glob="*.txt")


@pytest.mark.parametrize("distinct", [1, 7, 24_000])
def test_two_changes_far_apart_give_a_diff_of_those_two_places(distinct):
    lines = [f"line {at % distinct}\n" for at in range(24_000)]
    changes = diff("f", "".join(["a\n", *lines, "b\n"]), "".join(["b\n", *lines, "a\n"]))
    assert changed_lines(changes)[2:] == ["-a", "+b", "-b", "+a"]
    assert len(changes.splitlines()) == 14


@pytest.mark.parametrize("seed", range(4))
def test_shared_lines_match_and_are_in_order_however_much_differs(seed):
    chance = random.Random(seed)
    old, new = ([str(chance.randrange(40)) for _ in range(chance.randrange(900))] for _ in range(2))
    pairs = shared_lines(old, new)
    assert pairs
    assert all(old[x] == new[y] for x, y in pairs)
    assert all(list(side) == sorted(set(side)) for side in zip(*pairs, strict=True))
