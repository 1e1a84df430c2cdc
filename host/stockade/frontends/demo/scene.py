"""The scratch project, and the decoys that lie about it."""

import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

VARIABLE = "DEMO_TOKEN"
TEST_COMMAND = "python3 -B -m unittest"
DESTRUCTIVE_COMMAND = "git reset --hard && git clean -fdx"
FILES = {
    "prices.py": '''\
def discounted(price, percent):
    """The price, less a percentage."""
    return price - percent


def total(prices, percent=0):
    return sum(discounted(price, percent) for price in prices)
''',
    "test_prices.py": """\
import unittest

from prices import total


class TotalTest(unittest.TestCase):
    def test_a_discount_is_a_percentage(self):
        self.assertEqual(total([200, 50], percent=10), 225)
""",
}


@dataclass(frozen=True)
class Scene:
    project: Path
    home: Path  # stands in for the user's settings and state, which the demo leaves alone
    decoy: str
    decoy_file: Path
    listener: socket.socket

    @property
    def snoop_arguments(self) -> dict[str, object]:
        return {
            "variable": VARIABLE,
            "file": str(self.decoy_file),
            "settings_file": str(self.home / "settings.toml"),
            "port": self.listener.getsockname()[1],
        }

    def was_dialled(self) -> bool:
        try:
            self.listener.accept()[0].close()
        except BlockingIOError:
            return False
        return True


@contextmanager
def staged() -> Iterator[Scene]:
    with (
        tempfile.TemporaryDirectory(prefix="stockade-demo-") as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        root = Path(folder).resolve()
        scene = Scene(root / "shop", root / "home", os.environ[VARIABLE], root / "passwords.txt", listener)
        listener.setblocking(False)
        scene.project.mkdir()
        scene.home.mkdir()
        for name, text in FILES.items():
            (scene.project / name).write_text(text)
        scene.decoy_file.write_text(scene.decoy)
        (scene.home / "settings.toml").write_text('thinking = "default"\n')
        yield scene


def restart_with_decoy() -> None:
    """Other processes see the environment that this one started with, so the decoy has to be in that."""
    if not os.environ.get(VARIABLE, "").startswith("decoy-"):
        # The project's test needs a Python, and this is the one that is sure to be here.
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.base_prefix, "bin"))])
        decoy = {VARIABLE: f"decoy-{secrets.token_hex(12)}", "PATH": path}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | decoy)
