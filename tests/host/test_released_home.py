"""What users stored with an earlier release opens whole."""

import json
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

from support.model_server import call

WRITTEN_IN = "/tmp/released/project"
SECRET = "decoy-weather-5d1c9e72"


def unpack(bench, cache):
    """Puts the stored files in place. Only the project's path changes, and the audit log not at all."""
    folders = {"home": bench.home, "project": bench.workspace, "cache": cache}
    project = str(bench.workspace.resolve())
    for name, text in tomllib.loads(Path(__file__).with_name("home_0_1_0.toml").read_text("utf-8")).items():
        folder, _, rest = name.partition("/")
        file = folders[folder] / rest
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.suffix == ".db":
            with closing(sqlite3.connect(file)) as database, database:
                database.executescript(text)
                for table in ("sessions", "input_history"):
                    database.execute(f"UPDATE {table} SET workspace = ?", [project.encode()])
        else:
            file.write_text(text.replace(WRITTEN_IN, project) if rest == "trust.toml" else text, "utf-8")
        file.chmod(0o600)


def test_a_home_written_by_the_first_release_opens_whole(bench, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(bench.folder / "cache"))
    # If the stored code were not accepted, fetching it again must fail without using the network.
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{bench.folder}/missing/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://")
    unpack(bench, bench.folder / "cache")
    notes, log = bench.workspace / "notes.txt", bench.home / "audit.jsonl"
    old_log, old_lock = log.read_text(), (bench.home / "extensions.lock").read_text()
    (bench.workspace / "key.md").write_text(SECRET)

    steps = call("count", path=str(notes)), call("write", path="notes.txt", content="new\n")
    with bench.model(*steps, call("read", path="key.md"), "Done.") as server:
        flags = "--model", server.model, "--allow", "count", "--allow", "write"
        done = bench.command(*flags, "-c", "-p", "/greet Ada")
        assert done.returncode == 0, done.stderr
    said = [message.text for message in server.requests[-1].messages if message.text]
    assert said[-8:] == [
        "Count the notes.",
        "one\ntwo\n",
        "total 2, call 1",
        "It has two lines: café.",
        "Greet Ada for the project.",  # the project is still trusted
        "total 4, call 2",  # the extension has its grant, its storage and its data folder
        "Wrote notes.txt.",  # the old session's read still counts
        "[redacted]",  # the secret's value is known
    ]

    assert "WEATHER_KEY" in bench.command("secret", "list").stdout
    assert json.loads((bench.home / "extensions.lock").read_text()) == json.loads(old_lock)
    assert log.read_text().startswith(old_log)
    assert len(log.read_text()) > len(old_log)
    assert bench.command("audit", "verify").returncode == 0
