"""Which hosts `bash` reaches, and when the user is asked."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from stockade.base.errors import UsageError
from stockade.base.questions import Unattended
from stockade.config.load import load_settings
from stockade.config.paths import Paths
from support import docker
from support.proxy import ME, audited, connect, no_names
from support.runners import working
from support.servers import User, bash
from support.tools import toolbox


@contextmanager
def command(egress):
    with egress.for_command() as (socket, refusals):
        yield replace(egress, socket=socket), refusals


async def status(egress, url):
    async with connect(egress) as stream:
        await stream.send(f"GET {url}/ HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        return int((await stream.receive()).split()[1])


async def test_a_listed_host_needs_no_question(plain):
    async with bash(User(), [plain.authority]) as egress:
        with command(egress) as (own, refusals):
            assert await status(own, plain.url) == 200
        assert refusals == []


async def test_unattended_an_unlisted_host_is_refused_with_the_setting_to_change(plain):
    async with bash(Unattended()) as egress:
        with command(egress) as (own, refusals):
            assert await status(own, plain.url) == 403
        (refusal,) = refusals
    assert f'add "{plain.authority}" to sandbox.hosts' in refusal
    assert plain.connections == 0


async def test_one_answer_serves_all_of_a_commands_connections_and_no_later_command(plain):
    user = User("once", "no")
    async with bash(user) as egress:
        with command(egress) as (own, _):
            async with anyio.create_task_group() as tasks:
                for _ in range(5):
                    tasks.start_soon(status, own, plain.url)
        with command(egress) as (own, _):
            assert [await status(own, plain.url) for _ in range(2)] == [403, 403]
    assert len(plain.requests) == 5
    assert [(question.kind, question.subject) for question in user.questions] == [
        ("host", plain.authority)
    ] * 2
    assert [(record["decision"], record["approver"]) for record in audited("host")] == [
        ("allow", ME),
        ("deny", ME),
    ]
    assert not Paths.locate().settings.exists()


@pytest.mark.parametrize("runner", ["bwrap", "landlock", "docker"])
async def test_once_opens_the_host_to_no_command_beside_it_or_left_behind(
    runner, plain, tmp_path, monkeypatch
):
    (root := tmp_path / "project").mkdir()
    if runner == "docker":
        monkeypatch.setenv("DOCKER_HOST", docker.engine())
        docker.hand_over(root)
    else:
        await working(runner)
    user, said = User("once", "no", "always"), {}
    (root / "get.py").write_text(
        "import http.client, os\n"
        "proxy = http.client.HTTPConnection(os.environ['http_proxy'].removeprefix('http://'))\n"
        f"proxy.request('GET', '{plain.url}/')\n"
        "print(proxy.getresponse().status)"
    )

    def after(flag):
        return f"until [ -e {flag} ]; do sleep 0.02; done"

    async def run(name, line):
        said[name] = await box.bash(line)

    settings = {"runner": runner, "accept_unprotected_workspace": True}
    async with bash(user) as egress, toolbox(root, egress=egress, **settings) as box:
        await run("left", f"({after('go')}; python3 get.py >left; touch done) >/dev/null 2>&1 &")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run, "allowed", f"python3 get.py; touch allowed; {after('done')}; cat left")
            tasks.start_soon(run, "beside", f"{after('allowed')}; python3 get.py; touch asked")
            await run("waiting", after("asked"))
            assert plain.connections == 1
            assert len(user.questions) == 2
            (root / "go").touch()
    assert said["allowed"].split() == ["200", "200"]
    assert said["beside"].startswith(f"403\n\n[bash may not reach {plain.authority}.")
    assert [choice.id for choice in user.questions[2].choices] == ["always", "no", "run"]


async def test_always_is_saved_for_this_project_if_the_service_is_local(plain):
    Paths.locate().settings.write_text('# mine\n[sandbox]\nhosts = ["a.test"]\n')
    async with bash(User("always", "always")) as egress:
        for _ in range(2):
            with command(egress) as (own, _):
                assert await status(own, plain.url) == 200
                assert await status(own, "http://b.test") == 502
    assert Paths.locate().settings.read_text().startswith("# mine\n")
    saved = load_settings(Paths.locate())
    assert saved.sandbox.hosts == ["a.test", "b.test:80"]
    for project, expected in (("/project", 200), ("/another", 403)):
        async with bash(Unattended(), settings=saved, project=Path(project)) as egress:
            assert await status(egress, plain.url) == expected


async def test_a_listed_name_with_a_private_address_asks_about_that_address(plain):
    user = User("once")
    async with bash(user, ["api.test"], resolver=lambda host: ["127.0.0.1"]) as egress:
        with command(egress) as (own, _):
            assert await status(own, f"http://api.test:{plain.port}") == 200
    assert user.questions[0].subject == plain.authority
    assert "your own machine" in user.questions[0].notes[-1]


async def test_an_open_question_is_withdrawn_when_the_command_ends(plain):
    user, running = User(), ExitStack()

    async def end_command():
        await user.asked.wait()
        running.close()

    async with bash(user) as egress, anyio.create_task_group() as tasks:
        own, _ = running.enter_context(command(egress))
        tasks.start_soon(end_command)
        assert await status(own, plain.url) == 403


async def test_the_teams_policy_beats_the_list_and_the_user_is_not_asked(plain, policy):
    user, ceiling = User("always"), policy.machine('deny = ["net:localhost"]')
    async with bash(user, [plain.authority], ceiling=ceiling) as egress:
        with command(egress) as (own, refusals):
            assert await status(own, plain.url) == 403
        assert f"denies net:{plain.authority}." in refusals[0]
    assert not user.questions


async def test_a_bad_entry_names_the_setting():
    with pytest.raises(UsageError, match=r"sandbox\.hosts.*no scheme"):
        async with bash(Unattended(), ["https://a.test/"]):
            pass


async def test_one_answer_covers_a_registry_and_can_last_for_the_session():
    user, session, resolved = User("run", "no"), ["first"], []

    def resolver(host):
        resolved.append(host)
        return no_names(host)

    async def dial(egress, host):
        with command(egress) as (own, _):
            async with connect(own) as stream:
                await stream.send(f"CONNECT {host}:443 HTTP/1.1\r\nHost: {host}:443\r\n\r\n".encode())
                await stream.receive()

    async with bash(user, resolver=resolver, session=lambda: session[0]) as egress:
        await dial(egress, "pypi.org")
        await dial(egress, "files.pythonhosted.org")
        session[0] = "second"
        await dial(egress, "pypi.org")
    assert resolved == ["pypi.org", "files.pythonhosted.org"]
    assert [each.subject for each in user.questions] == ["pypi.org:443\nfiles.pythonhosted.org:443"] * 2
    assert not Paths.locate().settings.exists()
