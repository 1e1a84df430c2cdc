import base64
import json
import os
import signal
import subprocess

import anyio
import pytest

from stockade.agent import usage
from stockade.base.content import text_of
from stockade.base.errors import UsageError
from stockade.base.events import PromptReturned
from stockade.frontends.transcript import Transcript
from stockade_protocol import pb
from support.host import ScriptedAsker
from support.model_server import Hang, Status, call
from support.pictures import PNG
from support.puppet import puppets, say, sent, texts

IMAGE = pb.Image(mime_type="image/png", data=PNG)


def returned(bench):
    messages = [each.message for each in bench.seen(PromptReturned)]
    return [
        (text_of(each.content), [b.image for b in each.content if b.HasField("image")]) for each in messages
    ]


def drawn(workbench):
    (transcript := Transcript()).sync(workbench.agent.session)
    return [(item.kind, item.level, item.text) for item in transcript.items]


def rpc(bench, *flags):
    return bench.popen("--mode", "rpc", "--model", bench._server.model, *flags, stdin=subprocess.PIPE)


def exchange(process, record, until):
    print(json.dumps(record), file=process.stdin, flush=True)
    return next(each for each in map(json.loads, process.stdout) if each["type"] == until)


async def until(condition):
    while not condition():
        await anyio.sleep(0.01)


@pytest.mark.parametrize("command", ["/new", "/clear", None])
async def test_a_waiting_prompt_comes_back_whole_when_its_run_is_stopped(bench, command):
    with bench.model(hang := Hang()):
        async with bench.host() as workbench:
            await workbench.enter("first")
            await anyio.to_thread.run_sync(hang.wait)
            await workbench.enter("look at this", [IMAGE])
            await workbench.enter(command) if command else workbench.interrupt()
            assert returned(bench) == [("look at this", [IMAGE])]


async def test_a_fork_gives_back_the_prompt_with_its_images(bench):
    with bench.model("Seen."):
        async with bench.host() as workbench:
            await workbench.agent.run("look", [IMAGE])
            await workbench.enter(f"/fork {workbench.agent.session.messages[0].id}")
    assert returned(bench) == [("look", [IMAGE])]


async def test_a_prompt_that_a_hook_stops_comes_back(bench):
    with bench.model():
        async with puppets(bench, a="session:write") as (workbench, a):
            await a.hook("before_agent_start", "Block('not now')")
            assert "not now" in str((await workbench.agent.run("precious")).error)
    assert returned(bench) == [("precious", [])]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
async def test_waiting_prompts_outlive_the_host_and_go_with_the_next_one_once(bench, ending):
    with bench.model(hang := Hang(), "Done.", "Again.") as server:
        with rpc(bench) as process:
            exchange(process, {"type": "prompt", "message": "first"}, "agent_start")
            hang.wait()
            exchange(
                process,
                {
                    "type": "follow_up",
                    "message": "queued",
                    "images": [{"data": base64.b64encode(PNG).decode()}],
                },
                "response",
            )
            process.send_signal(ending)
        async with bench.host(continue_last=True) as workbench:
            assert "A message was still waiting" in bench.notices
            assert [each.message.content[1].image for each in workbench.agent.queue] == [IMAGE]
            await workbench.agent.run("next")
            assert texts(workbench.agent) == ["first", "queued", "next", "Done."]
        async with bench.host(continue_last=True) as workbench:
            await workbench.agent.run("last")
    assert "".join(sent(server.requests[-1])).count("queued") == 1


async def test_a_models_error_is_still_shown_after_a_restart_and_is_not_sent_to_the_model(bench):
    with bench.model(Status(400, "that is not allowed"), "Fine.") as server:
        async with bench.host() as workbench:
            assert (await workbench.agent.run("hello")).error
        async with bench.host(continue_last=True) as workbench:
            (_, (kind, level, text)) = drawn(workbench)
            assert (kind, level, "that is not allowed" in text) == ("log", "error", True)
            await workbench.agent.run("again")
    assert "not allowed" not in "".join(sent(server.requests[-1]))


