import json

import pytest

from stockade_protocol import pb
from support.bundled import EXTENSIONS, load
from support.wire_host import as_json, wire_host

redact = load("redact", "main").redact

# Put together here, so that no scanner takes this file for a leak.
FILL = "Zx9Qw8" * 20
TOKENS = [
    "AKIA" + "DECOY234" * 2,
    "ghp_" + FILL[:36],
    "github_pat_" + FILL[:82],
    "glpat-" + FILL[:20],
    "sk-ant-api03-" + FILL,
    "sk-" + FILL[:48],
    "AIza" + FILL[:35],
    "hf_" + FILL[:34],
    "npm_" + FILL[:36],
    "xoxb-1" + FILL[:40],
    "sk_live_" + FILL[:24],
    f"eyJ{FILL[:20]}.eyJ{FILL[:30]}.{FILL[:40]}",
]
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:6])
@pytest.mark.parametrize(("before", "after"), [("", ""), ("KEY='", "'"), ("\n-", "\n"), ('"a\\n', '"')])
def test_a_token_goes_and_its_surroundings_stay(token, before, after):
    result = redact(before + token + after)
    assert result.startswith(f"{before}[redacted ")
    assert result.endswith(f"]{after}")


@pytest.mark.parametrize(
    "template",
    [
        "postgres://app:{}@db/main",
        "aws_secret_access_key = {}",
        '"Authorization": "Bearer {}"',
        f"{BEGIN}\n{{}}\nZx9Q==\n{END}",
        f"id_rsa:1:{BEGIN}\nid_rsa:2:{{}}\n[cut]",
    ],
)
def test_a_secret_known_by_what_precedes_it_goes(template):
    result = redact(template.format(FILL[:64]))
    assert "Zx9Q" not in result
    assert result.startswith(template.partition("{")[0])


@pytest.mark.parametrize(
    "text",
    [
        "task-0123456789abcdef0123456789abcdef01 sk-learn-is-a-library-for-machine-learning",
        "commit 7e50021aa3f9c1d2e4b5a6978877665544332211",
        "https://example.com:8080/a@b postgres://app:${PASSWORD}@db",
        f'if line == "{BEGIN}":\n    return True\nelif line == "{END}":',
        "Authorization: Bearer $TOKEN",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert redact(text) == text


@pytest.mark.parametrize("unit", ["eyJ", "-eyJ", "--eyJ", "_eyJ", "://a:", BEGIN, "sk-", "SG.", "-"])
def test_a_megabyte_of_near_misses_does_not_hang_it(unit):
    text = unit * (1_000_000 // len(unit))
    assert redact(text) == text


async def test_text_and_details_are_redacted_and_a_clean_result_is_left_alone():
    image = pb.Content(image=pb.Image(mime_type="image/png", data=b"PNG"))
    async with wire_host(EXTENSIONS / "redact/main.py") as host:
        details = as_json({"lines": [TOKENS[1], 7], "SecretAccessKey": FILL[:40]})
        reply = await host.event("tool_result", content=[pb.Content(text=TOKENS[0]), image], details=details)
        change = reply.event.tool_result
        assert list(change.content) == [pb.Content(text="[redacted AWS key]"), image]
        assert json.loads(change.details.text) == {
            "lines": ["[redacted GitHub token]", 7],
            "SecretAccessKey": "[redacted AWS secret]",
        }
        clean = await host.event(
            "tool_result", content=[pb.Content(text="fine")], details=as_json({"a": "b"})
        )
        assert clean.WhichOneof("kind") is None
