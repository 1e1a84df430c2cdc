"""Background jobs, and the caps on what a command may use."""

import pytest

from stockade.base.errors import UsageError
from support import docker
from support.host import PATIENT, call_tool
from support.runners import eventually, working
from support.servers import free_port

FILL = "python3 -c 'import time; held = bytes([1]) * (150 << 20); time.sleep(60)'"


@pytest.fixture(params=["bwrap", "landlock", "docker"])
async def options(request, bench, monkeypatch):
    if request.param == "docker":
        monkeypatch.setenv("DOCKER_HOST", docker.engine())
        docker.hand_over(bench.workspace)
    else:
        await working(request.param)
    return {"runner": request.param, "accept_unprotected_workspace": True, "autonomy": "autonomous"}


async def bash(host, command):
    return (await call_tool(host, "bash", command=command)).text


async def test_the_model_and_the_user_list_read_and_stop_jobs(bench, options, monkeypatch):
    monkeypatch.setenv("DECOY_TOKEN", secret := "decoy-7Qx2mVb9Lr4Tz8Kc1Hn6")
    port = free_port()
    async with bench.host(**options) as host:
        assert await bash(host, "echo alone") == "alone\n"
        assert "as job 1" in await bash(host, f"python3 -u -m http.server {port} -b 127.0.0.1 &")
        later = f"until [ -e go ]; do sleep 0.02; done; echo {secret[:9]}''{secret[9:]}; echo later"
        assert "as job 2" in await bash(host, f"echo early; ({later}) &")
        await eventually(lambda: host.ports)
        assert [(job.number, job.running) for job in host.jobs] == [(1, True), (2, True)]

        (bench.workspace / "go").touch()
        await eventually(lambda: not host.jobs[1].running and "later" in host.features.jobs.output(2, 1))
        read = await call_tool(host, "jobs", action="output", job=2)
        assert read.text == "early\n[redacted]\nlater\n\n[Job 2 has ended.]"
        listed = (await call_tool(host, "jobs")).text
        assert "1  running  python3 -u -m http.server" in listed
        assert f"/ports open {port}" in listed
        assert "no job 9" in (await call_tool(host, "jobs", action="stop", job=9)).text

        await host.enter(f"/ports open {port}")
        await eventually(lambda: host.ports[0].url == f"http://localhost:{port}")
        await host.enter("/jobs 2")
        await host.enter("/jobs stop 1")
        await eventually(lambda: not host.ports)
        assert not any(job.running for job in host.jobs)
        for wrong in ("/jobs stop", "/jobs ²", "/ports open x", f"/ports open {port}"):
            with pytest.raises(UsageError):
                await host.enter(wrong)
    assert "[redacted]\nlater" in bench.notices
    assert "Job 1 was stopped." in bench.notices


async def test_a_command_or_job_that_passes_a_cap_is_stopped_and_names_the_setting(bench, options):
    bench.settings(f"{PATIENT}bash_memory_mb = 100\nbash_processes = 30\n")
    async with bench.host(**options) as host:
        assert "cap of 100 MB of memory" in await bash(host, FILL)
        said = await bash(host, "for _ in $(seq 40); do sleep 60 & done; wait")
        assert "cap of 30 processes" in said
        assert "limits.bash_processes" in said
        assert await bash(host, "for _ in $(seq 10); do sleep 0.2 & done; wait; echo fine") == "fine\n"

        await bash(host, f"(until [ -e go ]; do sleep 0.02; done; {FILL}) &")
        (bench.workspace / "go").touch()
        await eventually(lambda: "Job 1 was stopped" in bench.notices)
        assert "limits.bash_memory_mb" in await bash(host, "true")
