import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.content import from_json, to_json
from stockade.boundary.secrets import REDACTED, Scrubber, Secrets
from stockade.config.paths import Paths
from stockade_protocol import pb

KEY = "sk-decoy-4f9Qz81LmTx7Vb2N"
ODD = 'n"ew/pa\\ss wörd+&9'


def knowing(**environ):
    return Secrets(Paths.locate(), environ)


@pytest.mark.parametrize(
    "environ",
    [
        {"OPENAI_API_KEY": KEY},
        {"AWS_BEARER_TOKEN_BEDROCK": KEY},
        {"GITHUB_TOKEN": f"{KEY}\n"},
        {"PGPASSWORD": KEY},
        {"npm_config__authToken": KEY},
        {"DATABASE_URL": f"postgres://me:{KEY}@db.test/app"},
        {"INDEXES": f"https://a.test https://{KEY}@b.test/simple"},
    ],
    ids=lambda environ: next(iter(environ)),
)
def test_credentials_in_the_environment_are_scrubbed(environ):
    assert knowing(**environ).scrub(f"it is {KEY}.") == f"it is {REDACTED}."


def test_stored_and_bound_secrets_are_scrubbed():
    knowing().set("STORED", KEY)
    secrets = knowing(WEATHER=ODD)
    assert secrets.scrub(f"{KEY} {ODD}") == f"{REDACTED} {ODD}"
    secrets.bind("WEATHER", "api.test", None)
    assert secrets.scrub(ODD) == REDACTED


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[
            ("OPENAI_API_KEY", value)
            for value in ("", "x", "ollama", "not-needed", "placeholder", "xxxxxxxxxx")
        ],
        ("POSTGRES_PASSWORD", "postgres"),
        ("MAX_TOKEN", "10000000"),
        ("PWD", "C-some/project-1"),
        ("SSH_AUTH_SOCK", "agent-socket.123"),
        ("GIT_AUTHOR_NAME", "Some Body-Else"),
        ("TOKENIZERS_PARALLELISM", "false-or-true"),
        ("STRIPE_PUBLISHABLE_KEY", "pk_decoy_12345678"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/account.json"),
    ],
)
def test_ordinary_values_do_not_mangle_text(name, value):
    assert knowing(**{name: value}).scrub(f"x {value} y") == f"x {value} y"


@pytest.mark.parametrize("secret", [KEY, ODD])
@pytest.mark.parametrize(
    "encode",
    [
        json.dumps,
        lambda text: json.dumps(json.dumps(text, ensure_ascii=False), ensure_ascii=False),
        lambda text: quote(text, safe=""),
        lambda text: text.encode().hex(),
        *[lambda text, n=n: base64.b64encode(b"u" * n + text.encode() + b"\n").decode() for n in range(3)],
        lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
    ],
)
def test_common_encodings_are_scrubbed(secret, encode):
    scrubbed = knowing(MY_TOKEN=secret).scrub(encode(secret))
    assert REDACTED in scrubbed
    assert len(scrubbed.replace(REDACTED, "")) <= 8


def test_secrets_that_overlap_leave_no_part_of_either():
    assert Scrubber({"abcd1234": "#", "1234wxyz": "#"}).text("<abcd1234wxyz>") == "<#>"


def test_each_line_of_a_private_key_is_scrubbed_but_not_its_armour():
    pem = f"-----BEGIN KEY-----\n{KEY}\n{KEY[::-1]}\n-----END KEY-----"
    expected = f"-----BEGIN KEY-----\r\n{REDACTED}\r\n{REDACTED}\r\n-----END KEY-----"
    assert knowing(APP_PRIVATE_KEY=pem).scrub(pem.replace("\n", "\r\n")) == expected


def test_every_field_of_a_message_is_scrubbed_in_place():
    def message(key):
        call = pb.ToolCall(name="bash", arguments=json.dumps({"command": f"echo {key}"}))
        image = pb.Image(data=b"\xff" + key.encode())
        content = [pb.Content(text=key), pb.Content(tool_call=call), pb.Content(image=image)]
        return pb.Message(role=pb.ROLE_TOOL, error=key, content=content, is_error=True)

    secrets, dirty, spec = knowing(MY_TOKEN=ODD), message(ODD), pb.ToolSpec(prompt_guidelines=["a", ODD])
    secrets.scrub_message(dirty)
    secrets.scrub_message(spec)
    assert dirty == message(REDACTED)
    assert spec.prompt_guidelines == ["a", REDACTED]


def test_the_keys_and_values_of_a_map_are_scrubbed():
    from google.protobuf.struct_pb2 import Struct

    message = Struct()
    message.update({KEY: {"inner": KEY}, "other": 1})
    knowing(MY_TOKEN=KEY).scrub_message(message)
    assert (dict(message[REDACTED]), sorted(message)) == ({"inner": REDACTED}, [REDACTED, "other"])


def test_json_is_scrubbed_through_any_escape_and_keeps_its_numbers():
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in KEY)
    value = pb.Json(text=f'{{"{escaped}": 1.10, "big": 18446744073709551616}}')
    knowing(MY_TOKEN=KEY).scrub_message(value)
    assert value.text == f'{{"{REDACTED}": 1.10, "big": 18446744073709551616}}'


SECRETS = [KEY, ODD, "123456789012345"]
texts = st.lists(st.sampled_from([*SECRETS, KEY[:9], KEY[9:], "\n" + ODD[1:], *'\\" \né'])).map("".join)
values = st.recursive(
    texts | st.just(int(SECRETS[2])), lambda inner: st.dictionaries(texts, inner), max_leaves=4
)


@given(values)
def test_scrubbed_json_stays_valid_and_holds_no_secret(value):
    message = to_json(value)
    Scrubber(dict.fromkeys(SECRETS, REDACTED)).message(message)
    again = json.dumps(from_json(message), ensure_ascii=False)
    assert not any(json.dumps(secret, ensure_ascii=False)[1:-1] in again for secret in SECRETS)


@given(texts, st.integers(1, 40), st.sampled_from([[KEY], SECRETS]))
def test_a_stream_is_scrubbed_as_the_whole_would_be_wherever_it_is_split(text, size, secrets):
    scrubber = Scrubber(dict.fromkeys(secrets, REDACTED))
    for stream, data, whole in (
        (scrubber.text_stream(), text, scrubber.text(text)),
        (scrubber.byte_stream(), text.encode(), scrubber.data(text.encode())),
    ):
        parts = [stream.feed(data[at : at + size]) for at in range(0, len(data), size)]
        assert data[:0].join([*parts, stream.flush()]) == whole


def test_what_a_stream_holds_back_does_not_tell_a_right_guess_from_a_wrong_one():
    scrubber = Scrubber({KEY: REDACTED})
    assert (
        scrubber.text_stream().feed(f"say {KEY[:12]}") == scrubber.text_stream().feed("say wrong") == "say "
    )
    assert scrubber.text_stream().feed("a whole line\n") == "a whole line\n"
    assert len(scrubber.text_stream().feed("a" * 5000)) > 4000


def test_ten_megabytes_of_awkward_text_are_scrubbed():
    message = pb.ToolResult(details=pb.Json(text='"' + '\\"' * 2_500_000 + KEY))
    message.content.add(text=KEY[:-1] * 200_000 + KEY)
    knowing(MY_TOKEN=KEY).scrub_message(message)
    assert KEY.encode() not in message.SerializeToString()
