"""Gives a test a team's policy, without touching this machine's /etc."""

import shutil
import subprocess

import pytest

from stockade.config import team
from stockade.config.team import read_ceiling


class Policies:
    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch
        monkeypatch.setattr(team, "MACHINE", folder / "policy.toml")

    def machine(self, text):
        """In place of /etc/stockade/policy.toml, for this process only."""
        team.MACHINE.write_text(text)
        return read_ceiling()

    def extra(self, text):
        """STOCKADE_POLICY, which the installed command sees too."""
        self._monkeypatch.setenv(team.VARIABLE, str(self.write_extra(text)))
        return read_ceiling()

    def write_extra(self, text):
        file = self.folder / "user" / "more.toml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
        return file


@pytest.fixture
def policy(tmp_path_factory, monkeypatch):
    return Policies(tmp_path_factory.mktemp("team"), monkeypatch)


class Key:
    """Made and used by the real ssh-keygen."""

    def __init__(self, file, kind="ed25519"):
        if not shutil.which("ssh-keygen"):
            pytest.skip("ssh-keygen is not installed")
        self._file = file
        size = ["-b", "2048"] * (kind == "rsa")
        subprocess.run(
            ["ssh-keygen", "-q", "-t", kind, *size, "-N", "", "-C", "team", "-f", file], check=True
        )
        self.public = file.with_suffix(".pub").read_text().strip()

    def sign(self, content_hash, namespace="stockade"):
        sign = ["ssh-keygen", "-Y", "sign", "-f", self._file, "-n", namespace]
        return subprocess.run(
            sign, input=f"{content_hash}\n", capture_output=True, text=True, check=True
        ).stdout
