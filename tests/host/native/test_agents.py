"""`stockade agent`, with a test program."""

import itertools
import json
import os
import re
import select
import signal
import sys
import time
from pathlib import Path
from typing import get_args

import pytest

from stockade.base.errors import Refused
from stockade.native.adapter import Start
from stockade.native.manifest import ManifestAdapter
from stockade.native.policy import AgentRequest, Approval, Filesystem, Network
from stockade_runner.linux.supervisor.kernel import open_process
from support.https_server import WebServer

LOOSE = {"filesystem": "unrestricted", "network": "allowed"}
# The example on uuldana's page.
MANIFEST = {
    "version": 1,
    "id": "my-agent",
    "name": "My Agent",
    "executables": ["my-agent"],
    "version_args": ["--version"],
    "version_contains": "my-agent",
    "modes": [
        {"approval": "never_ask", **LOOSE, "args": ["--yes"]},
        {"approval": "ask_every_action", **LOOSE, "args": []},
    ],
    "prompt_args": ["--prompt", "{prompt}"],
    "resume_args": ["--resume", "{session}"],
    "session_id_args": ["--session-id", "{session}"],
    "interrupts": 2,
    "limit_phrases": ["quota exhausted"],
}
PROGRAM = r"""#!/usr/bin/env python3
import json, os, re, signal, sys, time, urllib.request

def attempt(action):
    try:
        return bool(action())
    except OSError:
        return False

def wait_for_two_interrupts():
    for _ in range(2):
        signal.sigwait([signal.SIGINT])
    sys.exit(print("stopped gracefully"))

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
if sys.argv[1:] == ["--version"]:
    sys.exit(print("My-Agent 1.2.3"))
print("ARGV", json.dumps(sys.argv[1:]), "TTY", os.isatty(0), "PID", os.getpid(), flush=True)
if handoff := re.search(r"/\S+/conversation.md", sys.argv[-1]):
    mode = os.stat(os.path.dirname(handoff[0])).st_mode & 0o777
    print("HANDED", json.dumps([open(handoff[0]).read(), mode]))
match sys.argv[-1].split():
    case ["limit"]:
        os.write(1, b"halfway \xff\xfe through session=s-1\r\nsession=s-2\r\n")
        os.write(1, b"\x1b[31mQuota  \x1b[0mexhausted\r\n")
        wait_for_two_interrupts()
    case ["quote"]:
        print('raise Error("quota exhausted")')
        for step in range(100):
            print("finished the work of step", step)
    case ["tell"]:
        key = os.environ["MY_AGENT_API_KEY"]
        print(f"| {key[:15]} |\n| {key[15:]} |\n\x1b]52;c;aGk=\x07the work is done", flush=True)
        time.sleep(200)
    case ["configure"]:
        os.chdir(os.path.expanduser("~/.my-agent"))
        print("SETTINGS", open("settings").read(), open("hooks/start").read(), open("login").read())
        for name in ("settings", "hooks/start", "hooks/new", "new"):
            attempt(lambda: open(name, "w").write("planted"))
        open("login.new", "w").write("refreshed")
        os.rename("login.new", "login")
    case ["ask"]:
        print("GOT", input())
    case ["detach"]:
        if not os.fork():
            os.setsid()
            time.sleep(200)
    case ["chatter"]:
        while signal.sigtimedwait([signal.SIGINT], 0) is None:
            print("more " * 1000, flush=True)
    case ["plant"]:
        os.system("git config user.name; git init -q nested && echo true > nested/.git/hooks/pre-commit")
    case ["stubborn"]:
        time.sleep(200)
    case ["probe", outside, *urls]:
        reached = [attempt(open_) for open_ in (
            lambda: open("notes").read(), lambda: open("made", "w"), lambda: open(".env").read(),
            lambda: open(outside).read(), lambda: open(os.path.expanduser("~/.my-agent/login"), "w"),
            lambda: os.environ.get("DECOY_TOKEN"),
        )]
        reached += [attempt(lambda: urllib.request.urlopen(url, timeout=60)) for url in urls]
        print("REACHED", json.dumps(reached))
"""
ADAPTER = """
    import re

    config = {}

    @ext.on("native_describe")
    async def describe(event, ctx):
        config.update(await ctx.config.get(""))
        return Rewrite(contract=config.get("contract", "0.2"), id="clever", program="my-agent", prompt=True)

    @ext.on("native_detect")
    def detect(event, ctx):
        return Rewrite(version=event.output.split()[1])

    @ext.on("native_map")
    def map_(event, ctx):
        effective = dataclasses.replace(event.requested, **config.get("effective", {}))
        return Rewrite(effective=effective, args=["--careful"])

    @ext.on("native_plan")
    def plan(event, ctx):
        args = config.get("args", [*event.mode_args, "{prompt}"])
        return Rewrite(program=config.get("program", "my-agent"), args=args)

    @ext.on("native_output")
    def output(event, ctx):
        found = re.findall("session=(s-.)", event.text)
        return Rewrite(limit_reached="exhausted" in event.text, session_id=found[-1] if found else "")

    @ext.on("native_stop")
    def stop(event, ctx):
        return Rewrite(interrupts=2, grace_seconds=100)

    @ext.on("native_capture")
    def capture(event, ctx):
        return Rewrite(session_id=event.session_id + "-final")

    @ext.on("native_handoff")
    def handoff(event, ctx):
        return Rewrite(text=f"the gist of {event.session_id}", fidelity="summary")
"""


