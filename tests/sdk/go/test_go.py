import os
import re
import select
import socket
import subprocess
import zipfile
from pathlib import Path

import pytest

from stockade.base.errors import StockadeError, UsageError
from stockade.boundary.calls.methods import METHODS
from stockade.config.paths import bundled
from stockade.policy.declarations import EVENTS
from support.host import call_tool
from support.registries import served_registry

GUIDE = Path(__file__).parents[3] / "docs/go.md"
EVERYTHING = """
package main

import (
	"context"
	"errors"
	"reflect"
	"strings"

	stockade "stockade/sdk"
)

// Calls every method of every service with zero values, and gives the capability that each lacked.
func calls(ctx context.Context, host *stockade.Host, _ struct{}) (map[string]string, error) {
	lacked := map[string]string{}
	for getter, get := range reflect.ValueOf(host).Methods() {
		if get.Type().NumOut() != 1 || !strings.HasSuffix(get.Type().Out(0).Name(), "Service") {
			continue
		}
		for method, call := range get.Call(nil)[0].Methods() {
			arguments := []reflect.Value{reflect.ValueOf(ctx)}
			if call.Type().NumIn() > 1 {
				arguments = append(arguments, reflect.Zero(call.Type().In(1)))
			}
			results := call.Call(arguments)
			err, _ := results[len(results)-1].Interface().(error)
			lacked[getter.Name+method.Name] = "nothing"
			if refusal, ok := errors.AsType[*stockade.Error](err); ok {
				lacked[getter.Name+method.Name] = refusal.Code.String() + " " + refusal.Capability
			}
		}
	}
	return lacked, nil
}

func main() {
	ext := stockade.New()
	stockade.AddTool(ext, stockade.ToolSpec{Name: "calls"}, calls)
	stockade.AddTool(ext, stockade.ToolSpec{Name: "panics"}, func(context.Context, *stockade.Host, struct{}) (int, error) {
		panic("on purpose")
	})
	for method, on := range reflect.ValueOf(ext).Methods() {
		if hook := method.Name; strings.HasPrefix(hook, "On") && hook != "OnBus" {
			kind := on.Type().In(0)
			on.Call([]reflect.Value{reflect.MakeFunc(kind, func([]reflect.Value) (nothing []reflect.Value) {
				for out := range kind.Outs() {
					nothing = append(nothing, reflect.Zero(out))
				}
				return nothing
			})})
		}
	}
	ext.OnContext(func(_ context.Context, _ *stockade.Host, event *stockade.ContextEvent) (*stockade.ContextChange, error) {
		last := event.Messages.At(event.Messages.Len() - 1)
		note := stockade.Message{Role: stockade.RoleUser, Content: stockade.Text("after " + stockade.TextOf(last.Content))}
		return &stockade.ContextChange{Messages: stockade.NewHistory(append(event.Messages.All(), note))}, nil
	})
	ext.OnBeforeAgentStart(func(context.Context, *stockade.Host, *stockade.BeforeAgentStartEvent) (*stockade.BeforeAgentStartChange, error) {
		settings := &stockade.ModelCallSettings{Temperature: new(0.25), Seed: new(int64(-7)), SecondsByTool: map[string]float64{"ls": 9}}
		return &stockade.BeforeAgentStartChange{Settings: settings}, nil
	})
	ext.Run()
}
"""


