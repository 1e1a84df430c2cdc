"""A command goes on working during a survey. Wherever its steps fall, its files do not become the user's."""

import os
import time
from functools import partial
from itertools import count

import pytest

from stockade.boundary.files.reach import plan
from support.tools import DECOY, open_workspace, put


class Command:
    """Stands in for a launch, whose keeper announces each write in a journal."""

    def __init__(self, root):
        self.root, self.surveyor = root, open_workspace(root).surveyor
        self.journal = root.parent / f"{root.name}.journal"
        self.journal.touch()
        self.surveyor.origins.follow(self.journal)

    def announce(self, name):
        # The host takes a time in the future for the moment of reading, so a slow test does not lose a claim.
        with self.journal.open("ab") as journal:
            journal.write(b"%d open %s\0" % (2 * time.time_ns(), os.fsencode(self.root / name)))

    def write(self, name):
        self.announce(name)
        put(self.root, {name: DECOY})

    def link(self, name):
        self.announce(name)
        (self.root / name).symlink_to("elsewhere")

    def remove(self, name):
        (self.root / name).unlink()

    def survey(self):
        return self.surveyor.survey([self.root])

    def protected(self, protection):
        reach = plan((), [self.root], (), protection)
        return [path.name for path in (*reach.frozen, *reach.hidden) if self.root in path.parents]


def between_looks(patch, path, steps):
    """Takes `steps[n]` just before the nth look at the path, and gives those that were not reached."""
    looks, lstat, left = count(), os.lstat, dict(steps)

    def look(named, **options):
        if os.fspath(named) == str(path) and (step := left.pop(next(looks), None)):
            step()
        return lstat(named, **options)

    patch.setattr(os, "lstat", look)
    return left


@pytest.mark.parametrize("by_user", [False, True])
def test_a_config_that_appears_after_a_survey_is_judged_by_the_next(root, by_user):
    command = Command(root)
    (root / "copy/.git").mkdir(parents=True)
    before = command.survey()
    put(root, {"copy/.git/config": ""}) if by_user else command.write("copy/.git/config")
    assert command.protected(before) == []
    assert command.protected(command.survey()) == ["config"] * by_user


@pytest.mark.parametrize(("name", "make"), [(".envrc", Command.write), (".env", Command.link)])
@pytest.mark.parametrize("gap", [1, 2, 1000])
def test_a_file_that_a_command_removes_and_makes_again_stays_its_own(root, monkeypatch, name, make, gap):
    for first in count():
        (folder := root / str(first)).mkdir()
        command = Command(folder)
        make(command, name)
        command.survey()
        command.surveyor.end_claims()
        command.surveyor.forget()
        steps = {first: partial(command.remove, name), first + gap: partial(make, command, name)}
        with monkeypatch.context() as patch:
            left = between_looks(patch, folder / name, steps)
            during = command.survey()
        for step in left.values():
            step()
        assert command.protected(during) + command.protected(command.survey()) == [], first
        command.surveyor.close()
        if first in left:
            break
    assert first > 2


def test_the_missing_target_of_the_users_link_is_frozen_as_soon_as_it_appears(root):
    (root / ".envrc").symlink_to("script")
    command = Command(root)
    before = command.survey()
    command.write("script")
    assert "script" in command.protected(before)


def test_the_end_of_a_command_does_not_disown_what_a_job_has_just_written(root):
    job = Command(root)
    job.announce(".mcp.json")
    job.survey()
    job.write(".envrc")
    job.surveyor.end_claims()
    # The control: a claim that the last survey knew of has ended.
    put(root, {".mcp.json": DECOY})
    assert job.protected(job.survey()) == [".mcp.json"]
