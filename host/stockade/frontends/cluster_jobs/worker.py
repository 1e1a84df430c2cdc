"""Runs one task, as the program of its pod, and stores the result.

An error in the task is a result like any other. The worker fails without one only where another try could
do better, such as when the repository cannot be fetched, and Kubernetes then starts the task again.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path

import anyio

from stockade.base.errors import Refused, StockadeError
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.files.automatic import is_automatic
from stockade.boundary.launch.cluster import Cluster, ClusterError
from stockade.boundary.launch.launcher import Launcher, runner_errors
from stockade.config.load import load_settings
from stockade.config.paths import Paths, private_folder
from stockade.config.team import read_ceiling
from stockade.frontends.cluster_jobs import results
from stockade.frontends.cluster_jobs.checkout import PodCheckout
from stockade.frontends.cluster_jobs.order import CONFIG, ENDED_BADLY, ORDER_FILE, WORK, Order
from stockade.frontends.cluster_jobs.results import Summary
from stockade.sessions.database import Database
from stockade.sessions.markdown import markdown
from stockade.sessions.store import SessionStore

_ACCEPT = "--accept-unprotected-workspace"
_GRACE_SECONDS = 30
_MOST_REASON = 1000


class Worker:
    def __init__(self, order: Order, job: str, number: int) -> None:
        self._order, self._job, self._number = order, job, number
        self._checkout = PodCheckout(WORK / "project", WORK / "pristine.git", order)
        self._paths = Paths.locate()
        self._log: list[str] = []
        self._files: dict[str, bytes] = {}

    async def run(self) -> tuple[Summary, bytes]:
        """Gives the task's summary and its packed files."""
        private_folder(self._paths.config)
        with suppress(FileNotFoundError):
            shutil.copyfile(CONFIG / "settings.toml", self._paths.settings)
        if reason := self._why_unfit():
            summary = Summary(task=self._number, state="refused", reason=reason)
        else:
            self._say(f"Fetching {self._order.commit[:10]} from {self._order.repository}")
            self._checkout.fetch()
            self._audit_submitter()
            summary = self._run_agent()
            await self._collect(summary)
        self._say(f"The task has ended: {summary.state}. {summary.reason}".strip())
        self._files[results.LOG] = "".join(self._log).encode()
        return summary, self._packed(summary)

    def _say(self, line: str) -> None:
        print(line, flush=True)
        self._log.append(f"{line}\n")

    def _audit_submitter(self) -> None:
        """The other records name the pod's account, which is the same for everybody's tasks."""
        order, task = self._order, f"{self._job}/{self._number}"
        # Nothing here needs scrubbing: all of it is in the Job, which the team can read.
        log = AuditLog(self._paths.audit, str).for_workbench(self._checkout.tree, order.repository, str)
        log.record("job", "start", actor=order.login, subject=task, commit=order.commit)

    def _why_unfit(self) -> str:
        """Runs `stockade doctor`, and says why this pod cannot keep the promises, if it cannot."""
        done = subprocess.run(["stockade", "doctor", "--json"], capture_output=True, text=True)
        report = json.loads(done.stdout or '{"runners": []}')
        if done.returncode:
            reasons = (f"{each['name']}: {each['promises'][0]['reason']}." for each in report["runners"])
            return " ".join((done.stderr.strip().removeprefix("stockade: "), *reasons))
        runner = next(each for each in report["runners"] if each["name"] == report["chosen"])
        accepted = _ACCEPT in self._order.flags or load_settings(self._paths).accept_unprotected_workspace
        for promise in (each for each in runner["promises"] if not each["holds"]):
            broken = f"{runner['name']} cannot keep promise {promise['number']} here: {promise['reason']}."
            # The one limit that may be accepted is that of a runner which cannot protect the workspace.
            if promise["number"] != 4:
                return broken
            if not read_ceiling().allow_unprotected_workspace:
                return f"{broken} The team's policy does not accept that."
            if not accepted:
                return f"{broken} To accept that, submit the job with {_ACCEPT}."
            self._say(f"doctor: {broken} That was accepted.")
        self._say(f"doctor: commands run on {runner['name']} ({runner['detail']})")
        return ""

    def _run_agent(self) -> Summary:
        command = ["stockade", *self._order.flags, f"--prompt={self._order.prompts[self._number - 1]}"]
        late, last = threading.Event(), ""
        with (
            (WORK / "answer").open("wb") as answer,
            subprocess.Popen(
                command,
                cwd=self._checkout.tree,
                stdin=subprocess.DEVNULL,
                stdout=answer,
                stderr=subprocess.PIPE,
            ) as agent,
        ):

            def enforce_deadline() -> None:
                try:
                    agent.wait(self._order.minutes * 60)
                except subprocess.TimeoutExpired:
                    late.set()
                    agent.terminate()
                    with suppress(subprocess.TimeoutExpired):
                        agent.wait(_GRACE_SECONDS)
                    agent.kill()

            threading.Thread(target=enforce_deadline, daemon=True).start()
            for data in agent.stderr or ():
                self._say(line := data.decode(errors="replace").rstrip())
                last = line.removeprefix("stockade: ") if line.startswith("stockade: ") else f"{last} {line}"
        self._files["answer.md"] = (WORK / "answer").read_bytes()
        if text := self._files["answer.md"].decode(errors="replace").strip():
            self._say(text)
        if late.is_set():
            reason = f"It was stopped after {self._order.minutes:g} minutes (--minutes)."
            return Summary(task=self._number, state="timed out", reason=reason)
        if agent.returncode == 0:
            return Summary(task=self._number, state="done")
        reason = last.strip()[:_MOST_REASON] or f"stockade ended with status {agent.returncode}."
        refused = agent.returncode == Refused.exit_status
        return Summary(task=self._number, state="refused" if refused else "failed", reason=reason)

    async def _collect(self, summary: Summary) -> None:
        self._files |= {file.name: file.read_bytes() for file in self._paths.state.glob("audit*")}
        with closing(Database(self._paths.database)) as database:
            store = SessionStore(database, self._checkout.tree)
            sessions = [store.open(info.id) for info in sorted(store.all(), key=lambda info: info.created)]
            text = "\n".join(markdown(f"session {each.id}", each.messages) for each in sessions)
        self._files["session.md"] = text.encode()
        try:
            patch, names = await self._checkout.changes(Launcher(load_settings(self._paths), read_ceiling()))
        except StockadeError as error:
            summary.state, summary.reason = "failed", str(error)[:_MOST_REASON]
        else:
            self._files[results.PATCH], summary.changed = patch, len(names)
            summary.automatic = [name for name in names if is_automatic(Path("/", name))][:100]

    def _packed(self, summary: Summary) -> bytes:
        """Leaves out the largest files for as long as the result is too large, and says so."""
        while len(archive := results.pack(self._files)) > results.MOST_BYTES:
            del self._files[largest := max(self._files, key=lambda name: len(self._files[name]))]
            summary.state = "failed"
            summary.reason += f" {largest} is left out: a result holds {results.MOST_BYTES >> 20} MiB."
        return archive


