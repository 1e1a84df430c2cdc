"""TCP in both directions between commands and this machine, on each runner."""

import socket
from contextlib import asynccontextmanager

import anyio
import pytest

from stockade.base.errors import Refused
from stockade.base.questions import Unattended
from stockade.boundary.network.local_ports import is_served
from stockade.config.load import load_settings
from stockade.config.paths import Paths
from stockade.policy.destination import Destination
from support import docker
from support.proxy import audited
from support.runners import eventually, working
from support.servers import User, bash, free_port, greeter
from support.tools import put, toolbox

PROGRAMS = {
    "dial.py": """
import socket, sys
for target in sys.argv[1:]:
    host, _, port = target.rpartition(":")
    try:
        with socket.create_connection((host, int(port)), timeout=30) as server:
            print(server.makefile().readline().strip())
            server.sendall(b"hello")
    except OSError as error:
        print(type(error).__name__)
""",
    "serve.py": """
import os, socket, sys
server = socket.create_server((sys.argv[1], int(sys.argv[2])))
print(server.getsockname()[0], flush=True)
open(f"up-{sys.argv[2]}", "w").close()
while True:
    with server.accept()[0] as client:
        client.sendall(b"inside\\n")
        if client.recv(4) == b"quit":
            break
""",
}
THROUGH = """
import socket, sys
proxy = socket.create_connection(("127.0.0.1", int(sys.argv[2].rpartition(":")[2])))
proxy.sendall(f"CONNECT 127.0.0.1:{sys.argv[1]} HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n".encode())
print(proxy.recv(100).split()[1].decode())
"""


@pytest.fixture(params=["bwrap", "landlock", "docker"])
async def sandbox(request, tmp_path, monkeypatch):
    put(root := tmp_path / "project", PROGRAMS)
    if request.param == "docker":
        monkeypatch.setenv("DOCKER_HOST", docker.engine())
        docker.hand_over(root)
    else:
        await working(request.param)

    @asynccontextmanager
    async def opened(*arguments, **options):
        settings = {"runner": request.param, "accept_unprotected_workspace": True}
        async with bash(*arguments, **options) as egress, toolbox(root, egress=egress, **settings) as box:
            box.ports = egress.ports
            yield box

    return opened


def after(flag):
    return f"until [ -e {flag} ]; do sleep 0.02; done"


def serve(port, host="127.0.0.1"):
    return f"rm -f up-{port}; python3 serve.py {host} {port} & {after(f'up-{port}')}"


async def dial(box, *targets):
    said = await box.bash(f"python3 dial.py {' '.join(targets)}")
    return said.split("\n")[: len(targets)], said


async def greeting(port, reply=b"hi"):
    async with await anyio.connect_tcp("127.0.0.1", port) as stream:
        line = await stream.receive()
        await stream.send(reply)
        return line


async def test_a_listed_service_answers_under_each_name_and_an_unlisted_one_is_never_dialled(sandbox):
    with greeter() as listed, greeter() as unlisted, greeter("0.0.0.0") as everywhere:
        async with sandbox(Unattended(), [f"127.0.0.1:{listed.port}"]) as box:
            names = ("127.0.0.1", "localhost", "::ffff:127.0.0.1", "0.0.0.0", "app.localhost")
            assert (await dial(box, *(f"{name}:{listed.port}" for name in names)))[0] == ["outside"] * 5
            for closed in (unlisted, everywhere):
                lines, said = await dial(box, *(f"{name}:{closed.port}" for name in (*names, "127.0.0.9")))
                assert "outside" not in lines
                assert f'add "127.0.0.1:{closed.port}" to sandbox.hosts' in said
    assert (listed.heard, unlisted.heard, everywhere.heard) == ([b"hello"] * 5, [], [])
    decisions = {(record["subject"], record["decision"]) for record in audited("net")}
    assert {(f"127.0.0.1:{listed.port}", "allow"), (f"127.0.0.1:{unlisted.port}", "deny")} <= decisions


async def test_an_unlisted_service_asks_once_and_a_port_with_no_server_never_asks(sandbox):
    user = User("once", "no")
    with greeter() as service:
        async with sandbox(user) as box:
            both = f"localhost:{service.port}", f"127.0.0.1:{service.port}"
            lines, said = await dial(box, *both, f"localhost:{free_port()}")
            assert lines[:2] == ["outside", "outside"]
            assert "may not reach" not in said
            assert (await dial(box, *both))[0][1] == "ConnectionRefusedError"
    assert [question.subject for question in user.questions] == [f"127.0.0.1:{service.port}"] * 2
    assert len(service.heard) == 2


