"""A prompt and a user change the same files at random, and the prompts are undone and redone at random."""

import itertools
import random
import shutil
from collections import Counter
from contextlib import closing, suppress

import pytest

from stockade.base.content import text_block
from stockade.base.errors import StockadeError
from stockade.features.undo import Recorder
from stockade.features.undo.history import ChangeHistory
from stockade.features.undo.merge import merge_lines
from stockade_protocol import pb
from support.trees import tree

PATHS = ["a", "b", "d/a", "d/b", "d/e/a"]


def scribble(rng, root, line):
    """Makes one change, in which any new text is `line`."""
    path = root / rng.choice([*PATHS, "d"])
    with suppress(OSError):
        action = rng.choice(["insert"] * 6 + ["replace", "drop", "remove", "link", "mode", "move"])
        if action == "remove":
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        elif action == "link":
            path.symlink_to("nowhere/at/all")
        elif action == "mode":
            path.chmod(rng.choice([0o755, 0o700]))
        elif action == "move":
            path.rename(root / rng.choice(PATHS))
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            lines = path.read_bytes().split(b"\n") if path.exists() else [b""]
            at = rng.randrange(len(lines) + 1)
            lines[at : at + (action != "insert")] = [] if action == "drop" else [line]
            path.write_bytes(b"\n".join(lines))


def users_lines(root):
    texts = (data for _, data in tree(root).values() if isinstance(data, bytes))
    return {line for data in texts for line in data.split(b"\n") if line.startswith(b"user")}


async def test_undo_and_redo_keep_every_line_that_the_user_wrote(bench):
    outcomes = Counter()
    async with bench.host() as host:
        env, root = host.env, host.env.workspace.root
        with closing(Recorder(env.workspace, host.paths, env.secrets, env.audit, pytest.fail)) as recorder:
            for seed in range(40):
                rng, numbers, session = random.Random(seed), itertools.count(), host.agents.store.create()
                # The lines that a prompt has removed or moved. Playing that prompt may do so again.
                touched = set()

                async def play(action, session=session):
                    return await recorder.use(
                        lambda view: action(ChangeHistory(view, recorder.store, session))
                    )

                for _ in range(14):
                    who = rng.choice(["user", "prompt", "prompt", "undo", "undo", "redo"])
                    before, lines = tree(root), users_lines(root)
                    if who == "user":
                        scribble(rng, root, b"user %d %d \xff\r" % (seed, next(numbers)))
                    elif who == "prompt":
                        message = pb.Message(role=pb.ROLE_USER, content=[text_block("Go")])
                        session.append(entry := pb.Entry(message=message))
                        for _ in range(rng.randrange(1, 4)):
                            async with recorder.recording(entry.id, "bash"):
                                lines = users_lines(root)
                                scribble(rng, root, rng.choice([b"", b"}", b"agent %d" % next(numbers)]))
                                touched |= lines - users_lines(root)
                            if rng.random() < 0.3:
                                scribble(rng, root, b"user %d %d" % (seed, next(numbers)))
                    else:
                        forth, back = (ChangeHistory.undo, ChangeHistory.redo)[:: 1 if who == "undo" else -1]
                        try:
                            done = await play(forth)
                        except StockadeError as error:
                            assert tree(root) == before, seed
                            outcomes[type(error).__name__] += 1
                            continue
                        outcomes[who] += bool(done.paths)
                        assert lines - users_lines(root) <= (touched if who == "redo" else set()), seed
                        if who == "undo" and rng.random() < 0.5:
                            after = tree(root)
                            await play(back)
                            assert tree(root) == before, seed
                            await play(forth)
                            assert tree(root) == after, seed
                session.release()
    assert min(outcomes[each] for each in ("undo", "redo", "UndoConflict")) >= 3, outcomes


def test_a_merge_keeps_both_sides_lines_and_brings_back_none_that_either_removed():
    merged = 0
    for seed in range(2000):
        rng = random.Random(seed)
        base = [b"line %d" % n for n in range(rng.randrange(1, 8))] + [b""] * rng.randrange(2)
        sides = [list(base), list(base)]
        for name, side in zip((b"ours", b"theirs"), sides, strict=True):
            for n in range(rng.randrange(3)):
                at = rng.randrange(len(side) + 1)
                side[at : at + rng.randrange(2)] = [b"%s %d" % (name, n)] * rng.randrange(2)
        if (result := merge_lines(*(b"\n".join(each) for each in (base, *sides)))) is not None:
            ours, theirs = map(set, sides)
            assert set(result.split(b"\n")) - {b""} == (ours & theirs | (ours | theirs) - set(base)) - {
                b""
            }, seed
            merged += 1
    assert 1000 < merged < 2000


@pytest.mark.parametrize(
    ("after", "before", "now", "expected"),
    [
        (b"a\nagent\n", b"a\n", b"a\nagent\nuser\n", b"a\nuser\n"),
        (b"a\nagent", b"a\nold", b"a\nagent\nuser", b"a\nold\nuser"),
        (b"agent\n", b"", b"agent\nuser\n", b"user\n"),
        (b"a\n", b"a\nb\n", b"a\nuser\n", b"a\nb\nuser\n"),
        (b"x\ny\n", b"", b"x\nuser\ny\n", None),
        (b"a\n\0b", b"\0b", b"a\n\0b\nuser", None),
    ],
)
def test_a_line_beside_the_prompts_stays_and_one_inside_it_conflicts(after, before, now, expected):
    assert merge_lines(after, before, now) == expected
