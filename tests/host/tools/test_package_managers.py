"""Package managers that want folders which a sandbox does not share with the user."""

import os
import re
import shutil

import pytest

from stockade.base.questions import Unattended
from stockade.base.settings import Settings
from support.docker import USER, hand_over
from support.https_server import Certificates, WebServer
from support.runners import LINUX, working
from support.servers import bash
from support.tools import open_workspace, put, toolbox

PARENT = "<groupId>acme</groupId><artifactId>parent</artifactId><version>1</version>"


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


@pytest.mark.parametrize(("runner", "rule"), [("bwrap", "GET {}/maven/*"), ("landlock", "{}")])
async def test_maven_trusts_the_proxy_under_a_path_rule_and_the_users_bundle_without_one(
    root, tmp_path, runner, rule
):
    await working(runner)
    if not shutil.which("mvn"):
        pytest.skip("mvn is not installed")
    certificates, project = Certificates(tmp_path), "<project><modelVersion>4.0.0</modelVersion>{}</project>"
    parent = project.format(f"{PARENT}<packaging>pom</packaging>")
    routes = {"/maven/acme/parent/1/parent-1.pom": lambda exchange: exchange.reply(parent)}
    with WebServer(certificates, routes) as mirror:
        central = f"<repository><id>central</id><url>{mirror.url}/maven</url></repository>"
        child = f"<artifactId>app</artifactId><parent>{PARENT}</parent><repositories>{central}</repositories>"
        put(root, {"pom.xml": project.format(child)})
        hosts, network = [rule.format(mirror.authority)], {"ca_bundle": str(certificates.ca)}
        options = {"runner": runner, "accept_unprotected_workspace": True}
        async with (
            bash(Unattended(), settings=Settings(sandbox={"hosts": hosts}, network=network)) as egress,
            toolbox(root, egress=egress, env={"JAVA_TOOL_OPTIONS": "-Dmine=1"}, **options) as box,
        ):
            if runner == "bwrap":  # One control is enough, and Maven is slow to start.
                control = await box.bash("! JAVA_TOOL_OPTIONS= mvn --batch-mode validate")
                assert ("PKIX" in control, mirror.requests) == (True, [])
            output = await box.bash("mvn --batch-mode --update-snapshots validate")
    assert "-Dmine=1" in output
    assert ("-Djava.io.tmpdir" in output) == (runner == "landlock")


async def test_java_gets_no_options_where_no_certificate_is_needed():
    async with bash(Unattended(), ["mirror.test"]) as egress:
        assert ("JAVA_TOOL_OPTIONS" in egress.env, egress.files) == (False, ())


@pytest.mark.skipif(os.getuid() != 0, reason="only root's containers run as another user")
async def test_a_home_that_a_container_owned_is_writable_again_and_nothing_outside_changes_owner(root):
    await working("bwrap")
    home = open_workspace(root).home
    put(home, {".cache/kept": "old"})
    put(root, {"linked/file": "", "twice": ""})
    (home / "link").symlink_to(root / "linked")
    (home / "twice").hardlink_to(root / "twice")
    for folder in (home, root / "linked"):
        hand_over(folder)
    async with toolbox(root, runner="bwrap") as box:
        await box.bash("echo new >> ~/.cache/kept && touch ~/made ~/.cache/made")
    assert {(root / name).stat().st_uid for name in ("linked", "linked/file", "twice")} == {USER}
