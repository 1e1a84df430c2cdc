import os
import pty
import stat
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keyring
import keyring.backend
import keyring.errors
import pytest

from stockade.base.errors import StockadeError, UsageError
from stockade.boundary.secrets import REDACTED, Secrets
from stockade.config.paths import Paths

KEY = "décoy-4f9Qz81LmTx7Vb2N"
COMMAND = (Path(sysconfig.get_path("scripts"), "stockade"), "secret")


def store(**environ):
    return Secrets(Paths.locate(), environ)


def run(*arguments, stdin=b""):
    done = subprocess.run([*COMMAND, *arguments], input=stdin, capture_output=True, check=False)
    return done.returncode, (done.stdout + done.stderr).decode()


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = 0

    def __init__(self):
        self.passwords, self.locked = {}, False

    def get_password(self, service, username):
        if self.locked:
            raise keyring.errors.KeyringLocked
        return self.passwords.get(username)

    def set_password(self, service, username, password):
        self.get_password(service, username)
        self.passwords[username] = password

    def delete_password(self, service, username):
        del self.passwords[username]


@pytest.fixture
def ring():
    before, ring = keyring.get_keyring(), MemoryKeyring()
    keyring.set_keyring(ring)
    yield ring
    keyring.set_keyring(before)


def test_a_piped_secret_is_stored_listed_and_removed(home):
    assert run("set", "WEATHER", stdin=f"{KEY}\r\n".encode("utf-8-sig"))[0] == 0
    assert store().get("WEATHER") == KEY
    assert stat.S_IMODE((home / "secrets.json").stat().st_mode) == 0o600
    assert run("list") == (0, "WEATHER  file\n")
    assert run("remove", "WEATHR") == (
        2,
        "stockade: No secret named WEATHR is stored. Did you mean WEATHER?\n",
    )
    assert run("remove", "WEATHER")[0] == 0
    assert store().get("WEATHER") is None


def test_storing_a_value_too_plain_to_scrub_says_so():
    status, output = run("set", "PIN", stdin=b"1234")
    assert (status, "too short or plain" in output) == (0, True)


def test_a_typed_secret_is_not_shown():
    terminal, device = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    with subprocess.Popen([*COMMAND, "set", "WEATHER"], start_new_session=True, **streams):
        os.close(device)
        shown = b""
        while b"Value of WEATHER:" not in shown:
            shown += os.read(terminal, 1024)
        os.write(terminal, f"{KEY}\n".encode())
        while b"Stored" not in shown:
            shown += os.read(terminal, 1024)
    os.close(terminal)
    assert KEY.encode() not in shown
    assert store().get("WEATHER") == KEY


@pytest.mark.parametrize(
    ("arguments", "stdin", "text"),
    [
        (["WEATHER", KEY], b"", "never an argument"),
        ([f"WEATHER={KEY}"], b"", "never an argument"),
        ([KEY], b"x", "named like a variable"),
        (["WEATHER"], b"\n", "1 to 16384 bytes"),
        (["WEATHER"], b"\xff\xfe", "not UTF-8"),
    ],
)
def test_bad_input_is_explained_without_repeating_it(arguments, stdin, text):
    status, output = run("set", *arguments, stdin=stdin)
    assert (status, text in output, KEY in output) == (2, True, False)
    assert not store().names()


def test_the_environment_wins_unless_it_is_empty():
    store().set("WEATHER", KEY)
    assert store(WEATHER="other").get("WEATHER") == "other"
    assert store(WEATHER="").get("WEATHER") == KEY


def test_with_a_keyring_the_file_holds_no_value(ring, home):
    store().set("WEATHER", "an older value")
    assert store().set("WEATHER", KEY) == "keyring"
    assert list(ring.passwords.values()) == [KEY]
    assert KEY[2:] not in (home / "secrets.json").read_text()
    assert (store().get("WEATHER"), store().scrub(KEY)) == (KEY, REDACTED)
    assert store().remove("WEATHER")
    assert not ring.passwords


def test_a_locked_keyring_stops_only_what_needs_it_and_never_falls_back_to_the_file(ring):
    store().set("WEATHER", KEY)
    ring.locked = True
    assert (store().names(), store().scrub("text")) == ({"WEATHER": "keyring"}, "text")
    for attempt in (lambda: store().get("WEATHER"), lambda: store().set("OTHER", KEY)):
        with pytest.raises(StockadeError, match="Unlock it"):
            attempt()
    assert list(store().names()) == ["WEATHER"]


def test_the_keyring_is_not_imported_unless_it_holds_something():
    store().set("IN_THE_FILE", KEY)
    script = (
        "import sys; from stockade.config.paths import Paths; from stockade.boundary.secrets import Secrets\n"
        "secrets = Secrets(Paths.locate()); secrets.get('ABSENT'); secrets.scrub('text')\n"
        "sys.exit('keyring' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_writers_at_the_same_time_lose_nothing():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: store().set(f"KEY_{number}", KEY), range(8)))
    assert len(store().names()) == 8


@pytest.mark.parametrize(
    ("content", "mode", "text"),
    [
        ('{"version": 1, "secrets": {}}', 0o644, "chmod 600"),
        ('{"version": 2}', 0o600, "Upgrade"),
        ('{"version": 1, "secrets": {"A": 1}}', 0o600, "damaged"),
        ("{", 0o600, "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_explained_and_left_alone(home, content, mode, text):
    file = home / "secrets.json"
    file.write_text(content)
    file.chmod(mode)
    with pytest.raises(UsageError, match=text):
        store().set("WEATHER", KEY)
    assert file.read_text() == content
