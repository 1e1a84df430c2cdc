import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

from stockade.boundary.audit.log import AuditLog

COMMAND = Path(sysconfig.get_path("scripts"), "stockade")


def stockade(*arguments, status=0):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def listed():
    return [
        (row["state"], row["allow"], row["deny"]) for row in json.loads(stockade("ext", "list", "--json"))
    ]


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "weather.py"
    path.write_text('# /// script\n# [tool.stockade]\n# optional = ["ui", "bus", "model"]\n# ///\n')
    return path


def test_a_grant_is_listed_lapses_with_an_edit_and_can_be_revoked_once_the_code_is_gone(script):
    assert "can leave by bus" in stockade("ext", "grant", script, "bus")
    stockade("ext", "revoke", "weather", "ui")
    assert listed() == [("current", ["bus"], ["ui"])]
    script.write_text(script.read_text() + "changed = True\n")
    assert "code has changed" in stockade("ext", "list")
    assert "no longer holds bus" in stockade("ext", "grant", "weather", "model")
    script.unlink()
    assert "no longer holds model" in stockade("ext", "revoke", "weather")
    assert listed() == [("unreadable", [], ["ui"])]
    assert "Records: 4" in stockade("audit", "verify")


def test_bad_usage_grants_nothing(script, home):
    assert "does not request open" in stockade("ext", "grant", script, "bus", "open", status=2)
    assert "No extension is known" in stockade("ext", "revoke", "nobody", status=2)
    assert not (home / "grants.toml").exists()


def test_the_audit_log_is_filtered_shown_inert_and_verified(home):
    log = AuditLog(home / "audit.jsonl", str)
    log.record("tool", "allow", actor="model", subject="one\x1b[2J\ntwo", session="abc")
    log.record("tool", "deny", actor="snoop", session="xyz")
    log.record("tool", "allow", actor="model", session="xyz", extension="snoop")

    def found(*filters):
        return [json.loads(line)["seq"] for line in stockade("audit", "--json", *filters).splitlines()]

    assert found("--extension", "snoop", "--since", "1d") == [2, 3]
    assert found("--decision", "allow", "--session", "x") == [3]
    assert found("--until", "2001-01-01") == []
    assert "one\\x1b[2J two" in stockade("audit")
    assert "30m" in stockade("audit", "--since", "lately", status=2)
    log.path.write_text(log.path.read_text().replace("deny", "allow"))
    assert "line 2: the record was edited" in stockade("audit", "verify", status=1)
