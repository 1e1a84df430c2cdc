"""How often an idle tree is looked at."""

from types import SimpleNamespace

import pytest

from stockade_runner.linux.supervisor import limits
from stockade_runner.linux.supervisor.plan import LaunchPlan


@pytest.mark.parametrize(("events", "longest"), [("populated 1", 60), ("populated 0", 0.5), (None, 0.5)])
def test_the_watchdog_rests_only_while_a_cgroup_holds_the_tree(tmp_path, monkeypatch, events, longest):
    (tmp_path / "cgroup.events").write_text(f"{events}\n")
    clock, size = [0.0], [1]
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(limits.Cgroup, "create", lambda plan: events and limits.Cgroup(str(tmp_path)))
    tree = SimpleNamespace(members=lambda: [1], memory=lambda members=None, exact=True: size[0])
    plan = LaunchPlan()
    plan.memory_bytes = 100
    watchdog = limits.Watchdog(plan)

    def look():
        clock[0] += watchdog.milliseconds_left() / 1000 + 1e-6
        assert watchdog.exceeded(tree) is None
        return watchdog.milliseconds_left() / 1000

    assert [look() for _ in range(30)][-1] == pytest.approx(longest)
    size[0] += 1
    assert look() == pytest.approx(0.05)


def test_a_launch_without_limits_is_never_looked_at():
    assert limits.Watchdog(LaunchPlan()).milliseconds_left() is None