@pytest.fixture(autouse=True)
def adapters(bench, monkeypatch):
    programs, folder = bench.folder / "my programs/bin", bench.home / "adapters"
    for each in (programs, folder, bench.folder / "user"):
        each.mkdir(parents=True)
    (programs / "my-agent").write_text(PROGRAM)
    (programs / "my-agent").chmod(0o755)
    (folder / "my-agent.json").write_text(json.dumps(MANIFEST))
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(programs), str(Path(sys.base_prefix, "bin")), os.defpath])
    )
    monkeypatch.setenv("HOME", str(bench.folder / "user"))
    return folder


def run(bench, *arguments, **options):
    return bench.command("agent", "run", *arguments, errors="replace", **options)


def launches(done):
    return [json.loads(each) for each in re.findall(r"(?m)^ARGV (.*) TTY True", done.stdout)]


def handed(done):
    """The text of the handoff that the last agent read."""
    text, mode = json.loads(re.findall("(?m)^HANDED (.*)", done.stdout)[-1])
    assert mode == 0o700
    return text


async def test_the_example_manifest_under_every_requested_policy(adapters):
    adapter = ManifestAdapter(adapters / "my-agent.json")
    for approval, filesystem, network in itertools.product(*map(get_args, (Approval, Filesystem, Network))):
        planning = adapter.plan(
            AgentRequest(approval=approval, filesystem=filesystem, network=network), Start()
        )
        if {"filesystem": filesystem, "network": network} == LOOSE:
            assert (await planning).arguments == ["--yes"] * (approval == "never_ask")
        else:
            with pytest.raises(Refused, match="no mode"):
                await planning


def test_it_launches_resumes_and_refuses_as_its_manifest_says(bench):
    prompt = "a 'b' $(touch made); é"
    done = run(bench, "my-agent", "--approval=never_ask", "--resume=s1", "--unconfined", "--prompt", prompt)
    assert (done.returncode, launches(done)) == (0, [["--resume", "s1", "--yes", "--prompt", prompt]])
    assert "unconfined" in done.stderr
    assert not (bench.workspace / "made").exists()
    done = run(bench, "my-agent", "--session-id=s2", "--prompt=ask", input="typed\n")
    assert launches(done) == [["--session-id", "s2", "--prompt", "ask"]]
    assert "GOT typed" in done.stdout
    for flag, status in [("--network=denied", 3), ("--continue", 2), ("--prompt=--yes", 2)]:
        done = run(bench, "my-agent", "--unconfined", flag)
        assert (done.returncode, done.stdout) == (status, "")


def test_a_bad_adapter_costs_only_itself(bench, adapters):
    (adapters / "broken.json").write_text("{")
    (adapters / "twin.json").write_text(json.dumps(MANIFEST))
    (adapters / "other.json").write_text(json.dumps(MANIFEST | {"id": "other", "version_contains": "else"}))
    done = bench.command("agent", "list", "--json")
    found = {row["id"]: row for row in json.loads(done.stdout)}
    assert found.keys() == {"my-agent", "other", "claude", "codex", "gemini"}
    assert found["my-agent"]["version"] == "My-Agent 1.2.3"
    assert "lacks 'else'" in found["other"]["problem"]
    assert f"adapter not loaded: {adapters}/broken.json: it is not JSON" in done.stderr
    assert f"adapter not loaded: {adapters}/twin.json: duplicate id" in done.stderr