async def test_a_remote_host_is_reached_by_name_and_only_a_listed_name_is_looked_up(sandbox):
    looked_up = []

    def resolver(name):
        looked_up.append(name)
        return ["127.0.0.1"] if name == "db.test" else []

    with greeter() as service, greeter() as other:
        hosts = [f"db.test:{service.port}", f"localhost:{service.port}", "gone.test"]
        async with sandbox(Unattended(), hosts, resolver) as box:
            port = service.port
            targets = f"db.test:{port}", f"db.test:{other.port}", f"leak.test:{port}", f"gone.test:{port}"
            lines, said = await dial(box, *targets)
    assert lines == ["outside", "PermissionError", "PermissionError", "ConnectionRefusedError"]
    assert f"bash may not reach leak.test:{port}" in said
    assert "Cannot find the address of gone.test" in said
    assert (looked_up, other.heard) == (["db.test", "gone.test"], [])


async def test_the_teams_policy_closes_a_listed_service_and_a_listed_port(sandbox, policy):
    port, notices = free_port(), []
    with greeter() as service:
        options = {"ports": [port], "ceiling": policy.machine('deny = ["net:*"]'), "notify": notices.append}
        async with sandbox(User("always"), [f"localhost:{service.port}"], **options) as box:
            assert "policy denies" in (await dial(box, f"127.0.0.1:{service.port}"))[1]
            await box.bash(serve(port))
            await eventually(lambda: notices)
            with pytest.raises(Refused, match="policy denies"):
                box.ports.open(port)
            assert not is_served(Destination("127.0.0.1", port))
    assert service.heard == []
    assert notices == [f"Port {port} was not opened. The team's policy denies net:localhost:{port}."]


async def test_the_sandboxs_own_server_wins_and_never_takes_the_users_port(sandbox):
    notices = []
    with greeter() as service:
        port = service.port
        async with sandbox(Unattended(), [f"localhost:{port}"], ports=[port], notify=notices.append) as box:
            assert (await box.bash(serve(port))).startswith("127.0.0.1\n")
            assert (await dial(box, f"localhost:{port}", f"127.0.0.1:{port}"))[0] == ["inside"] * 2
            await eventually(lambda: notices)
            assert f"Port {port} is not free" in notices[0]
            assert await greeting(port) == b"outside\n"
            (served,) = box.ports.listed()
            assert await greeting(int(served.url.rpartition(":")[2]), b"quit") == b"inside\n"
            await eventually(lambda: not box.ports.listed())
            assert (await dial(box, f"localhost:{port}"))[0] == ["outside"]


async def test_a_port_opens_only_on_the_users_word_and_only_while_its_server_listens(sandbox):
    user, notices = User("no", "always"), []
    refused, opened = free_port(), free_port()
    async with sandbox(user, notify=notices.append) as box:
        await box.bash(serve(refused, "0.0.0.0"))
        await user.asked.wait()
        await box.bash(serve(opened))
        await eventually(lambda: notices)
        assert [question.subject for question in user.questions] == [
            f"localhost:{port}" for port in (refused, opened)
        ]
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", refused))
        assert await greeting(opened, b"quit") == b"inside\n"
        await eventually(lambda: not is_served(Destination("127.0.0.1", opened)))

        box.ports.open(refused)
        await eventually(lambda: len(notices) == 2)
        assert await greeting(refused) == b"inside\n"
        box.ports.close(refused)
        await eventually(lambda: not is_served(Destination("127.0.0.1", refused)))
    assert load_settings(Paths.locate()).projects["/project"].ports == [opened]
    answers = [(record["subject"], record["decision"]) for record in audited("port") if record["approver"]]
    assert answers[:2] == [(str(refused), "deny"), (str(opened), "allow")]


async def test_no_port_in_the_sandbox_leads_to_another_commands_proxy(sandbox, tmp_path):
    """The second command tries the proxy address of the first, which was allowed the service once."""
    put(tmp_path / "project", {"through.py": THROUGH})
    user, said = User("once", "no"), {}

    async def run(name, line):
        said[name] = await box.bash(line)

    with greeter() as service:
        through = f"python3 through.py {service.port}"
        async with sandbox(user) as box, anyio.create_task_group() as tasks:
            first = f"{through} $http_proxy; echo $http_proxy >a; mv a address; {after('done')}"
            tasks.start_soon(run, "allowed", first)
            tasks.start_soon(run, "beside", f"{after('address')}; {through} $(cat address); touch done")
    assert (said["allowed"].split()[0], said["beside"].split()[0]) == ("200", "403")
    assert len(service.heard) == 1


async def test_a_large_reply_crosses_whole_after_the_client_has_finished_sending(sandbox):
    async def echo_at_end(stream):
        async with stream:
            await stream.send(b"".join([chunk async for chunk in stream]))

    script = (
        "import os, socket, sys; data = os.urandom(8 << 20); "
        "server = socket.create_connection(('127.0.0.1', int(sys.argv[1]))); server.sendall(data); "
        "server.shutdown(socket.SHUT_WR); print(server.makefile('rb').read() == data)"
    )
    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
        port = listener.extra(anyio.abc.SocketAttribute.local_port)
        async with sandbox(Unattended(), [f"localhost:{port}"]) as box, anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve, echo_at_end)
            assert await box.bash(f'python3 -c "{script}" {port}') == "True\n"
            tasks.cancel_scope.cancel()
