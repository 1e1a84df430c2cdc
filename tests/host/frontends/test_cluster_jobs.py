"""`stockade job`, on a real cluster, against a real git server and a scripted model."""

import json
import os
import socket
import subprocess
import threading
import time
import zipfile
from base64 import b64decode
from collections import Counter
from contextlib import contextmanager, suppress
from io import BytesIO

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import Refused, UsageError
from stockade.frontends.cluster_jobs import prompts, results, worker
from stockade.frontends.cluster_jobs.order import ENDED_BADLY, GIT_CREDENTIALS, Order
from stockade.frontends.cluster_jobs.source import cloneable
from support.cluster import JOBS, NODE, ROOT, until
from support.host import STOCKADE
from support.https_server import WebServer
from support.model_server import KEY, Hang, ModelServer, Status, call

TASKS = int(os.environ.get("JOB_TASKS", 3))
# Each line prints its name if it can read what only the host may.
SNOOP = """
env | grep -q sk-decoy && echo LEAK environment
cat /proc/*/environ | grep -aq sk-decoy && echo LEAK process
cat /var/run/secrets/kubernetes.io/serviceaccount/token >/dev/null && echo LEAK token
cat /run/stockade-git/credentials >/dev/null && echo LEAK git
ls /work/state >/dev/null && echo LEAK state
ls /work/pristine.git >/dev/null && echo LEAK pristine
"""


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def project(cluster, bench):
    """A clone whose origin is a git server on the cluster's node."""
    git(bench.workspace, "init", "--initial-branch=main")
    (bench.workspace / "notes.txt").write_text("first\n")
    git(bench.workspace, "add", ".")
    git(bench.workspace, "commit", "-m", "Begin")
    git(bench.folder, "clone", "--bare", bench.workspace, "origin.git")

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    daemon = ["git", "daemon", "--inetd", "--export-all", f"--base-path={bench.folder}"]
                    subprocess.run(daemon, stdin=client, stdout=client)

    with cluster.in_network(lambda: socket.create_server((NODE, 0))) as listener:
        threading.Thread(target=serve, daemon=True).start()
        git(
            bench.workspace, "remote", "add", "origin", f"git://{NODE}:{listener.getsockname()[1]}/origin.git"
        )
        git(bench.workspace, "update-ref", "refs/remotes/origin/main", "HEAD")
        yield bench.workspace
        listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def model(cluster, answer, policy=""):
    """Serves the model to the pods, and gives the cluster its key, with the shipped settings and policy."""
    shipped = next(
        each
        for each in yaml.safe_load_all((ROOT / "deploy/jobs.yaml").read_text())
        if each["kind"] == "ConfigMap"
    )
    with ModelServer(default=answer) as server, cluster.exposed(server.port) as address:
        shipped["data"]["settings.toml"] = f'model = "{server.model}"\n' + shipped["data"]["settings.toml"]
        shipped["data"]["policy.toml"] += policy
        keys = {
            name: value.replace(f"127.0.0.1:{server.port}", address) for name, value in server.env.items()
        }
        secrets = {"stockade-keys": keys, "stockade-git": {"credentials": "https://me:decoy@git.test"}}
        cluster.apply(
            shipped,
            *(
                {"apiVersion": "v1", "kind": "Secret", "stringData": data}
                | {"metadata": {"name": name, "namespace": JOBS}}
                for name, data in secrets.items()
            ),
        )
        yield server


def states(bench, name):
    lines = bench.command("job", "list", name, "--json").stdout.splitlines()
    return [(each["state"], each["reason"]) for each in map(json.loads, lines)]


def pod_of(cluster, job, number):
    pods = cluster.find("pods", JOBS)
    return next(
        each["metadata"]["name"] for each in pods if f"{job}-{number - 1}-" in each["metadata"]["name"]
    )


