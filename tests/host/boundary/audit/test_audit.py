import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from stockade.base.errors import StockadeError
from stockade.boundary.audit.log import MAX_RECORD_BYTES, AuditLog, read_records, verify

WRITER = """
import pathlib, sys
from stockade.boundary.audit.log import AuditLog
log = AuditLog(pathlib.Path(sys.argv[1]), str, rotate_bytes=20_000, keep=10_000)
for index in range(int(sys.argv[2])):
    log.record("tool", "allow", actor="process")
    if index == 20:
        print(flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "audit.jsonl"


def fill(path, count, **options):
    log = AuditLog(path, str, **options)
    for index in range(count):
        log.record("tool", "allow", actor="model", subject=f"call {index}")


def records(path):
    return list(read_records(path, pytest.fail))


def test_no_secret_reaches_the_log_wherever_it_is_and_however_it_is_cut(path):
    secret = 'decoy"kéy-0123456789'
    log = AuditLog(path, lambda text: text.replace(secret, "[redacted]"))
    log.record(
        "a", "deny", actor=secret, subject="x" * 1490 + secret + "y" * 5000, deep={secret: [secret.encode()]}
    )
    assert "decoy" not in path.read_text()
    assert records(path)[0]["detail"] == {"deep": {"[redacted]": ["[redacted]"]}}
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_record_is_one_bounded_line_whatever_it_is_given(path):
    huge = "😀" * 100_000 + "\n\ud800"
    fields = dict.fromkeys(["actor", "subject", "rule", "approver", "session"], huge)
    AuditLog(path, str).record(huge, huge, **fields, many=[huge] * 100, odd=float("nan"))
    assert path.stat().st_size < MAX_RECORD_BYTES
    assert verify(path).records == 1


TAMPERING = {
    "edited": lambda lines: [*lines[:2], lines[2].replace("allow", "deny"), *lines[3:]],
    "last edited": lambda lines: [*lines[:-1], lines[-1].replace("model", "other")],
    "removed": lambda lines: lines[:2] + lines[3:],
    "first removed": lambda lines: lines[1:],
    "last removed": lambda lines: lines[:-1],
    "last cut": lambda lines: [*lines[:-1], lines[-1][:50]],
    "emptied": lambda lines: [],
    "reordered": lambda lines: [lines[0], lines[2], lines[1], *lines[3:]],
    "repeated": lambda lines: [*lines, lines[-1]],
    "added to": lambda lines: [*lines, "note"],
}


@pytest.mark.parametrize("how", TAMPERING)
def test_tampering_is_found_and_later_records_do_not_hide_it(path, how):
    fill(path, 5)
    assert verify(path).records == 5
    path.write_text("".join(TAMPERING[how](path.read_text().splitlines(keepends=True))))
    for _ in range(2):
        with pytest.raises(StockadeError, match="does not verify"):
            verify(path)
        fill(path, 1)


@pytest.mark.parametrize(("written", "kept"), [(1, 2), (100, 2), (-1, 3), (None, 3)])
def test_the_chain_goes_on_after_a_writer_died_at_any_point(path, written, kept):
    fill(path, 2)
    before, head = path.read_bytes(), path.with_suffix(".head").read_bytes()
    fill(path, 1)
    path.write_bytes(before + path.read_bytes()[len(before) :][:written])
    path.with_suffix(".head").write_bytes(head)
    assert verify(path).records == kept
    fill(path, 1)
    assert verify(path).records == kept + 1


@pytest.mark.parametrize("kept", [3, 0])
@pytest.mark.parametrize("head", [None, b"", b"damaged"])
def test_cutting_the_end_and_deleting_the_head_is_found_and_later_records_do_not_hide_it(path, head, kept):
    fill(path, 5)
    assert verify(path).records == 5
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:kept]))
    file = path.with_suffix(".head")
    file.unlink() if head is None else file.write_bytes(head)
    for _ in range(2):
        with pytest.raises(StockadeError, match=r"audit\.head"):
            verify(path)
        fill(path, 1)


def test_rotation_bounds_the_log_and_a_missing_file_is_found(path):
    fill(path, 100, rotate_bytes=2000, keep=3)
    rotated = sorted(path.parent.glob("audit.0*.jsonl"))
    assert len(rotated) == 3
    assert records(path)[-1]["seq"] == 100
    assert verify(path).records == len(records(path)) < 100
    rotated[0].unlink()
    with pytest.raises(StockadeError, match="removed"):
        verify(path)


def test_processes_and_threads_share_one_chain_and_a_killed_one_does_not_break_it(path):
    def start(count):
        return subprocess.Popen([sys.executable, "-c", WRITER, path, str(count)], stdout=subprocess.PIPE)

    with start(200) as first, start(200) as second, start(100_000) as victim, ThreadPoolExecutor(3) as pool:
        victim.stdout.readline()
        threads = [pool.submit(fill, path, 100) for _ in range(3)]
        verify(path)
        victim.kill()
        # Leaving the block would close their pipes while they may have yet to print.
        first.wait()
        second.wait()
    assert [first.returncode, second.returncode, *(thread.result() for thread in threads)] == [
        0,
        0,
        *[None] * 3,
    ]
    fill(path, 1)
    actors = [record["actor"] for record in records(path)]
    assert actors.count("model") == 301
    assert verify(path).records == len(actors) > 721


def test_a_log_that_cannot_be_written_is_an_error(path):
    path.mkdir(parents=True)
    with pytest.raises(StockadeError, match="Cannot write the audit log"):
        fill(path, 1)


def test_each_record_is_versioned_json_that_names_the_one_before(path):
    fill(path, 2)
    first, second = map(json.loads, path.read_text().splitlines())
    assert (second["v"], second["seq"], second["prev"]) == (1, 2, first["hash"])


@pytest.mark.parametrize("length", [10, 3000])
def test_a_long_input_does_not_push_out_the_call_or_who_rewrote_it(path, length):
    given = {"command": "echo " + "語" * length}
    AuditLog(path, str).record("tool", "allow", actor="model", call="c1", input=given, rewritten_by=["tidy"])
    [record] = read_records(path, pytest.fail)
    assert (record["detail"]["call"], record["detail"]["rewritten_by"]) == ("c1", ["tidy"])
