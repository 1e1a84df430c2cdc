"""The installed command against llama.cpp's server and a small real model, which `make setup` installs."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from stockade.models import ContextOverflow
from support.model_calls import ask, models_for, user

LLAMA = Path(sys.prefix) / "llama"
WINDOW = 2048
# The model is too small for the built-in tools and their instructions, so the extension takes them away.
EXTENSION = '''
    @ext.tool
    def word_count(text: str) -> int:
        """Count the words in a text."""
        assert not os.path.exists(WORKSPACE), "the extension is not in a sandbox"
        return len(text.split())

    @ext.on("toolset")
    def only_ours(event):
        return Rewrite(remove=[name for name in event.tool_names if name != "word_count"])

    @ext.on("before_agent_start")
    def shorter(event):
        return Rewrite(system_prompt="You count words.")
'''

pytestmark = pytest.mark.xdist_group("llama")
formats = pytest.mark.parametrize("model", ["openai/small", "openai/responses/small", "anthropic/small"])


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    if not (LLAMA / "model.gguf").exists():
        pytest.skip("llama-server is missing: install micromamba and run make setup")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, key, log = f"http://127.0.0.1:{port}", "decoy-llama-key", tmp_path_factory.mktemp("llama") / "log"
    command = [LLAMA / "bin/llama-server", "--model", LLAMA / "model.gguf", "--offline", "--api-key", key]
    command += ["--host", "127.0.0.1", "--port", port, "--ctx-size", WINDOW, "--parallel", 1, "--threads", 1]
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("tools.jinja")]
    command += ["--temp", 0, "--n-predict", 64]
    with (
        log.open("w") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as server,
    ):
        try:
            while not is_ready(url):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            bases = {"OPENAI_API_BASE": f"{url}/v1", "ANTHROPIC_API_BASE": url}
            yield SimpleNamespace(model="", env=bases | {"OPENAI_API_KEY": key, "ANTHROPIC_API_KEY": key})
        finally:
            server.kill()


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False


@formats
def test_a_real_model_calls_a_sandboxed_extensions_tool_and_answers_with_its_result(bench, llama, model):
    code = EXTENSION.replace("WORKSPACE", repr(str(bench.workspace)))
    words = bench.extension("words", code, "session:write")
    prompt = "Count the words in: the cat sat on the mat"
    done = bench.command(
        words, "--model", model, "--allow", "word_count", "--mode=json", "-p", prompt, env=llama.env
    )
    assert done.returncode == 0, done.stderr
    events = list(map(json.loads, done.stdout.splitlines()))
    [called], [result] = (
        [e for e in events if e["type"] == kind] for kind in ("tool_execution_end", "result")
    )
    assert called["result"]["content"] == [{"type": "text", "text": "6"}]
    assert "6 words" in result["text"]
    assert result["usage"]["output"] > 0


@formats
async def test_the_server_tells_its_window_and_reports_an_overflow(llama, model):
    async with models_for(llama) as models:
        info = await models.info(model)
        assert (info.context_tokens, info.HasField("images"), info.images) == (WINDOW, True, False)
        with pytest.raises(ContextOverflow):
            await ask(llama, user("word " * WINDOW), model=model, models=models)
