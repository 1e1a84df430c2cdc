"""Package managers that want folders which a sandbox does not share with the user."""

import re
import shutil

import pytest

from support.runners import LINUX, working
from support.tools import put, toolbox


@pytest.fixture(params=LINUX)
async def box(request, root):
    await working(request.param)
    for program in ("npm", "mvn"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    async with toolbox(root, runner=request.param, accept_unprotected_workspace=True) as box:
        yield box


async def test_a_global_npm_package_is_installed_in_the_private_home_and_runs(box, root):
    manifest = '{"name": "greet", "version": "1.0.0", "bin": {"greet": "greet.js"}}'
    put(root, {"greet/package.json": manifest, "greet/greet.js": "#!/usr/bin/env node\nconsole.log('hi')"})
    await box.bash("npm install --global --offline --no-audit ./greet")
    assert await box.bash('greet; [[ $(command -v greet) = "$HOME"/* ]]') == "hi\n"


async def test_maven_starts_and_keeps_its_repository_in_the_private_home(box, root):
    names = "<groupId>a</groupId><artifactId>b</artifactId><version>1</version>"
    put(root, {"pom.xml": f"<project><modelVersion>4.0.0</modelVersion>{names}</project>"})
    output = await box.bash("mvn --batch-mode --offline --debug validate")
    home = (await box.bash("echo $HOME")).strip()
    assert re.search("Using local repository at (.*)", output)[1] == f"{home}/.m2/repository"