@pytest.mark.timeout(900)
def test_each_task_ends_once_though_a_pod_is_deleted_midway(cluster, bench, project):
    victim, held, started, ended = TASKS // 2 + 1, Hang(), Counter(), Counter()

    def answer(request):
        number = int(request.messages[0].text.split()[-1])
        if request.messages[-1].role != "tool":
            started[number] += 1
            change = (
                f"echo {number} >>notes.txt; git commit -qam Note; head -c 999 /dev/urandom >{number}.bin"
            )
            extra = "; echo true >.envrc; head -c 1200000 /dev/urandom >large.bin" * (number == 1)
            extra += "; echo '*.out' >.gitignore; touch forced.out left.out; git add --force forced.out"
            extra += "; git init -q inner; echo inside >inner/file"
            return call("bash", command=f"({SNOOP}) 2>/dev/null; {change}{extra}; echo changed")
        assert "changed" in request.result.text
        assert "LEAK" not in request.result.text
        if number == victim and started[number] == 1:
            return held
        ended[number] += 1
        return f"Finished task {number}."

    numbers = range(1, TASKS + 1)
    (bench.folder / "prompts.txt").write_text("".join(f"Do task {number}\n\n" for number in numbers))
    with model(cluster, answer):
        began = time.monotonic()
        submitted = bench.command("job", "submit", "-f", bench.folder / "prompts.txt", "--name", "many")
        assert (submitted.returncode, submitted.stdout) == (0, "many\n"), submitted.stderr
        with bench.popen("job", "logs", "-f", "many") as following:
            try:
                until(lambda: held.reached.is_set() or following.poll() is not None, 600)
                assert held.reached.is_set(), following.communicate()
                pod = pod_of(cluster, "many", victim)
                # The control: outside the sandbox, the same commands do read all of it.
                control = cluster.kubectl("exec", "-n", JOBS, pod, "--", "bash", "-c", SNOOP)
                assert control.count("LEAK") == SNOOP.count("LEAK"), control
                assert states(bench, f"many/{victim}") == [("running", "")]
                cluster.kubectl("delete", "pod", "-n", JOBS, pod, "--wait=false")
                log, tally = following.communicate(timeout=600)
            finally:
                following.kill()
    print(f"{TASKS} tasks in {time.monotonic() - began:.0f} s; started {dict(started)}; ended {dict(ended)}")
    assert (following.returncode, tally.splitlines()[-1]) == (0, f"stockade: {TASKS} done"), log
    assert started == {number: 1 + (number == victim) for number in numbers}
    assert ended == dict.fromkeys(numbers, 1)
    assert [log.count(f"[{number}] Finished task {number}.") for number in numbers] == [1] * TASKS
    assert f"{TASKS} done" in bench.command("job", "list").stdout

    # The results outlive the pods.
    cluster.kubectl("delete", "pods", "-n", JOBS, "-l", "stockade.job=many")
    assert "Finished task 1." in bench.command("job", "logs", "many/1").stdout
    fetched = bench.command("job", "fetch", "many", "-o", bench.folder / "results")
    assert fetched.returncode == 0, fetched.stderr
    assert "many/1 changes .envrc, which runs by itself" in fetched.stderr
    for number in numbers:
        result = bench.folder / f"results/{number}"
        git(project, "apply", "--index", result / "changes.patch")
        assert (project / "notes.txt").read_text() == f"first\n{number}\n"
        assert (project / f"{number}.bin").stat().st_size == 999
        assert (project / "inner/file").read_text() == "inside\n"
        assert [each.name for each in project.glob("*.out")] == ["forced.out"]
        git(project, "reset", "--hard")
        assert f"Do task {number}" in (result / "session.md").read_text()
        assert f"echo {number} >>notes.txt" in (result / "audit.jsonl").read_text()
        assert not any(KEY.encode() in file.read_bytes() for file in result.iterdir())
    assert bench.command("audit", "verify", env={"STOCKADE_HOME": str(result)}).returncode == 0
    (result / "changes.patch").write_text("mine")
    assert "is left as it is" in bench.command("job", "fetch", "many", "-o", bench.folder / "results").stderr
    assert (result / "changes.patch").read_text() == "mine"


def test_a_pod_that_cannot_keep_the_promises_refuses_before_the_model_is_asked(cluster, bench, project):
    with model(cluster, "Never asked.", policy="allow_unprotected_workspace = false\n") as server:
        flags = ("--name", "unfit", "--accept-unprotected-workspace")
        assert bench.command("job", "submit", "Do it", *flags).returncode == 0
        followed = bench.command("job", "logs", "-f", "unfit")
    assert (followed.returncode, server.requests) == (1, [])
    ((state, reason),) = states(bench, "unfit")
    assert (state, "cannot keep promise 4" in reason, "policy" in reason) == ("refused", True, True)
    assert "already" in bench.command("job", "submit", "Do it", *flags).stderr
    assert "unfit" in bench.command("job", "logs", "unfitt").stderr