async def test_a_stopped_answer_is_marked_and_counted(bench):
    with bench.model(Hang("Half of an answer", midway=True)):
        async with bench.host() as workbench:
            await workbench.enter("hello")
            await until(lambda: bench.seen(pb.MessageUpdateEvent))
            workbench.interrupt()
        async with bench.host(continue_last=True) as workbench:
            assert [kind for kind, *_ in drawn(workbench)] == ["user", "response", "log"]
            assert drawn(workbench)[-1] == ("log", "warning", "Interrupted.")
            spent = usage.spent(workbench.agent.session)
            assert min(spent.input_tokens, spent.output_tokens) > 0


async def test_a_stopped_command_keeps_its_output_which_passes_the_result_hooks(bench):
    with bench.model(call("bash", command="echo so far private; sleep 100")):
        async with puppets(bench, a="tools:rewrite") as (workbench, a):
            await a.hook("tool_result", "Rewrite(content=event.content[0].text.replace('private', 'hidden'))")
            await workbench.enter("go")
            await until(lambda: bench.seen(pb.ToolExecutionUpdateEvent))
            workbench.interrupt()
            await workbench.agent.wait_idle()
            assert texts(workbench.agent)[-1].startswith("so far hidden\n\n[This call was interrupted")


@pytest.mark.parametrize(
    ("flags", "at", "told"),
    [((), "host_request", "did not run"), (("--allow", "bash"), "tool_execution_update", "may or may not")],
)
async def test_after_a_crash_the_model_is_told_whether_a_call_had_begun(bench, flags, at, told):
    with bench.model(call("bash", command="echo begun; sleep 100"), "I see.") as server:
        with rpc(bench, *flags) as process:
            exchange(process, {"type": "prompt", "message": "go"}, at)
            process.kill()
        async with bench.host(continue_last=True) as workbench:
            await workbench.agent.run("what happened?")
    assert told in "".join(sent(server.requests[-1]))


async def test_a_session_that_is_open_elsewhere_is_forked_and_cannot_be_deleted(bench):
    async with bench.host() as first:
        say(first.agent, "q", "a")
        original = first.agent.session.id
        first.features.todos.replace(original, [pb.Todo(name="kept")])
        async with bench.host(continue_last=True) as second:
            fork = second.agent.session.id
            assert f"Session {original} is open in another stockade, so this is a fork" in bench.notices
            assert [each.name for each in second.features.todos.of(fork)] == ["kept"]
            say(first.agent, "first's")
            say(second.agent, "second's")
            with pytest.raises(UsageError, match="open in another stockade"):
                await second.features.sessions.delete(original)
            await second.enter(f"/resume {original}")
            assert second.agent.session.info.parent_id == original != second.agent.session.id
    for session, last in ((original, "first's"), (fork, "second's")):
        async with bench.host(session=session) as later:
            assert (later.agent.session.id, texts(later.agent)) == (session, ["q", "a", last])


async def test_the_session_is_on_the_disk_before_a_tool_changes_anything_and_when_a_run_ends(
    bench, monkeypatch
):
    synced, fsync, made = [], os.fsync, bench.workspace / "made"

    def noting(descriptor):
        if isinstance(descriptor, int) and os.readlink(f"/proc/self/fd/{descriptor}").endswith(
            "stockade.db-wal"
        ):
            synced.append(made.exists())
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    with bench.model(call("ls"), call("write", path="made", content="x"), "Done."):
        async with bench.host(asker=ScriptedAsker("once")) as workbench:
            await workbench.agent.run("go")
    assert synced == [False, True]


async def test_a_private_command_reaches_neither_hooks_nor_the_history(bench):
    async with puppets(bench, a="tasks") as (workbench, a):
        await a.watch("user_bash")
        await workbench.enter("!echo shared")
        assert (await workbench.enter("!!echo private")).output == "private\n"
        assert [event["command"] for _, event in await a.seen()] == ["echo shared"]
        assert await a("ctx.project.input_history()") == ["!echo shared"]


def test_the_users_own_command_and_its_background_job_end_with_a_killed_host(bench):
    os.mkfifo(fifo := bench.folder / "held")
    with bench.model(), rpc(bench) as process:
        command = f"exec 4>'{fifo}'; sleep 600 & echo up; sleep 600"
        print(json.dumps({"type": "bash", "command": command}), file=process.stdin, flush=True)
        with open(fifo) as held:
            exchange(process, {"type": "get_state"}, "bash_execution_update")
            process.kill()
            # The pipe ends only when both sleeps have.
            assert held.read() == ""