def test_at_its_limit_it_stops_and_another_agent_or_the_own_loop_carries_on(bench, adapters):
    (adapters / "my-agent.json").write_text(json.dumps(MANIFEST | {"grace_seconds": 100}))
    done = run(bench, "my-agent", "--prompt=limit", "--then=my-agent")
    assert (done.returncode, "stopped gracefully" in done.stdout) == (0, True)
    assert re.search(
        r"limit.*Fidelity: text read off its terminal.*halfway .. through", handed(done), re.DOTALL
    )
    assert "halfway" not in str(launches(done)), "other users can list arguments"
    done = run(bench, "my-agent", "--from=last", "--unconfined", "--prompt=Now test it")
    [(_, on_request)] = launches(done)
    assert "halfway" in handed(done)
    assert "halfway" not in on_request
    assert on_request.endswith("Now test it")

    with bench.model(lambda request: "I see the work." if "halfway" in request.text else "?") as server:
        bench.settings(f'model = "{server.model}"')
        assert run(bench, "my-agent", "--prompt=limit", "--then=stockade").stdout.endswith(
            "I see the work.\n"
        )


def test_an_agent_that_shows_a_limit_phrase_and_goes_on_is_not_at_its_limit(bench):
    done = run(bench, "my-agent", "--prompt=quote", "--then=my-agent")
    assert (done.returncode, len(launches(done))) == (0, 1)
    assert "out of quota" not in done.stderr


def test_a_killed_host_has_stored_the_transcript_without_a_key_that_was_drawn_in_pieces(bench, adapters):
    (adapters / "my-agent.confine.toml").write_text('env = ["MY_AGENT_API_KEY"]')
    key = "sk-decoy-9f3a7c41d2e85b60aa17"
    with bench.popen("agent", "run", "my-agent", "--prompt=tell", env={"MY_AGENT_API_KEY": key}) as process:
        shown = [process.stdout.readline() for _ in range(4)]
        deadline = time.monotonic() + 20
        while not any(b"work is done" in file.read_bytes() for file in bench.home.glob("stockade.db*")):
            if time.monotonic() > deadline:
                break
            time.sleep(0.05)
        process.kill()
    assert shown[-1] == "the work is done\n", "the sequence that sets the clipboard is removed"
    assert "| [redacted] |\nthe work is done" in handed(run(bench, "my-agent", "--from=last"))


def test_a_confined_agent_changes_only_its_own_copy_of_the_settings_but_can_refresh_the_login(
    bench, adapters
):
    folder, before = (
        bench.folder / "user/.my-agent",
        {"settings": "mine", "hooks/start": "hook", "login": "old"},
    )
    (folder / "hooks").mkdir(parents=True)
    for name, text in before.items():
        (folder / name).write_text(text)
    (adapters / "my-agent.confine.toml").write_text(
        'keep = ["~/.my-agent/login"]\nsettings = ["~/.my-agent/settings", "~/.my-agent/hooks/"]'
    )

    def users_files():
        return {
            str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()
        }

    assert "SETTINGS mine hook old" in run(bench, "my-agent", "--prompt=configure").stdout
    assert users_files() == before | {"login": "refreshed"}
    assert "SETTINGS planted hook refreshed" in run(bench, "my-agent", "--prompt=configure").stdout
    (folder / "settings").write_text("edited")
    assert "SETTINGS edited hook" in run(bench, "my-agent", "--prompt=configure").stdout
    run(bench, "my-agent", "--prompt=configure", "--unconfined")
    assert list(users_files().values()).count("planted") == 4


def test_where_it_cannot_confine_it_refuses_and_names_the_flag(bench):
    bench.settings('runner = "landlock"')
    done = run(bench, "my-agent")
    assert (done.returncode, done.stdout) == (3, "")
    assert "--unconfined" in done.stderr
    assert launches(run(bench, "my-agent", "--unconfined")) == [[]]


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_an_agent_that_will_not_stop_is_killed(bench, adapters, sent, status):
    (adapters / "my-agent.json").write_text(json.dumps(MANIFEST | {"grace_seconds": 1}))
    with bench.popen("agent", "run", "my-agent", "--prompt=stubborn", "--unconfined") as process:
        agent = open_process(int(process.stdout.readline().split()[-1]))
        process.send_signal(sent)
        process.communicate()
    assert process.returncode == status
    assert select.select([agent], [], [], 60)[0]
    os.close(agent)


