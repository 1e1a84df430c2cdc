import pytest

from stockade.base.errors import NewerFormat
from stockade.boundary.audit.log import AuditLog, verify
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.consent.trust import Trust
from stockade.boundary.secrets.vault import Vault
from stockade.config.paths import Paths
from stockade.packages import lockfile

TOML, JSON = 'version = 2\nnew_key = "x"\n', '{"version": 2, "new_key": "x"}'
USES = [
    ("grants.toml", TOML, lambda paths: GrantStore(paths).all()),
    ("trust.toml", TOML, lambda paths: Trust(paths.config, paths).remember(None)),
    ("extensions.lock", JSON, lambda paths: lockfile.read(paths.config / "extensions.lock")),
    ("secrets.json", JSON, lambda paths: Vault(paths.state / "secrets.json").set("A", "decoy")),
    ("audit.head", "2 new\n", lambda paths: AuditLog(paths.audit, str).record("a", "allow", actor="a")),
    ("audit.head", "2 new\n", lambda paths: verify(paths.audit)),
]


@pytest.mark.parametrize(("name", "text", "use"), USES, ids=[name for name, _, _ in USES])
def test_a_newer_format_is_refused_as_such_and_left_as_it_is(home, name, text, use):
    (home / name).touch(0o600)
    (home / name).write_text(text)
    with pytest.raises(NewerFormat, match=rf"{name.partition('.')[0]}\.\w+ was written by a newer stockade"):
        use(Paths.locate())
    assert (home / name).read_text() == text
