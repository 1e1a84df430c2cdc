import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from stockade.base.errors import Refused
from stockade.boundary.audit.log import AuditLog, read_records
from stockade.config.paths import Paths
from stockade.frontends.cli.root import command
from support.host import call_tool
from support.model_server import KEY, call


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            http.raw += body
            if self.path == "/v1/traces":
                found = traces.ExportTraceServiceRequest.FromString(body).resource_spans
                http.spans += [span for each in found for scope in each.scope_spans for span in scope.spans]
            else:
                found = logs.ExportLogsServiceRequest.FromString(body).resource_logs
                http.logs += [log for each in found for scope in each.scope_logs for log in scope.log_records]
            self.send_response(http.status)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.raw, http.spans, http.logs, http.status = b"", [], [], 200
        http.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


def attributes(item):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in item.attributes}


async def test_a_run_its_calls_and_their_records_are_exported_with_no_content(
    bench, policy, collector, monkeypatch
):
    policy.machine(f"otel_endpoint = '{collector.url}'\napproval.bash_deny = ['echo PRIVATE*']")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    (bench.workspace / "PRIVATE.txt").write_text("PRIVATE")
    (bench.workspace / ".env").write_text("A=PRIVATE")
    steps = [call("read", path="PRIVATE.txt"), call("bash", command=f"echo PRIVATE {KEY}"), call(KEY)]
    with bench.model(*steps, call("read", path=".env"), "PRIVATE"):
        async with bench.host() as host:
            await host.agent.run("PRIVATE")

    read, bash, *_, run = collector.spans
    assert [span.name for span in (read, bash, run)] == [
        "execute_tool read",
        "execute_tool bash",
        "invoke_agent",
    ]
    assert read.parent_span_id == bash.parent_span_id == run.span_id
    assert (read.status.code, bash.status.code) == (0, 2)
    assert attributes(run)["stockade.stop_reason"] == "stop"
    stored = [record["hash"] for record in read_records(Paths.locate().audit, print)]
    assert [attributes(log)["stockade.hash"] for log in collector.logs] == stored
    [refusal] = [attributes(log) for log in collector.logs if log.span_id == bash.span_id]
    assert [refusal[f"stockade.{key}"] for key in ("actor", "subject", "decision", "rule")] == [
        "model", "bash", "deny", "policy.approval.bash_deny"
    ]  # fmt: skip
    for private in ("PRIVATE", KEY, ".env", str(bench.workspace)):
        assert private.encode() not in collector.raw


async def test_only_stockades_own_variable_switches_it_on_and_a_failure_is_told(
    bench, collector, monkeypatch
):
    async def work():
        async with bench.host() as host:
            assert not (await call_tool(host, "ls")).is_error

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    await work()
    assert not collector.raw
    monkeypatch.setenv("STOCKADE_OTEL_ENDPOINT", collector.url)
    collector.status = 400
    await work()
    assert collector.raw
    assert "Not everything reached" in bench.notices
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    with pytest.raises(Refused, match="OTEL_SDK_DISABLED"):
        await work()


def test_stored_records_are_exported_through_the_same_filters(collector):
    audit = AuditLog(Paths.locate().audit, str)
    for number in range(4400):
        audit.record("tool", "deny" if number % 2 else "allow", actor="model", subject="bash")
    words = ["audit", "--decision", "deny", "export", "--endpoint", collector.url]
    assert CliRunner().invoke(command, words).stdout == "Records sent: 2200.\n"
    assert [attributes(log)["stockade.seq"] for log in collector.logs] == list(range(2, 4401, 2))
    collector.status = 400
    assert "Not every record" in str(CliRunner().invoke(command, words).exception)


async def test_the_installed_command_finds_a_refusal_that_was_edited_into_an_approval(bench, policy):
    policy.machine("approval.bash_deny = ['rm*']")
    async with bench.host() as host:
        await call_tool(host, "bash", command="rm x")
    record = json.loads(bench.command("audit", "--json", "--decision", "deny", "--since", "1h").stdout)
    assert (record["actor"], record["rule"]) == ("model", "policy.approval.bash_deny rm*")
    assert bench.command("audit", "verify").returncode == 0
    log = Paths.locate().audit
    log.write_text(log.read_text().replace('"deny"', '"allow"'))
    done = bench.command("audit", "verify")
    assert (done.returncode, "the record was edited" in done.stderr) == (1, True)
