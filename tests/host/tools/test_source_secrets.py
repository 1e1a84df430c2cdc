"""Source code that holds a key can be read, run and edited, and the key stays out of sight."""

import pytest

from support.host import call_tool
from support.runners import working
from support.tools import put

KEY = "k3J9x2Qm7Lp4,Vb8Zr1Tn"
SOURCE = f'import os\n\nAPI_KEY = "{KEY}"\nRETRIES = 3\n'
SHOWN = SOURCE.replace(KEY, "[redacted]")


@pytest.fixture
async def call(bench):
    await working("bwrap")
    put(bench.workspace, {"config.py": SOURCE, "control.txt": KEY[::-1]})
    async with bench.host(autonomy="autonomous") as workbench:
        yield lambda name, **arguments: call_tool(workbench, name, **arguments)


async def test_it_is_read_run_and_edited_without_its_key(bench, call):
    assert SHOWN.strip() in (await call("read", path="config.py")).text
    edited = await call("edit", path="config.py", edits=[{"oldText": "= 3", "newText": "= 4"}])
    assert "k3J9" not in str(edited.result)
    await call("write", path="config.py", content=SHOWN.replace("= 3", "= 5") + "DEBUG = True\n")
    assert (bench.workspace / "config.py").read_text() == SOURCE.replace("= 3", "= 5") + "DEBUG = True\n"
    ran = await call("bash", command="python3 -Bc 'import config; print(config.RETRIES, config.API_KEY[:5])'")
    assert ran.text.strip() == "5 [reda"
    assert (
        await call("bash", command="grep -l Lp4 config.py; grep -l 4pL control.txt")
    ).text == "control.txt\n"


@pytest.mark.parametrize(
    ("old", "new"), [("API_KEY", "x"), ("= 3", "= 3" + "\n" * 300_000)], ids=["renamed", "padded"]
)
async def test_an_edit_that_would_disguise_the_key_is_refused(bench, call, old, new):
    refused = await call("edit", path="config.py", edits=[{"oldText": old, "newText": new}])
    assert "would leave unrecognised" in refused.text
    assert (bench.workspace / "config.py").read_text() == SOURCE


async def test_the_key_can_be_taken_out_and_the_file_is_then_ordinary(bench, call):
    await call("edit", path="config.py", edits=[{"oldText": '"[redacted]"', "newText": 'os.environ["KEY"]'}])
    assert not (await call("bash", command="sed -i s/3/4/ config.py")).is_error
    assert (bench.workspace / "config.py").read_text().endswith('os.environ["KEY"]\nRETRIES = 4\n')
