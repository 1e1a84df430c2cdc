"""Which files count as credentials. The error rates here are the ones that docs/secrets.md publishes."""

import os
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.boundary.files.credentials import Credentials
from stockade.policy.credential_files import NameSays, is_credential
from support.labelled import samples
from support.tools import put

PROJECT = Path(__file__).parents[4]
MANUAL = (PROJECT / "docs/secrets.md").read_text()


def is_hidden(path):
    return Credentials().may_match(path.name) and Credentials().match(str(path))


@pytest.mark.parametrize(("title", "name"), [("Tuning set", "tuning.txt"), ("Held-out set", "held_out.txt")])
def test_the_manual_gives_the_error_rates_on_the_labelled_sets(tmp_path, title, name):
    verdicts = {True: [], False: []}
    for number, (path, content, secret) in enumerate(samples(name)):
        put(tmp_path / str(number), {path: content})
        verdicts[secret].append(is_hidden(tmp_path / str(number) / path))
    cells = [
        f"{wrong} of {len(some)} ({wrong / len(some):.0%})"
        for secret, some in verdicts.items()
        for wrong in [some.count(not secret)]
    ]
    assert f"| {title} | {cells[0]} | {cells[1]} |" in MANUAL


@pytest.mark.parametrize("top", [sysconfig.get_path("purelib"), PROJECT / "sdk/adapters/pi/node_modules"])
def test_fewer_than_one_installed_file_in_two_thousand_looks_like_a_credential(top):
    files = [os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names]
    if not files:
        pytest.skip(f"{top} is not installed; `make lint` installs it")
    assert len(list(filter(Credentials().match, files))) < len(files) / 2000


@given(
    st.sampled_from([".env", "master.key", ".netrc", "id_rsa", "prod.tfstate"]),
    st.lists(st.sampled_from(["~", ".bak", ".old", ".orig", " copy", ".2", "_backup"]), max_size=1).map(
        "".join
    ),
    st.booleans(),
)
def test_a_backup_of_a_credential_is_one_too(tmp_path, name, ending, upper):
    name = (name + ending).upper() if upper else name + ending
    put(tmp_path, {name: "opensesame"})
    assert is_hidden(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_secret_is_found_however_the_file_was_saved(tmp_path, encoding):
    put(tmp_path, {"app.ini": "; café\r\npassword = Maple4821!\r\n".encode(encoding)})
    assert is_hidden(tmp_path / "app.ini")


@given(
    st.lists(st.sampled_from([b"key", b"PASS", b"://", b"@", b"\0", b"\xff", b'"', b"=", b" ", b"a1B2c3"]))
)
def test_any_content_gets_a_verdict_and_a_suspect_name_never_weakens_it(pieces):
    content = b"".join(pieces)
    example, suspect = (is_credential("x", says, content) for says in (NameSays.EXAMPLE, NameSays.SUSPECT))
    assert suspect or not example


def test_a_pipe_is_never_opened(tmp_path):
    os.mkfifo(tmp_path / "secrets.json")
    assert not is_hidden(tmp_path / "secrets.json")
