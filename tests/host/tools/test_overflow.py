import os

from hypothesis import given
from hypothesis import strategies as st

from stockade.config.paths import Paths
from stockade.tools.overflow import Overflow


def test_long_output_keeps_its_head_and_tail_and_is_saved_whole():
    overflow, text = Overflow(Paths.locate()), "".join(f"{n}\n" for n in range(5000))
    lines = overflow.truncate(text).split("\n")
    assert lines[:500] + lines[501:] == [str(n) for n in (*range(500), *range(4501, 5000))]
    (saved,) = overflow.folder.iterdir()
    assert str(saved) in lines[500]
    assert saved.read_text() == text


@given(st.text("aé😀\n", max_size=40), st.integers(1, 30), st.integers(1, 20), st.integers(100, 400))
def test_the_result_is_within_the_limits_and_text_that_fits_is_untouched(piece, times, lines, size):
    overflow, text = Overflow(Paths.locate()), piece * times
    result = overflow.truncate(text, lines, size, save=False)
    assert len(result.splitlines()) <= lines
    assert len(result.encode()) <= size
    assert (result == text) == (len(text.splitlines()) <= lines and len(text.encode()) <= size)
    assert not overflow.folder.exists()


def test_old_files_are_pruned():
    overflow = Overflow(Paths.locate())
    for word in ("old", "recent"):
        overflow.truncate(f"{word}\n" * 2000)
    os.utime(next(file for file in overflow.folder.iterdir() if "old" in file.read_text()), (0, 0))
    overflow.truncate("new\n" * 2000)
    assert {file.read_text().split()[0] for file in overflow.folder.iterdir()} == {"recent", "new"}


def test_a_failure_to_save_is_said_and_loses_only_the_middle(home):
    (home / "overflow").write_text("in the way")
    assert "could not be saved" in Overflow(Paths.locate()).truncate("line\n" * 2000)
