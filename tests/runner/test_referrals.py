"""What the keeper tells the referee."""

from types import SimpleNamespace

import pytest

from stockade_runner.linux.supervisor import referrals

SECOND = 1_000_000_000


@pytest.mark.parametrize(("delays", "times"), [([0], [0]), ([2, 0], [0, 2]), ([2] * 9, [0, 2, 4, 6])])
def test_a_write_is_announced_again_if_the_host_was_slow_to_take_it_in(monkeypatch, delays, times):
    now, records, pending = 0, [], iter(delays)

    def deliver(verb, path, record):
        nonlocal now
        records.append(record)
        now += next(pending) * SECOND

    keeper = referrals.Referrals({}, {}, pytest.fail, None)
    monkeypatch.setattr(referrals, "time", SimpleNamespace(time_ns=lambda: now))
    monkeypatch.setattr(keeper, "_ask", deliver)
    keeper._record("rename", "/project/config")
    assert records == [b"%d rename /project/config\0" % (each * SECOND) for each in times]
