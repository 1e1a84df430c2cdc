"""The stand-in for a NAME=value file, and the exported variables that a command gets."""

import io
import json
import random
import string
import subprocess

import pytest
from dotenv import dotenv_values
from hypothesis import given
from hypothesis import strategies as st

from stockade.policy.env_files import PLACEHOLDER, assignments, secret_values, stand_in
from stockade.policy.exported import harmless_variables

HARMLESS = {
    "PORT": "3000",
    "DEBUG": "true",
    "NODE_ENV": "development",
    "EMPTY": "",
    "AWS_REGION": "eu-west-1",
    "APP_NAME": "My Shop",
    "REDIS_URL": "redis://localhost:6379/0",
    "API_URL": "https://api.example.com/v1",
    "TOKEN_TTL": "15m",
}
SECRET = {
    "DB_PASSWORD": "hunter",
    "ADMIN_PIN": "4821",
    "UNKNOWN": "swordfish",
    "APP_SECRET": "production",
    "SLACK_WEBHOOK": "https://hooks.example.com/services/abc",
    "FEED": "https://example.com/feed?access=opensesame",
    "DATABASE_URL": "postgres://app:p@ss/w0rd@localhost:5432/shop",
    "SIGNING": "first line\nsecond line",
}
NAMES = st.from_regex(r"[A-Z]{1,8}(_(KEY|URL|HOST|NAME|PORT))?", fullmatch=True)
GENERATED = st.integers().map(
    lambda seed: "aZ3b" + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=28))
)
LAYOUTS = st.sampled_from(
    [
        *("{}={}", "export {}='{}'", '{} = "{}" # note', "# {}={}", "{}=1 # {}", '{}="a\n{}=\nb"', "{}=`{}`"),
        *("{}=https://u:{}@h/x", "{}=https://{}@h", "{}=http://localhost/{}", "{}=http://localhost?k={}"),
        *("{}=\n{}=", "{}={}\r", "{}='{}", "{}=https://{}.example.com"),
    ]
)


def test_every_loader_reads_the_same_names_and_only_the_harmless_values(tmp_path):
    text = "\ufeff# old key: swordfish\r\n" + "".join(
        f'{k}="{v}"\r\n' for k, v in (HARMLESS | SECRET).items()
    )
    (file := tmp_path / ".env").write_text(shown := stand_in(text))
    dump = ["node", "-p", "JSON.stringify(process.env)"]
    by_node = subprocess.check_output([dump[0], f"--env-file={file}", *dump[1:]])
    by_shell = subprocess.check_output(["bash", "-ec", 'set -a; source "$0"; "$@"', file, *dump])
    loaded = dotenv_values(stream=io.StringIO(shown))

    assert list(loaded) == [*HARMLESS, *SECRET]
    assert json.loads(by_node).items() >= loaded.items() <= json.loads(by_shell).items()
    assert loaded.items() >= HARMLESS.items()
    assert all(PLACEHOLDER in loaded[name] and value not in shown for name, value in SECRET.items())
    assert loaded["DATABASE_URL"] == f"postgres://app:{PLACEHOLDER}@localhost:5432/shop"


@given(st.lists(st.tuples(LAYOUTS, NAMES, GENERATED), min_size=1, max_size=4))
def test_no_generated_value_reaches_the_stand_in_wherever_it_is_written(lines):
    text = "A=1\nB=2\n" + "".join(layout.format(name, value) + "\n" for layout, name, value in lines)
    shown = stand_in(text) or ""
    assert not any(value[4:] in shown for _, _, value in lines)


@given(st.text("AB_= \n\"'#\\$x1", max_size=40))
def test_a_stand_in_has_the_names_of_its_file(text):
    if (shown := stand_in(text)) is not None:
        assert list(assignments(shown)) == list(assignments(text))


@pytest.mark.parametrize(
    "text", ['{"a": 1}', "[default]\na=1\nb=2\nc=3\n", "a: 1\n", "q83vEjRWeJq8x3v7ASNFZ4k=\n"]
)
def test_other_kinds_of_file_have_no_stand_in(text):
    assert stand_in(text) is None


@given(
    GENERATED,
    st.sampled_from(["ANY={}", "{}\n", '{{"api_key": "{}"}}', "db:\n  password: {}\n", "a://u:{}@h"]),
)
def test_the_secret_of_any_kind_of_file_is_scrubbed(value, layout):
    assert value in secret_values(layout.format(value))


def test_values_that_ordinary_output_holds_are_not_scrubbed():
    text = "".join(f"{k}={v}\n" for k, v in HARMLESS.items()) + "DB_PASSWORD=postgres\nTEAM=platform-tools\n"
    assert secret_values(text) == set()


def test_only_harmless_exported_variables_are_passed_on():
    passed = {"JAVA_HOME": "/opt/jdk", "NODE_ENV": "test", "CI": "1", "CFLAGS": "-O2 -Wall", "PGPORT": "5433"}
    kept_back = {
        "GITHUB_TOKEN": "opensesame",
        "APP_NAME": "opensesame",
        "DATABASE_URL": "postgres://u:pw@localhost/db",
        "MAVEN_OPTS": "-Dhttp.proxyPassword=Winter2031",
        "MYSTERY": "swordfish",
        "LD_PRELOAD": "x.so",
        "BASH_ENV": "rc",
        "GIT_DIR": "other",
        "HTTPS_PROXY": "http://proxy:3128",
        "CARGO_TARGET_DIR": "/var/target",
    }
    assert harmless_variables(passed | kept_back) == passed


@given(NAMES | st.sampled_from(["CFLAGS", "JAVA_HOME", "NODE_ENV"]), GENERATED)
def test_no_generated_value_is_passed_on_under_any_name(name, value):
    assert harmless_variables({name: value}) == {}