async def test_the_example_in_the_guide_is_built_and_runs(bench, go):
    manifest, source = re.findall(r"```\w+\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    async with bench.host(go("words", source, manifest)) as host:
        assert (await call_tool(host, "word_count", text="a b c")).text == "3"
        assert "no force pushes" in (await call_tool(host, "bash", command="git push --force")).text
        assert "The text to count" in host.agent.tools()["word_count"].spec.input_schema.text
        assert host.extensions.named("words").storage.get("storage", "last") == '{"text":"a b c"}'


async def test_every_call_and_event_is_reachable_and_changes_cross_the_wire(bench, go):
    module = go("every", EVERYTHING)
    async with bench.host(module) as host:
        assert "panic: on purpose" in (await call_tool(host, "panics")).text
        outcomes = {name.lower(): outcome for name, outcome in (await call_tool(host, "calls")).json.items()}
        assert all(host.extensions.named("every").registry.hooks(event) for event in EVENTS)
    assert outcomes.keys() == {re.sub("[._]", "", each.name) for each in METHODS.values()} - {
        "extensionattach"
    }
    assert not [name for name, outcome in outcomes.items() if re.match("Unimplemented|Internal", outcome)]
    assert outcomes["busemit"] == "PermissionDenied bus"

    with bench.model("one", "two") as server:
        async with bench.host(module, grants=["session:write"]) as host:
            await host.agent.run("first")
            await host.agent.run("second")
    assert [turn.text for turn in server.requests[1].messages] == ["first", "one", "second", "after second"]
    assert (server.requests[1].body["temperature"], server.requests[1].body["seed"]) == (0.25, -7)


async def test_a_build_fails_clearly_and_cannot_read_outside_its_folder(bench, go):
    decoy = bench.folder / "decoy.h"
    decoy.write_text("#define DECOY 1\n")
    module = go("greedy", "package main\n\nfunc main() {}\n")
    (module / "steal.s").write_text(f'#include "{decoy}"\n')
    with pytest.raises(StockadeError, match=r"go build failed:(?s:.*)decoy\.h"):
        async with bench.host(module):
            pass
    (module / "steal.s").write_text('#include "own.h"\n')
    decoy.rename(module / "own.h")
    with pytest.raises(StockadeError, match="exited with status 0"):
        async with bench.host(module):
            pass
    (module / "go.mod").write_text(f"module greedy\ngo 1.26.0\nreplace example.com/x => {bench.workspace}\n")
    with pytest.raises(UsageError, match="outside its own"):
        async with bench.host(module):
            pass


async def test_a_module_that_the_proxy_lacks_is_not_fetched_directly(bench, go, monkeypatch):
    """The registry stands in for the module proxy, and the web proxy for every other server."""
    module = go("caller", 'package main\n\nimport _ "decoy.invalid/x"\n\nfunc main() {}\n')
    (module / "go.mod").write_text("module caller\ngo 1.26.0\nrequire decoy.invalid/x v1.0.0\n")
    with served_registry() as registry, socket.create_server(("127.0.0.1", 0)) as web:
        monkeypatch.setenv("GOPROXY", f"{registry.url},direct")
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{web.getsockname()[1]}")
        with pytest.raises(StockadeError, match="404"):
            async with bench.host(module):
                pass
        assert not select.select([web], [], [], 0)[0]
        with subprocess.Popen(["go", "mod", "download"], cwd=module, stderr=subprocess.DEVNULL) as control:
            assert select.select([web], [], [], 60)[0]
            control.kill()


@pytest.mark.parametrize("where", ["GOPRIVATE", "GONOPROXY", "go env -w"])
async def test_a_private_modules_path_reaches_no_proxy_and_no_server(where, bench, go, monkeypatch, tmp_path):
    module = go("caller", 'package main\n\nimport _ "corp.invalid/Team/x"\n\nfunc main() {}\n')
    (module / "go.mod").write_text("module caller\ngo 1.26.0\nrequire corp.invalid/Team/x v1.0.0\n")
    monkeypatch.setenv("GOENV", str(tmp_path / "go.env"))
    for name in ("GOPRIVATE", "GONOPROXY"):
        monkeypatch.delenv(name, raising=False)

    async def asked_for_it(error):
        registry.requests.clear()
        with pytest.raises(StockadeError, match=error):
            async with bench.host(module):
                pass
        return any("corp.invalid" in path for path in registry.requests)

    with served_registry() as registry, socket.create_server(("127.0.0.1", 0)) as web:
        monkeypatch.setenv("GOPROXY", f"{registry.url},direct")
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{web.getsockname()[1]}")
        assert await asked_for_it("404")
        if where == "go env -w":
            subprocess.run(["go", "env", "-w", "GOPRIVATE=other.invalid,*.invalid/Team"], check=True)
        else:
            monkeypatch.setenv(where, "other.invalid,*.invalid/Team")
        assert not await asked_for_it("is private.*go mod download")
        assert not select.select([web], [], [], 0)[0]


async def test_a_private_module_in_the_users_cache_is_built(bench, go, monkeypatch, tmp_path):
    module = go("caller", 'package main\n\nimport _ "corp.invalid/x"\n\nfunc main() {}\n')
    (module / "go.mod").write_text("module caller\ngo 1.26.0\nrequire corp.invalid/x v1.0.0\n")
    (versions := tmp_path / "origin/corp.invalid/x/@v").mkdir(parents=True)
    (versions / "v1.0.0.mod").write_text("module corp.invalid/x\n")
    (versions / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("corp.invalid/x@v1.0.0/x.go", "package x\n")
    real = subprocess.check_output(["go", "env", "GOMODCACHE", "GOPROXY"], text=True).split()
    monkeypatch.setenv("GOPROXY", f"{Path(real[0], 'cache/download').as_uri()},{real[1]}")
    monkeypatch.setenv("GOMODCACHE", str(tmp_path / "modules"))
    monkeypatch.setenv("GOPRIVATE", "corp.invalid")
    own = {"GOPROXY": (tmp_path / "origin").as_uri(), "GONOPROXY": "none", "GOFLAGS": "-modcacherw"}
    subprocess.run(["go", "mod", "download", "corp.invalid/x"], cwd=module, env=os.environ | own, check=True)
    with pytest.raises(StockadeError, match="exited with status 0"):
        async with bench.host(module):
            pass


async def test_without_go_it_says_what_to_install(bench, go, monkeypatch):
    monkeypatch.setenv("PATH", str(bench.home))
    with pytest.raises(UsageError, match="Install Go"):
        async with bench.host(go("lonely", "package main\n"), runner="landlock"):
            pass


async def test_gocheck_shows_declarations_and_reports_a_broken_edit(bench, go):
    source = (
        "package a\n\ntype T[K any] struct{}\n\n// Size is small.\nfunc (t *T[K]) Size() int { return 1 }\n"
    )
    grants = ["workspace:read", "tools:rewrite"]
    async with bench.host(bundled("extensions") / "gocheck", grants=grants, autonomy="autonomous") as host:
        assert "gofmt" not in (await call_tool(host, "write", path="a.go", content=source)).text
        shown = await call_tool(host, "go_declaration", name="T.Size")
        assert shown.text == "a.go:5\n// Size is small.\nfunc (t *T[K]) Size() int { return 1 }"
        assert (await call_tool(host, "go_declaration", name="Missing")).is_error
        edited = await call_tool(
            host, "edit", path="a.go", edits=[{"oldText": "return 1 }", "newText": "return ("}]
        )
        assert "no longer parses:\na.go:6" in edited.text