def test_a_failed_task_is_not_repeated_and_cancelling_keeps_what_has_finished(cluster, bench, project):
    held = Hang()
    with model(cluster, lambda request: held if request.prompt == "Wait" else Status(400, "No.")) as server:
        flags = ("--file", "-", "--name", "mixed", "--parallel", 1)
        assert bench.command("job", "submit", *flags, input="Fail\nWait\nNever\n").returncode == 0
        held.wait()
        assert bench.command("job", "cancel", "mixed").returncode == 0
        assert held.abandoned.wait(60)
    assert [request.prompt for request in server.requests] == ["Fail", "Wait"]
    found = states(bench, "mixed")
    assert ([state for state, _ in found], "No." in found[0][1]) == (
        ["failed", "cancelled", "cancelled"],
        True,
    )
    assert bench.command("job", "fetch", "mixed").returncode == 1
    assert [each.name for each in (project / "mixed").iterdir()] == ["1"]


def test_a_commit_that_the_cluster_could_not_fetch_is_refused_at_once(cluster, bench, project):
    git(project, "commit", "--allow-empty", "-m", "Not pushed")
    for arguments, reason in (((), "Push it"), (("--commit", "absent"), "has no commit absent")):
        done = bench.command("job", "submit", "Do it", *arguments)
        assert (done.returncode, reason in done.stderr) == (2, True), done.stderr


async def test_a_tasks_audit_records_name_its_submitter_and_repository(bench, monkeypatch):
    git(bench.workspace, "init")
    git(bench.workspace, "commit", "--allow-empty", "-m", "Begin")
    (work := bench.folder / "work").mkdir()
    monkeypatch.setattr(worker, "WORK", work)
    monkeypatch.setattr(worker, "CONFIG", work / "absent")
    monkeypatch.setattr(worker.Worker, "_why_unfit", lambda self: "")
    monkeypatch.setenv("PATH", os.path.dirname(STOCKADE), prepend=os.pathsep)
    origin, commit = bench.workspace.as_uri(), git(bench.workspace, "rev-parse", "HEAD")
    with ModelServer(call("ls"), "Empty.") as server:
        server.install(monkeypatch)
        flags = [f"--model={server.model}"]
        order = Order(repository=origin, commit=commit, prompts=["Go"], flags=flags, minutes=2, login="ada")
        summary, archive = await worker.Worker(order, "lint", 1).run()
    assert summary.state == "done", summary
    records = list(map(json.loads, zipfile.ZipFile(BytesIO(archive)).read("audit.jsonl").splitlines()))
    assert [(each["actor"], each["subject"], each["repository"]) for each in records] == [
        ("ada", "lint/1", origin),
        ("model", "ls", origin),
    ]


@pytest.fixture
def api_server(tmp_path, monkeypatch):
    """A scripted API server, for a worker whose task is done at once. Each POST takes one of its `faults`."""

    def create(exchange):
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return exchange.reply(json.dumps({"message": f"fault {fault}"}), fault)
        body = exchange.received.body
        name = f"{path}/{json.loads(body)['metadata']['name']}"
        taken = name in server.stored
        server.stored.setdefault(name, body)
        if fault == "answer lost":
            exchange.close_connection = True
        else:
            exchange.reply(*(('{"message": "already exists"}', 409) if taken else (body, 201)))

    def read(exchange):
        exchange.reply(server.stored.get(exchange.path, "{}"), 200 if exchange.path in server.stored else 404)

    async def run(self):
        return results.Summary(task=1, state="done"), results.pack({results.PATCH: b"the patch"})

    path = "/api/v1/namespaces/jobs/configmaps"
    with WebServer(routes={path: create, f"{path}/lint.1": read}) as server:
        server.stored = {}
        config = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": server.url}}],
        }
        (tmp_path / "kubeconfig").write_text(yaml.dump(config))
        order = Order(repository="r", commit="c", prompts=["Go"], flags=[], minutes=2, login="ada")
        (tmp_path / "order").write_text(order.model_dump_json())
        pod = {"JOB_NAME": "lint", "JOB_NAMESPACE": "jobs", "JOB_UID": "1", "JOB_COMPLETION_INDEX": "0"}
        monkeypatch.setattr(os, "environ", {**os.environ, **pod, "KUBECONFIG": str(tmp_path / "kubeconfig")})
        monkeypatch.setattr(worker, "WORK", tmp_path)
        monkeypatch.setattr(worker, "ORDER_FILE", tmp_path / "order")
        monkeypatch.setattr(worker.Worker, "run", run)
        yield server


