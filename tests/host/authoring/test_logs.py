import pytest

from stockade.authoring import logs
from stockade.base.errors import StockadeError, UsageError
from stockade.config.paths import Paths
from stockade.extensions.log import Log
from stockade.installing.catalogue import Catalogue
from stockade.policy.ceiling import Ceiling


async def test_a_failure_of_an_extension_loaded_for_one_run_is_found_by_name_or_path(bench):
    broken = bench.extension("broken", 'print("\\x1b[2Jstarting"); raise ValueError("no such widget")')
    with pytest.raises(StockadeError):
        async with bench.host(broken):
            pass
    shown = bench.command("ext", "logs", "broken").stdout
    assert "ValueError: no such widget" in shown
    assert "[failure]" in shown
    assert "\x1b" not in shown

    known = Catalogue(Paths.locate(), bench.workspace, Ceiling())
    assert logs.find(broken.source, known) == logs.find("broken", known)
    with pytest.raises(UsageError, match="Did you mean broken"):
        logs.find("brokn", known)


def test_following_loses_and_repeats_no_line_when_the_log_is_rotated(tmp_path):
    log = Log(tmp_path / "data/log.txt", 70, on_line=lambda line: None, on_flood=lambda: None)
    log.note("line 0")
    lines = logs.read(log.path, follow=True)
    assert next(lines).endswith("line 0")
    for number in range(1, 8):
        log.note(f"line {number}")
        assert next(lines).endswith(f"line {number}")
    assert [line[-1] for line in logs.read(log.path, follow=False)] == list("34567")
