import socket
import time
import traceback
from email.utils import formatdate

import anyio
import pytest

from stockade.base.content import text_of, tool_calls
from stockade.base.errors import UsageError
from stockade.models import ContextOverflow, ModelError, Watcher
from stockade.models.retry import retry_after
from stockade_protocol import pb
from support.model_calls import Recorder, ask, user
from support.model_server import WIRES, Cut, Hang, ModelServer, Reply, Status, call

NO_RETRIES = {"limits": {"model_retries": 0}}


async def test_retries_back_off_and_honour_retry_after(wire):
    watcher = Recorder()
    with ModelServer(Status(500), Status(529), Status(429, retry_after=0.05), "Hi", wire=wire) as server:
        assert text_of((await ask(server, watcher=watcher)).content) == "Hi"
    attempts, delays, reasons = zip(*watcher.retries, strict=True)
    assert attempts == (1, 2, 3)
    assert delays[0] < delays[1] < delays[2] == 0.05
    assert "429: scripted failure" in reasons[2]


def test_retry_after_is_read_in_each_of_its_forms():
    assert retry_after({"retry-after": "2", "retry-after-ms": "1500"}) == 1.5
    assert retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) > 3000
    assert retry_after({"retry-after": "-4"}) == retry_after({"retry-after": "nan"}) == 0
    assert retry_after({"retry-after": "soon"}) is None


async def test_ours_are_the_only_retries(wire):
    with ModelServer(default=Status(503), wire=wire) as server:
        with pytest.raises(ModelError, match="Gave up after 3 attempts"):
            await ask(server, config={"limits": {"model_retries": 2}})
        assert len(server.requests) == 3
        with pytest.raises(ModelError):
            await ask(server, settings=pb.ModelCallSettings(max_retries=0))
        assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("status", "kind", "advice"),
    [
        (Status(400, "unknown field"), ModelError, "unknown field"),
        (Status(404), ModelError, "model's name"),
        (Status(429, "insufficient_quota"), ModelError, "Add credit"),
        (Status(429, retry_after=7200), ModelError, "7200 s"),
        (Status(413), ContextOverflow, "compact"),
    ],
)
async def test_what_a_retry_cannot_cure_fails_at_once_with_advice(wire, status, kind, advice):
    reply = pb.Message()
    with ModelServer(status, wire=wire) as server, pytest.raises(kind, match=advice) as caught:
        await ask(server, reply=reply)
    assert type(caught.value) is kind
    assert (reply.stop_reason, reply.error) == (pb.STOP_REASON_ERROR, str(caught.value))


@pytest.mark.parametrize("how", ["drop", "end", "error"])
async def test_a_stream_cut_short_fails_and_keeps_what_arrived(wire, how):
    reply = pb.Message()
    with ModelServer(Cut(Reply("Half", [call("read")]), how), "Whole", wire=wire) as server:
        with pytest.raises(ModelError, match="Overloaded" if how == "error" else "cut short"):
            await ask(server, reply=reply, config=NO_RETRIES)
        await ask(server, user("Hello"), reply, user("Go on"))
    assert (text_of(reply.content), reply.stop_reason) == ("Half", pb.STOP_REASON_ERROR)


@pytest.mark.parametrize(("how", "stream"), [("drop", True), ("end", True), ("error", True), ("drop", False)])
async def test_a_retry_discards_what_had_arrived(wire, how, stream):
    with ModelServer(Cut(Reply("Half", [call("read")]), how), "Whole", wire=wire) as server:
        assert (text_of((reply := await ask(server, stream=stream)).content), tool_calls(reply)) == (
            "Whole",
            [],
        )


async def test_cancelling_keeps_what_arrived_and_hangs_up(wire):
    class Interrupter(Watcher):
        def delta(self, delta):
            scope.cancel()

    reply, hang = pb.Message(), Hang("ab", midway=True)
    with ModelServer(hang, wire=wire) as server:
        with anyio.CancelScope() as scope:
            await ask(server, reply=reply, watcher=Interrupter())
        assert hang.abandoned.wait(60)
    assert text_of(reply.content) in ("a", "ab")
    assert reply.stop_reason == pb.STOP_REASON_ABORTED


@pytest.mark.parametrize("midway", [False, True])
async def test_silence_times_out(wire, midway):
    limits = {"limits": {"model_retries": 0, "model_silence_seconds": 0.1}}
    server = ModelServer(default=Hang(midway=midway), wire=wire)
    with server, pytest.raises(ModelError, match=r"silent for 0\.1 s.*model_silence_seconds"):
        await ask(server, config=limits)


@pytest.mark.parametrize(
    ("name", "message"), [("step_seconds", "did not finish"), ("chunk_seconds", "silent")]
)
async def test_a_call_can_set_its_own_time_outs(name, message):
    with ModelServer(default=Hang()) as server, pytest.raises(ModelError, match=message):
        await ask(server, settings=pb.ModelCallSettings(max_retries=0, **{name: 0.1}))


