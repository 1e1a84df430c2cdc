"""Signing in to ChatGPT and OpenRouter, against servers that were written from their documents."""

import json

import anyio
import pytest

from stockade.base.errors import Refused, StockadeError
from stockade.base.questions import Answer
from stockade.models import Request, Watcher
from stockade_protocol import pb
from support.host import ScriptedAsker
from support.sign_in import Browser, ChatGpt, OpenRouter, query_of


@pytest.fixture
def chatgpt(monkeypatch):
    with ChatGpt() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


async def reply_of(host):
    asked = [pb.Message(role=pb.ROLE_USER, content=[pb.Content(text="Hello")])]
    request = Request(
        "chatgpt/gpt-plan", "", asked, [], pb.ModelCallSettings(max_output_tokens=99, temperature=1)
    )
    request.stream = False
    await host.models.generate(request, reply := pb.Message(), Watcher())
    return reply.content[0].text


def files_with(bench, texts):
    files = (each for each in bench.home.rglob("*") if each.is_file())
    return {each.name for each in files if any(text.encode() in each.read_bytes() for text in texts)}


async def test_the_command_signs_in_to_chatgpt_and_the_agent_then_works_on_the_plan(bench, chatgpt):
    assert "stockade login chatgpt" in bench.command("-p", "Hi", "--model", "chatgpt/gpt-plan").stderr
    # With no opener on its PATH, the command only prints the address.
    with bench.popen("login", "chatgpt", env={"PATH": str(bench.folder)}) as login:
        await Browser().open(next(line for line in login.stdout if line.startswith("http")).strip())
        assert "signed in as ada@example.com" in login.communicate()[0]
    (bench.workspace / "a.txt").write_text("the plans")
    call = {"type": "function_call", "call_id": "c1", "name": "read", "arguments": '{"path": "a.txt"}'}
    chatgpt.outputs = [call | {"namespace": "stockade"}, "All read."]
    done = bench.command("-p", "Read a.txt")
    assert done.stdout.strip() == "All read.", done.stderr
    last = json.loads(chatgpt.requests[-1].body)
    assert (last["model"], "the plans" in str(last["input"])) == ("gpt-plan", True)
    assert files_with(bench, chatgpt.issued) == {"sign-ins.json"}

    assert bench.command("logout", "chatgpt").stdout == "You are signed out of ChatGPT.\n"
    assert not chatgpt.refresh
    assert not files_with(bench, chatgpt.issued)


async def test_a_token_is_renewed_once_for_all_and_only_a_spent_one_ends_the_sign_in(bench, chatgpt, browser):
    chatgpt.life, chatgpt.outputs = 0, ["Hi"] * 5 + [429]
    async with bench.host() as host, bench.host() as other:
        await host.enter("/login chatgpt")
        assert host.agent.selection.model == "chatgpt/gpt-plan"
        assert [each.id for each in await host.models.available()] == ["chatgpt/gpt-plan"]
        chatgpt.life = 3600
        async with anyio.create_task_group() as tasks:
            for each in (host, other, host):
                tasks.start_soon(reply_of, each)
        renewals = len(chatgpt.issued)
        assert (await host.models.info("chatgpt/gpt-plan")).context_tokens == 272_000
        assert not (await host.models.info("chatgpt/gpt-plan")).HasField("input_cost")

        chatgpt.access.clear()
        chatgpt.is_down = True
        with pytest.raises(StockadeError, match=r"not renewed.*503"):
            await reply_of(host)
        chatgpt.is_down = False
        assert [await reply_of(host), await reply_of(other)] == ["Hi", "Hi"]
        assert len(chatgpt.issued) == renewals + 2
        with pytest.raises(StockadeError, match="reached its limit"):
            await reply_of(host)
        assert all(host.env.secrets.scrub(each) != each for each in chatgpt.issued[-2:])

        chatgpt.access.clear()
        chatgpt.refresh.clear()
        with pytest.raises(StockadeError, match=r"has ended.*stockade login chatgpt"):
            await reply_of(host)
        await host.enter("/login chatgpt")
    assert (len(chatgpt.clients), len(chatgpt.hosts)) == (1, 1)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"claims": {"nonce": "another"}}, "belongs to another sign-in"),
        ({"claims": {"aud": "another"}}, "InvalidAudienceError"),
        ({"claims": {"exp": 1}}, "ExpiredSignatureError"),
        ({"scope": "openid profile email"}, "did not allow stockade to use your ChatGPT plan"),
        ({"tamper": lambda url: url.replace("code=", "error=access_denied&x=")}, "was declined"),
        ({"tamper": lambda url: url.partition("&client_id")[0]}, "does not name this client"),
    ],
)
async def test_a_sign_in_that_does_not_hold_up_stores_no_token(bench, chatgpt, browser, change, said):
    vars(browser if "tamper" in change else chatgpt).update(change)
    async with bench.host() as host:
        with pytest.raises(Refused, match=said):
            await host.enter("/login chatgpt")
        assert not await host.features.login.signed_in()
    assert not files_with(bench, chatgpt.issued)


async def test_a_browser_on_another_machine_works_by_pasting_and_a_strangers_answer_is_ignored(
    bench, browser, monkeypatch
):
    async def paste(question):
        browser.tamper = lambda url: url
        return Answer(text=f" {await browser.ends_at(browser.opened[-1])}\n")

    browser.tamper = lambda url: url.replace("/callback/", "/callback/0")
    asker = ScriptedAsker("openrouter", None, Answer(text="http://localhost/?code=é"), paste)
    with OpenRouter() as router:
        monkeypatch.setenv("OPENROUTER_API_BASE", router.env["OPENROUTER_API_BASE"])
        async with bench.host(asker=asker) as host:
            with pytest.raises(Refused, match="did not sign in"):
                await host.enter("/login")
            assert browser.page.status_code == 400
            await host.enter("/login openrouter")
            assert host.env.secrets.get("OPENROUTER_API_KEY") == router.key
            assert host.agent.selection.model.startswith("openrouter/")
    assert "not the address" in asker.questions[-1].notes[0]
    assert "client_id" not in query_of(browser.opened[0])
    assert files_with(bench, [router.key]) == {"secrets.json"}


async def test_no_sign_in_starts_at_a_provider_that_the_team_rules_out(bench, chatgpt, browser, policy):
    policy.machine('endpoints = ["https://llm.example.com"]')
    async with bench.host() as host:
        with pytest.raises(Refused, match="does not allow"):
            await host.enter("/login chatgpt")
    assert not chatgpt.requests
