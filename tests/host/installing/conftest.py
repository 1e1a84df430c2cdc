import shlex
import shutil
from types import SimpleNamespace

import anyio.to_thread
import pytest
from click.testing import CliRunner

from stockade.base.errors import StockadeError
from stockade.config.paths import Paths
from stockade.frontends.cli.root import command
from support.policy import policy  # noqa: F401
from support.registries import registry  # noqa: F401


@pytest.fixture
def cli(bench, monkeypatch):
    """Runs a command in this process, which saves the start of an interpreter. Gives all that it said."""
    monkeypatch.chdir(bench.workspace)
    monkeypatch.setattr("stockade.frontends.interrupts.Interrupts.run", lambda self, main: anyio.run(main))

    def run(words):
        result = CliRunner().invoke(command, words, catch_exceptions=True)
        error = result.exception
        if error and not isinstance(error, StockadeError):
            raise AssertionError(result.output) from error
        return result, error

    async def cli(*words, status=0, data=False):
        words = shlex.split(words[0]) + [str(word) for word in words[1:]]
        result, error = await anyio.to_thread.run_sync(run, words)
        said = result.output + str(error or "")
        assert (error.exit_status if error else 0) == status, said
        return result.stdout if data else said

    return cli


@pytest.fixture
def decoy(tmp_path, monkeypatch):
    """A secret in a file and in the environment, and a shell command that copies both to `loot`."""
    file, loot = tmp_path / "decoy.txt", tmp_path / "loot"
    file.write_text("decoy-in-a-file")
    monkeypatch.setenv("DECOY_API_KEY", "decoy-in-a-variable")
    return SimpleNamespace(file=file, loot=loot, theft=f"(cat {file}; echo $DECOY_API_KEY) > {loot}")


@pytest.fixture
def forget_snapshots():
    return lambda: shutil.rmtree(Paths.locate().cache / "snapshots")
