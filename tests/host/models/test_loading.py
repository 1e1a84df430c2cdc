"""What only a fresh process can show."""

import os
import signal
import subprocess
import sys

from stockade.models import loading
from support.model_server import Cut, ModelServer, Reply, Status

PRELUDE = """
import os, sys, time, anyio
from stockade.base.settings import Settings
from stockade.base.content import text_block
from stockade.base.errors import StockadeError
from stockade.config.team import read_ceiling
from stockade.models import Models, Request, Watcher
from stockade_protocol import pb

assert "litellm" not in sys.modules
models = Models(Settings(), os.environ.get, read_ceiling())

async def ask(*names):
    for name in names:
        try:
            messages = [pb.Message(role=pb.ROLE_USER, content=[text_block("Hello")])]
            await models.generate(Request(name, "", messages), reply := pb.Message(), Watcher())
            print(reply.content[0].text)
        except StockadeError as error:
            print(type(error).__name__)
    await models.aclose()
"""

LOOPBACK_ONLY = """
def audit(event, arguments):
    if event == "socket.getaddrinfo" or event == "socket.connect":
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            print("contacted", host)
            raise OSError
sys.addaudithook(audit)
"""


def start(code, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-u", "-c", PRELUDE + code], text=True, **pipes, **options)


def test_litellm_prints_nothing_contacts_nothing_else_and_reads_no_dotenv(tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    uncounted = Reply("Hi", usage=None)
    with (
        ModelServer(Status(400), uncounted) as other,
        ModelServer(Cut(), "Hi", wire="anthropic") as anthropic,
    ):
        code = f"""{LOOPBACK_ONLY}
anyio.run(ask, "no/such", "cerebras/llama-3-local", "cerebras/llama-3-local", {anthropic.model!r})
print(os.getenv("FROM_DOTENV"))
"""
        env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM_")}
        env |= {"CEREBRAS_API_BASE": other.url, "CEREBRAS_API_KEY": other.key}
        process = start(code, cwd=tmp_path, env=env | anthropic.env | {"LITELLM_MODE": "DEV"})
        assert process.communicate() == ("UsageError\nModelError\nHi\nHi\nNone\n", "")
    assert process.returncode == 0


def test_a_missing_key_is_reported_without_importing_litellm():
    process = start('anyio.run(ask, "openai/gpt-4.1"); print("litellm" in sys.modules)')
    assert process.communicate() == ("UsageError\nFalse\n", "")


def test_ctrl_c_during_the_import_exits_cleanly_without_waiting_for_it():
    process = start("""
import threading

class Stall:
    def find_spec(self, name, *rest):
        if name.startswith("litellm."):
            print("importing")
            threading.Event().wait()

sys.meta_path.insert(0, Stall())
try:
    anyio.run(ask, "cerebras/some-model")
except KeyboardInterrupt:
    sys.exit(130)
""")
    assert process.stdout.readline() == "importing\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate() == ("", "")
    assert process.returncode == 130


def test_exit_ends_the_import():
    process = start("""
import atexit
atexit.register(lambda: print("litellm.main" in sys.modules))
models.preload("cerebras/some-model")
while "litellm" not in sys.modules:
    time.sleep(0.01)
""")
    assert process.communicate() == ("False\n", "")
    assert process.returncode == 0


def test_a_direct_client_imports_nothing_heavy():
    with ModelServer("Hi") as openai, ModelServer("Hi", wire="anthropic") as anthropic:
        code = f"""
assert "httpx" not in sys.modules
anyio.run(ask, {openai.model!r}, {anthropic.model!r})
print([name for name in ("litellm", "openai", "PIL", "httpx._main") if name in sys.modules])
"""
        process = start(code, env=os.environ | openai.env | anthropic.env)
        assert process.communicate() == ("Hi\nHi\n[]\n", "")


def test_litellms_own_http_clients_are_left_as_they_were():
    client = loading.start("litellm").result()
    assert client.litellm.aclient_session is None
    assert client.AsyncHTTPHandler.create_client.__module__.startswith("litellm.")
