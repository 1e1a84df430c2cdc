"""Lets the user and the model see and stop background jobs, and lets the user open their ports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from stockade.agent.agent import Agent
from stockade.agent.environment import Command, Feature
from stockade.base.errors import UsageError
from stockade.base.events import Notice
from stockade.base.text import inert, one_line
from stockade.base.tool import Call, Tool
from stockade.boundary.launch.shell import Job, Shell
from stockade.boundary.network.ports import Ports, ServedPort
from stockade.tools.native import declare
from stockade_protocol import pb

_LINES_FOR_USER, _LINES_FOR_MODEL = 40, 200
_JOBS_USAGE = "Write /jobs, /jobs NUMBER for a job's output, or /jobs stop NUMBER."
_PORTS_USAGE = "Write /ports, /ports open PORT or /ports close PORT."


@dataclass(frozen=True)
class JobSummary:
    """A command that left processes running, as plain data for a front end."""

    number: int
    command: str
    running: bool
    note: str  # Why it was ended, if it passed a cap.


class JobsArguments(BaseModel):
    action: Literal["list", "output", "stop"] = "list"
    job: int | None = Field(default=None, description="The job's number, for output and stop.")
    lines: int = Field(default=_LINES_FOR_MODEL, ge=1, description="How many of the last lines to give.")


class Jobs(Feature):
    """The `jobs` tool, and the commands /jobs and /ports."""

    def __init__(self, shell: Shell, ports: Ports, scrub: Callable[[str], str]) -> None:
        self._shell, self._ports, self._scrub = shell, ports, scrub
        self._tool = declare(
            "jobs",
            JobsArguments,
            self._run,
            description=(
                "List what bash commands left running in the background and the ports that they listen on, "
                "read a job's latest output, or stop a job with all its processes."
            ),
            snippet="List, read or stop background jobs",
            approval="always",
        )

    def listed(self) -> list[JobSummary]:
        """The running jobs and the last few that ended, oldest first."""
        return [
            JobSummary(job.number, self._scrub(job.command), job in self._shell.jobs, job.note)
            for job in self._all()
        ]

    def ports(self) -> list[ServedPort]:
        return self._ports.listed()

    def output(self, number: int, lines: int) -> str:
        """The end of what a job has printed since it was started."""
        capture = self._job(number).capture
        text = self._scrub(capture.text() + capture.later.decode(errors="replace"))
        return "".join(text.splitlines(keepends=True)[-lines:])

    async def stop(self, number: int) -> None:
        await self._shell.stop(self._job(number))

    def tools(self, agent: Agent) -> Sequence[Tool]:
        return [self._tool]

    def commands(self) -> Sequence[Command]:
        return [
            Command(
                pb.CommandSpec(name="jobs", description="List, read or stop background jobs"), self._jobs
            ),
            Command(pb.CommandSpec(name="ports", description="Open or close a job's port"), self._port),
        ]

    def _all(self) -> list[Job]:
        return sorted((*self._shell.ended_jobs, *self._shell.jobs), key=lambda job: job.number)

    def _job(self, number: int | None) -> Job:
        for job in self._all():
            if job.number == number:
                return job
        problem = "Give a job's number." if number is None else f"There is no job {number}."
        raise UsageError(f"{problem}\n{self._job_lines()}")

    async def _run(self, arguments: JobsArguments, call: Call) -> str:
        if arguments.action == "list":
            return self._overview()
        return await self._act(arguments.action, self._job(arguments.job), arguments.lines)

    async def _act(self, action: str, job: Job, lines: int) -> str:
        running = job in self._shell.jobs
        if action == "stop":
            await self.stop(job.number)
            return f"Job {job.number} was stopped." if running else f"Job {job.number} had already ended."
        state = "is running." if running else f"has ended. {job.note}".strip()
        return f"{self.output(job.number, lines).rstrip() or '[No output.]'}\n\n[Job {job.number} {state}]"

    async def _jobs(self, agent: Agent, arguments: str) -> None:
        match arguments.split():
            case []:
                text = self._overview()
            case [number] if _is_number(number):
                text = await self._act("output", self._job(int(number)), _LINES_FOR_USER)
            case ["stop", number] if _is_number(number):
                text = await self._act("stop", self._job(int(number)), 0)
            case _:
                raise UsageError(_JOBS_USAGE)
        agent.publish(Notice(inert(text)))

    async def _port(self, agent: Agent, arguments: str) -> None:
        match arguments.split():
            case []:
                agent.publish(Notice(self._port_lines() or "Nothing in the sandbox listens on a port."))
            case ["open", port] if _is_number(port):
                self._ports.open(int(port))
            case ["close", port] if _is_number(port):
                self._ports.close(int(port))
                agent.publish(Notice(f"Port {port} is closed. Its server is still running."))
            case _:
                raise UsageError(_PORTS_USAGE)

    def _overview(self) -> str:
        return f"{self._job_lines()}\n{self._port_lines()}".rstrip()

    def _job_lines(self) -> str:
        lines = (
            f"{job.number}  {'running' if job.running else 'ended  '}  {one_line(job.command)}  {job.note}"
            for job in self.listed()
        )
        return "\n".join(line.rstrip() for line in lines) or "There are no background jobs."

    def _port_lines(self) -> str:
        return "\n".join(
            f"Port {each.port} is open at {each.url}"
            if each.url
            else f"Port {each.port} can be reached only in the sandbox. To open it: /ports open {each.port}"
            for each in self.ports()
        )


def _is_number(word: str) -> bool:
    return word.isdecimal() and len(word) < 10
