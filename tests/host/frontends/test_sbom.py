import json
from importlib import metadata

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator


def test_the_bill_of_materials_is_valid_and_lists_what_runs_and_no_development_tool(bench):
    text = bench.command("sbom").stdout
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    document = json.loads(text)
    listed = {each["purl"] for each in document["components"]}
    # One of stockade's own needs, one of httpx's, and one of an extra's.
    for name in ("grpcio", "httpcore", "websocket-client"):
        assert f"pkg:pypi/{name}@{metadata.version(name)}" in listed
    names = {each["name"] for each in document["components"]}
    assert ({"@grpc/grpc-js", "google.golang.org/grpc"} - names, {"pytest", "mypy"} & names) == (set(), set())
    assert {ref for each in document["dependencies"] for ref in each["dependsOn"]} <= listed
