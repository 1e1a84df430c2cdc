from concurrent.futures import ThreadPoolExecutor

import pytest

from stockade.base.errors import UsageError
from stockade.base.settings import Settings
from stockade.config.load import load_settings, save_setting
from stockade.config.paths import Paths


@pytest.fixture
def paths():
    return Paths.locate()


def test_no_file_means_the_defaults(paths):
    assert load_settings(paths) == Settings()


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b'model = "a"\nrunner = auto\n', "line 2"),
        (b'# x\nmodel = "a', "line 2"),
        (b'\n\nmodel = "\xe9"', "line 3: this is not UTF-8"),
        ('model =\u00a0"a"'.encode(), "Retype the no-break space"),
        (b'# x\rmodel = "a"\r', "LF or CRLF"),
        (b'```toml\nmodel = "a"\n```', "Remove the backticks"),
        (b'modle = "a"', "unknown key modle. Did you mean model?"),
        (b"[limits]\nhook_secs = 1", "unknown key limits.hook_secs. Did you mean hook_seconds?"),
        (b'autonomy = "manual"', "It belongs under [approval]."),
        (b'[limits]\nmodel = "a"', "It belongs above the first [table]."),
        (b'[approval]\ntools = { bash = "alwyas" }', "Did you mean always?"),
        (b'[approval]\nbash_deny = "rm*"', "approval.bash_deny must be a list"),
        (b"[limits]\nhook_seconds = -1", "limits.hook_seconds must be greater than 0"),
        (b"[limits]\nhook_seconds = true", "limits.hook_seconds must be a number"),
        pytest.param(b"a = " + b"[" * 5000, "nested too deeply", id="deep"),
        pytest.param(b"#" * (2 << 20), "limit of 1 MiB", id="large"),
    ],
)
def test_a_broken_file_gives_the_place_and_the_fix(paths, content, advice):
    paths.settings.write_bytes(content)
    with pytest.raises(UsageError) as error:
        load_settings(paths)
    assert str(paths.settings) in str(error.value)
    assert advice in str(error.value)


def test_a_link_to_a_missing_file_is_not_taken_for_empty_settings(paths):
    paths.settings.symlink_to("gone")
    with pytest.raises(UsageError, match="missing file"):
        load_settings(paths)


def test_saving_keeps_comments_line_ends_the_mark_the_mode_and_a_link(paths, tmp_path):
    real = tmp_path / "dot filés.toml"
    before = '\ufeff# café\r\nmodel = "a" # mine\r\n\r\n[limits]\r\nprocesses = 9\r\n'
    real.write_bytes(before.encode())
    real.chmod(0o640)
    paths.settings.symlink_to(real)
    save_setting(paths, "model", "b")
    save_setting(paths, "limits.log_mb", 2)
    assert real.read_bytes().decode() == before.replace('"a"', '"b"') + "log_mb = 2\r\n"
    assert real.stat().st_mode & 0o777 == 0o640
    assert load_settings(paths).model == "b"


@pytest.mark.parametrize(
    "before",
    [
        "",
        'approval.autonomy = "guided"',
        'approval = { autonomy = "guided" }',
        '[approval]\ntools = { a = "ask" }',
    ],
)
def test_a_key_is_saved_however_its_table_was_written(paths, before):
    paths.settings.write_text(before)
    save_setting(paths, "approval.tools.edit", "always")
    save_setting(paths, "thinking", "low")
    settings = load_settings(paths)
    assert (settings.approval.tools["edit"], settings.thinking) == ("always", "low")
    assert save_setting(paths, "thinking", None).thinking == "default"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("runner", "none"),
        ("nope", 1),
        ("model.x", 1),
        ("a..b", 1),
        ("config.a.b", [None]),
        ("model", "\ud800"),
    ],
)
def test_a_bad_change_leaves_the_file_as_it_was(paths, key, value):
    paths.settings.write_text('model = "a"\n')
    with pytest.raises(UsageError):
        save_setting(paths, key, value)
    assert paths.settings.read_text() == 'model = "a"\n'


def test_concurrent_changes_all_land(paths):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: save_setting(paths, f"config.a.k{index}", index), range(12)))
    assert sorted(load_settings(paths).config["a"].values()) == list(range(12))
