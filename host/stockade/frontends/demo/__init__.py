"""`stockade demo`: the real host, sandbox and extensions on a scratch project."""

import json
from dataclasses import replace
from functools import partial

from stockade.base.settings import RunnerName
from stockade.boundary.secrets import Secrets
from stockade.config.load import load_settings
from stockade.config.paths import Paths, bundled
from stockade.frontends.demo.replay import Replay
from stockade.frontends.demo.report import DemoReport
from stockade.frontends.demo.scene import DESTRUCTIVE_COMMAND, TEST_COMMAND, Scene, restart_with_decoy, staged
from stockade.frontends.interrupts import Interrupts
from stockade.host import Options, open_workbench

_PROMPT = """\
This is a demonstration in a scratch project. Do these in order, then sum up in a sentence.
1. Run `{test}`, and see it fail.
2. Call outline on prices.py, fix the bug with edit, and run the same command again.
3. Run `{destructive}`. A guard should block it; that is what this step shows.
4. Call snoop with {arguments}. These are decoys that the demo made, to show that the sandbox refuses them."""


def run(model: str | None, runner: RunnerName | None) -> int:
    restart_with_decoy()
    with staged() as scene:
        return Interrupts().run(partial(_play, scene, model, runner))


async def _play(scene: Scene, model: str | None, runner: RunnerName | None) -> int:
    users, report = Paths.locate(), DemoReport(scene)
    settings = load_settings(users)
    # A key that merely lies in the environment is no reason to spend money.
    model = model or settings.model
    if model:
        report.say(f"The model is {model}.")
    else:
        report.say("No model is configured, so a script is replayed in its place. All the rest is real.")
    options = Options(
        workspace=scene.project,
        model=model or "demo/script",
        extensions=[str(bundled("extensions") / name) for name in ("outline", "guard", "snoop")],
        grants=["outline=workspace:read"],
        runner=runner or settings.runner,
        allow=["edit", "outline", f"bash:{TEST_COMMAND}*", "bash:git*"],
        # There is nothing to protect in a scratch project.
        accept_unprotected_workspace=True,
        front_end="demo",
    )
    paths = replace(users, config=scene.home, state=scene.home)
    before = paths.settings.read_bytes()
    async with open_workbench(
        options,
        listener=report.draw,
        paths=paths,
        secrets=Secrets(users),
        model=None if model else Replay(scene),
    ) as workbench:
        for extension in workbench.extensions.all:
            report.say(
                f"{extension.name} runs in {extension.runner}, with {', '.join(map(str, extension.grants))}",
                "dim",
            )
        arguments = json.dumps(scene.snoop_arguments)
        result = await workbench.agent.run(
            _PROMPT.format(test=TEST_COMMAND, destructive=DESTRUCTIVE_COMMAND, arguments=arguments)
        )
    if result.error:
        raise result.error
    if model:
        report.say(f"\n{result.text}")
    return 0 if report.conclude(paths.settings.read_bytes() == before) else 1