async def _work() -> int:
    order, number = (
        Order.model_validate_json(ORDER_FILE.read_bytes()),
        int(os.environ["JOB_COMPLETION_INDEX"]) + 1,
    )
    job, cluster = os.environ["JOB_NAME"], Cluster(os.environ["JOB_NAMESPACE"], patient=True)
    own = {"HOME": private_folder(WORK / "home"), "STOCKADE_HOME": WORK / "state", "USER": order.login}
    os.environ.update({name: str(value) for name, value in own.items()})
    with runner_errors():
        # An earlier pod may have stored the result and been lost before the cluster saw it end.
        if not (summary := await results.summary_of(cluster, job, number)):
            result = await Worker(order, job, number).run()
            try:
                summary = await results.store(cluster, job, os.environ["JOB_UID"], *result)
            except ClusterError as error:
                if error.status != HTTPStatus.FORBIDDEN:
                    raise
                # A quota or a role forbids it. Another try would repeat the whole task, and be refused too.
                print(f"The task ran, but its result was not stored: {error}", flush=True)
                return ENDED_BADLY
    return 0 if summary.state == "done" else ENDED_BADLY


def main() -> int:
    # The pod is being deleted. Half a task is no result, so this stores none, and the task starts again.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    try:
        return anyio.run(_work)
    except StockadeError as error:
        print(error, flush=True)
        return 1


if __name__ == "__main__":
    sys.exit(main())