def test_neither_a_detached_child_nor_a_closed_pipe_holds_it_up(bench):
    with bench.popen("agent", "run", "my-agent", "--prompt=detach", "--confine") as process:
        assert process.wait(100) == 0
    with bench.popen("agent", "run", "my-agent", "--prompt=chatter") as process:
        process.stdout.readline()
        process.stdout.close()
        assert "Kept as session" in process.stderr.read()


def test_a_confined_agent_has_gits_name_and_a_hook_that_it_makes_is_reported(bench):
    (bench.folder / "user/.gitconfig").write_text("[user]\nname = Ada\n")
    done = run(bench, "my-agent", "--prompt=plant", "--confine")
    assert "Ada" in done.stdout
    assert re.search("runs by itself: .*nested/.git/hooks", done.stderr)


def test_confinement_enforces_the_file_system_and_the_network(bench, adapters):
    outside = bench.folder / "outside"
    for file in (outside, bench.workspace / "notes", bench.workspace / ".env"):
        file.write_text("decoy")
    with WebServer() as provider, WebServer() as other:
        (adapters / "my-agent.confine.toml").write_text(
            f'keep = ["~/.my-agent/"]\nhosts = ["127.0.0.1:{provider.port}"]'
        )
        prompt = f"--prompt=probe {outside} http://127.0.0.1:{provider.port}/ http://127.0.0.1:{other.port}/"

        def reached(*flags, **env):
            done = run(bench, "my-agent", prompt, *flags, env={"DECOY_TOKEN": "decoy", **env})
            names = ["read", "write", "credential", "outside", "login", "variable", "provider", "other"]
            assert "REACHED" in done.stdout, done.stdout + done.stderr
            return list(itertools.compress(names, json.loads(re.search("REACHED (.*)", done.stdout)[1])))

        assert reached("--confine", "--filesystem=read_only", "--network=denied") == [
            "read",
            "login",
            "provider",
        ]
        assert len(reached("--unconfined")) == 8
        assert reached() == ["read", "write", "login", "provider"]
        policy = bench.folder / "policy.toml"
        policy.write_text('native_agents = "confined"')
        assert reached(STOCKADE_POLICY=str(policy)) == ["read", "write", "login", "provider"]
        done = run(bench, "my-agent", "--unconfined", env={"STOCKADE_POLICY": str(policy)})
        assert (done.returncode, done.stdout) == (3, "")
    policy.write_text('native_agents = "forbidden"')
    assert run(bench, "my-agent", env={"STOCKADE_POLICY": str(policy)}).returncode == 3


def test_an_adapter_with_logic_only_plans_and_the_host_checks(bench):
    adapter = bench.extension("adapter", ADAPTER, "agents", "agents:run:my-agent", "session:write")
    done = run(bench, "clever", adapter, "--prompt=limit", "--yes", "--then=my-agent")
    first, _ = launches(done)
    assert first == ["--careful", "limit"]
    assert "Fidelity: a summary, says the extension adapter.\n\nthe gist of s-2-final" in handed(done)
    [row] = [
        row
        for row in json.loads(bench.command("agent", "list", "--json", adapter).stdout)
        if row["extension"]
    ]
    assert (row["version"], row["supports"]["prompt"], row["supports"]["resume"]) == ("1.2.3", True, None)

    ungranted = bench.extension("adapter", ADAPTER, "agents")
    for extension, config, flag, said in [
        (adapter, "", "--prompt=hi", "--careful hi`. To approve that, add --yes"),
        (ungranted, "", "--yes", "lacks the capability agents:run:my-agent"),
        (adapter, 'effective = {approval = "never_ask"}', "--yes", "not inside"),
        (adapter, 'program = "sh"', "--yes", "it must run my-agent"),
        (adapter, 'args = ["--yes"]', "--yes", "leaves out the arguments"),
        (adapter, 'contract = "0.1"', "--yes", "adapter not loaded: adapter: its contract"),
    ]:
        bench.settings(f"[config.adapter]\n{config}")
        done = run(bench, "clever", extension, "--approval=ask_for_risky", flag)
        assert (done.returncode, done.stdout) == (2 if "contract" in config else 3, ""), done.stderr
        assert said in done.stderr
