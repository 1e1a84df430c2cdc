"""What an auditor can learn about a run, through the installed command."""

import json
import subprocess

import jsonschema
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from support.host import ScriptedAsker, call_tool
from support.https_server import WebServer
from support.model_server import call
from support.proxy import ME


def stored(bench, *filters):
    return list(map(json.loads, bench.command("audit", "--json", *filters).stdout.splitlines()))


def test_one_command_says_what_a_call_contacted_and_changed_and_ocsf_holds_the_same(bench):
    remote = "https://me:decoy-password-1@git.test/acme/shop.git"
    subprocess.run(
        f"git init -q && git remote add origin {remote}", shell=True, cwd=bench.workspace, check=True
    )
    with WebServer() as listed, WebServer() as unlisted:
        fetch = f"curl -s {listed.url} > page.txt\ncurl -s {unlisted.url}; true"
        steps = call("bash", command=fetch), call("bash", command="touch other.txt"), "Done."
        with bench.model(*steps) as model:
            bench.settings(f'model = "{model.model}"\nsandbox.hosts = ["{listed.authority}"]')
            done = bench.command("-p", "Go", "--mode=json", "--allow=bash")
    session = json.loads(done.stdout.splitlines()[0])["id"]

    records = stored(bench, "--session", session)
    assert [each["decision"] for each in records if each["action"] == "net"] == ["allow", "deny"]
    assert {f"{each['login']}@{each['machine']}" for each in records} == {ME}
    assert {each["repository"] for each in records} == {"https://git.test/acme/shop.git"}
    assert "touch other.txt" in bench.command("audit").stdout

    story = " ".join(bench.command("audit", "explain", "page.txt").stdout.split())
    assert f"Contacted {listed.authority} Changed page.txt Also" in story
    assert "--allow" in story
    assert f"deny bash net {unlisted.authority}" in story
    assert "other.txt" not in story

    file = bench.folder / "events.jsonl"
    assert bench.command("audit", "export", "--output", file).returncode == 0
    assert file.read_text() == bench.command("audit", "export", "--format=ocsf").stdout
    events = list(map(json.loads, file.read_text().splitlines()))
    assert {1001, 1007, 4001} <= {each["class_uid"] for each in events}
    check_ocsf(events)


def check_ocsf(events):
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=events[0]["metadata"]["version"]))
    for event in events:
        name = schema.lookup_class_name_from_uid(event["class_uid"])
        validator = jsonschema.Draft202012Validator(
            schema.get_class_schema(name, event["metadata"]["profiles"])
        )
        validator.validate(event)
        assert not validator.is_valid({**event, "activity_id": -1})


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--fail-on-refusal"], 3)])
def test_a_run_lists_what_was_refused(bench, flags, status):
    steps = call("bash", command="touch made"), call("write", path="../outside", content=""), "I could not."
    with bench.model(*steps) as model:
        done = bench.command("-p", "Go", "--mode=json", "--model", model.model, *flags)
    assert done.returncode == status
    [result] = (each for each in map(json.loads, done.stdout.splitlines()) if each["type"] == "result")
    assert [(each["subject"], each["input"]) for each in result["refusals"]] == [
        ("bash", "touch made"),
        ("write", "../outside"),
    ]
    assert "--allow" in result["refusals"][0]["reason"]
    assert "touch made" in done.stderr.splitlines()[-2]
    check_ocsf(list(map(json.loads, bench.command("audit", "export", "--output=-").stdout.splitlines())))


def test_a_run_with_no_refusal_passes_with_the_flag(bench):
    with bench.model(call("ls"), "Empty.") as model:
        done = bench.command("-p", "Go", "--model", model.model, "--fail-on-refusal")
    assert (done.returncode, "Refused" in done.stderr) == (0, False)


async def test_the_user_is_named_by_login_and_machine(bench):
    async with bench.host(asker=ScriptedAsker("once")) as host:
        await call_tool(host, "bash", command="touch made")
    assert f"by {ME}" in bench.command("audit", "explain", "touch").stdout
    assert [each["approver"] for each in stored(bench, "--search", "TOUCH MADE")] == [ME]