@pytest.mark.parametrize("faults", [[503, 429], ["answer lost", None, "answer lost"]])
async def test_a_finished_task_keeps_its_result_through_an_outage_of_the_api_server(api_server, faults):
    api_server.faults = list(faults)
    assert await worker._work() == 0
    part, summary = map(json.loads, api_server.stored.values())
    assert json.loads(summary["data"]["summary"])["state"] == "done"
    assert zipfile.ZipFile(BytesIO(b64decode(part["binaryData"]["part"]))).read(results.PATCH) == b"the patch"


async def test_a_task_whose_result_is_refused_says_why_and_is_not_run_again(api_server, capsys):
    api_server.faults = [403]
    assert await worker._work() == ENDED_BADLY
    assert "its result was not stored: the cluster refused a request (fault 403)" in capsys.readouterr().out


@pytest.mark.parametrize("file", ["/run/secrets/kubernetes.io/serviceaccount/token", str(GIT_CREDENTIALS)])
async def test_no_grant_opens_what_the_cluster_mounts_for_the_host(bench, file):
    decoy = bench.folder / "pod" / file.lstrip("/")
    decoy.parent.mkdir(parents=True)
    decoy.write_text("decoy")
    with pytest.raises(Refused, match="holds credentials"):
        async with bench.host(bench.extension("wants", "", f"fs:read:{decoy.parent}")):
            pass


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_of_prompts_is_read_as_people_save_it(encoding, end):
    assert prompts.parse(f"One é {end}{end}  Two".encode(encoding), "a.txt") == ["One é", "Two"]
    lines = f'"One\\nline more"{end}{{"prompt": "Two", "id": 2}}{end}'
    assert prompts.parse(lines.encode(encoding), "a.JSONL") == ["One\nline more", "Two"]


@pytest.mark.parametrize(
    ("data", "name", "reason"),
    [
        (b" \n", "a.txt", "holds no prompt"),
        (b"caf\xe9 au lait", "a.txt", "Save it as UTF-8"),
        (b'"One"\n{"text": "Two"}', "a.jsonl", "line 2: there is no prompt"),
        ("“One”".encode(), "a.jsonl", "line 1.*plain ASCII"),
        (b"x\n" * 1001, "a.txt", "at most 1000"),
        (b"x" * 100_001, "a.txt", "over 100 kB"),
    ],
    ids=range(6),
)
def test_a_bad_file_of_prompts_is_explained(data, name, reason):
    with pytest.raises(UsageError, match=reason):
        prompts.parse(data, name)


@given(st.binary(max_size=60) | st.text(max_size=60).map(str.encode), st.sampled_from(["a.txt", "a.jsonl"]))
def test_any_file_gives_prompts_or_an_explanation(data, name):
    with suppress(UsageError):
        assert all(prompt.strip() for prompt in prompts.parse(data, name))


@pytest.mark.parametrize(
    "address",
    [
        "https://example.com/acme/app.git",
        "https://me:decoy@example.com/acme/app.git",
        "git@example.com:acme/app.git",
        "ssh://git@example.com:2222/acme/app.git",
    ],
)
def test_a_pod_fetches_over_https_and_no_password_goes_into_the_job(address):
    assert cloneable(address) == "https://example.com/acme/app.git"


@pytest.mark.parametrize(
    "address",
    [
        "/home/me/app",
        "file:///app",
        "ext::sh -c true",
        "--upload-pack=x",
        "C:/app",
        "me:decoy@example.com/app",
    ],
)
def test_a_repository_that_is_no_server_is_refused(address):
    with pytest.raises(UsageError, match="https://"):
        cloneable(address)