async def test_an_unreachable_server_is_named(wire):
    with socket.socket() as closed, ModelServer(wire=wire) as server:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"Cannot reach .*{address}: connection refused"):
            await ask(server, env={server.base_variable: f"http://{address}"}, config=NO_RETRIES)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("anthropic/claude-sonnet-4-5", "Set ANTHROPIC_API_KEY"),
        ("claude-sonnet-4-5", "Set ANTHROPIC_API_KEY"),
        ("cerebras/some-model", "Set CEREBRAS_API_KEY"),
        ("antropic/some-model", "Did you mean anthropic"),
        ("nonsense", "PROVIDER/NAME"),
        ("openai/", "PROVIDER/NAME"),
        ("hosted_vllm/some-model", "Set HOSTED_VLLM_API_BASE"),
    ],
)
async def test_a_missing_key_or_unknown_provider_is_bad_usage(model, message):
    with ModelServer() as server:
        bases = dict.fromkeys(["ANTHROPIC_API_BASE", "CEREBRAS_API_BASE"], server.url)
        with pytest.raises(UsageError, match=message):
            await ask(server, model=model, env=bases)


async def test_no_error_holds_the_key(wire):
    with ModelServer(wire=wire) as server:
        variable = server.key_variable
        server.script(Status(400, f"\x1b[2Jbad request from {server.key}"))
        for key, message in [
            (server.key, r"bad request from \[redacted\]"),
            ("sk-decoy-wrong", f"Check {variable}"),
            ("sk-decoy\nbroken", f"{variable} holds characters"),
        ]:
            with pytest.raises((ModelError, UsageError), match=message) as caught:
                await ask(server, env={variable: key})
            shown = "".join(traceback.format_exception(caught.value))
            assert "sk-decoy" not in shown
            assert "\x1b" not in shown


async def test_a_key_pasted_with_a_line_end_works():
    with ModelServer("Hi") as server:
        assert text_of((await ask(server, env={"OPENAI_API_KEY": f" {server.key}\r\n"})).content) == "Hi"


async def test_each_apis_own_overflow_is_recognised(wire):
    with ModelServer(Status(400, WIRES[wire].overflow), wire=wire) as server, pytest.raises(ContextOverflow):
        await ask(server)


@pytest.mark.parametrize(
    ("message", "overflow"),
    [
        ("Please reduce the length of the messages or completion.", True),
        ("Your request exceeded model token limit: 262144 (requested: 300000)", True),
        ("Range of input length should be [1, 129024]", True),
        ("This model's maximum prompt length is 131072 but the request contains 537812 tokens.", True),
        ("Prompt exceeds max length", True),
        ("prompt token count of 130000 exceeds the limit of 128000", True),
        ("the request exceeds the available context size, try increasing it", True),
        ("Input length 9 exceeds the maximum allowed input length of 8 tokens.", True),
        ("ThrottlingException: Too many tokens, please wait before trying again.", False),
        ("Invalid 'tools[0].name': string too long", False),
    ],
)
async def test_overflow_is_told_from_other_errors_in_any_providers_words(message, overflow):
    with ModelServer(Status(400, message)) as server, pytest.raises(ModelError) as caught:
        await ask(server)
    assert isinstance(caught.value, ContextOverflow) == overflow


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("known", [True, False])
async def test_only_a_known_good_ending_is_a_success(wire, known, stream):
    ending, reply = WIRES[wire].filtered if known else "something_new", pb.Message()
    with (
        ModelServer(Reply("Half", ending=ending), wire=wire) as server,
        pytest.raises(ModelError, match=ending),
    ):
        await ask(server, reply=reply, stream=stream)
    assert (text_of(reply.content), reply.stop_reason) == ("Half", pb.STOP_REASON_ERROR)


def test_a_call_that_gemini_could_not_form_is_tried_again_and_then_fails_the_run(bench):
    with bench.model(default=Reply(ending="MALFORMED_FUNCTION_CALL"), wire="gemini") as server:
        bench.settings("[limits]\nmodel_retries = 1")
        done = bench.command("--model", server.model, "-p", "Go")
    assert (done.returncode, len(server.requests)) == (1, 2)
    assert "MALFORMED_FUNCTION_CALL" in done.stderr


async def test_geminis_retry_delay_is_honoured():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.04s"}]
    busy, watcher = (
        Status(429, body={"error": {"code": 429, "message": "Quota", "details": details}}),
        Recorder(),
    )
    with ModelServer(busy, "Hi", wire="gemini") as server:
        await ask(server, watcher=watcher)
    assert watcher.retries[0][1] == 0.04


async def test_openrouters_errors_give_the_upstream_providers_words():
    steps = Status(400, "tools.0.name is reserved"), Status(400, "prompt is too long")
    with ModelServer(*steps, wire="openrouter") as server:
        with pytest.raises(ModelError, match=r"Provider returned error: tools\.0\.name is reserved"):
            await ask(server)
        with pytest.raises(ContextOverflow):
            await ask(server)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<html>", "not in the provider's format"),
        ({"error": {"code": 400, "message": "No such thing"}}, "No such thing"),
    ],
)
async def test_an_error_or_a_page_with_status_200_is_no_reply(body, message):
    with ModelServer(Status(200, body=body)) as server, pytest.raises(ModelError, match=message):
        await ask(server)


@pytest.mark.parametrize("base", ["127.0.0.1/v1", "http://127.0.0.1:port/v1"])
async def test_a_base_that_is_no_address_is_named(base):
    with ModelServer() as server, pytest.raises((ModelError, UsageError), match="API_BASE"):
        await ask(server, env={"OPENAI_API_BASE": base}, model="openai/home-made")
