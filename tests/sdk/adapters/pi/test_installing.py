"""What a Pi package gets at installation: its dependencies, its compiled code and its resources."""

import json

import anyio

from stockade.extensions import patience
from support.host import Written, call_tool
from support.pi import pi_extension
from support.trees import write_tree

TOOL = """
export default (pi) => pi.registerTool({
  name: "run", description: "", parameters: {},
  execute: async () => ({ content: [{ type: "text", text: JSON.stringify(await run()) }] }),
});
"""


async def test_a_child_process_finds_the_dependencies_and_a_skill_beside_the_code_is_read(bench):
    files = {
        "package.json": json.dumps({"pi": {"extensions": ["index.ts"]}, "dependencies": {"ms": "2.1.3"}}),
        "worker.mjs": 'import ms from "ms"; console.log(ms("2s"));',
        "extra/hello/SKILL.md": "---\nname: hello\ndescription: Greets\n---\nSay hello.",
        "index.ts": """
            import { execFileSync } from "node:child_process";
            import { join } from "node:path";
            // With an empty environment, nothing but the folders can lead it there.
            const run = () => Number(execFileSync(process.execPath, [join(__dirname, "worker.mjs")], { env: {} }));
        """
        + TOOL.replace(
            "=> pi.", '=> pi.on("resources_discover", () => ({ skillPaths: [`${__dirname}/extra`] })) && pi.'
        ),
    }
    write_tree(bench.folder / "kit", files)
    async with bench.host(
        Written(str(bench.folder / "kit"), ["session:write"]), autonomy="autonomous"
    ) as host:
        assert (await call_tool(host, "run")).json == 2000
        assert "hello" in host.features.resources.skills()


async def test_a_packages_own_version_of_a_library_does_not_replace_the_adapters(bench):
    files = {
        "package.json": {"pi": {"extensions": ["index.js"]}, "type": "module"}
        | {"dependencies": {"jiti": "npm:ms@2.1.3", "yaml": "npm:ms@2.1.3"}},
        "index.js": f'import ms from "yaml"; const run = () => ms("1s");{TOOL}',
    }
    async with bench.host(write_tree(bench.folder / "kit", files)) as host:
        assert (await call_tool(host, "run")).json == 1000


async def test_a_large_package_is_compiled_once_and_not_at_a_start(bench):
    padding = f"// {'x' * 30_000}\n"
    files = {
        "package.json": json.dumps({"pi": {"extensions": ["index.ts"]}}),
        "part.ts": f"{padding}export enum Kind {{ A = 4 }}",
        "late.ts": f"{padding}export const url: string = import.meta.url;",
        "index.ts": """
            import { Kind } from "./part.js";
            const run = async () => [
              Kind.A,
              (await import("./late")).url.split("/").at(-1),
              Object.keys(require.cache).some((name) => name.endsWith("babel.cjs")),
            ];
        """
        + TOOL,
    }
    write_tree(bench.folder / "kit", files | {"unique": str(bench.folder)})
    for _ in range(2):
        async with bench.host(bench.folder / "kit") as host:
            assert (await call_tool(host, "run")).json == [4, "late.ts", False]
    assert bench.notices.count("Compiling kit") == 1


async def test_a_resource_path_that_is_missing_or_outside_is_skipped_with_a_notice(bench):
    listed = {"extensions": "index.ts", "skills": ["../skills", "/etc", 7, "gone", "own"], "themes": None}
    skill = "---\nname: {}\ndescription: A skill\n---\nText."
    files = {
        "kit/package.json": json.dumps({"pi": listed}),
        "kit/index.ts": f"const run = () => 1;{TOOL}",
        "kit/own/inside/SKILL.md": skill.format("inside"),
        "skills/outside/SKILL.md": skill.format("outside"),
    }
    write_tree(bench.folder, files)
    async with bench.host(
        Written(str(bench.folder / "kit"), ["session:write"]), autonomy="autonomous"
    ) as host:
        assert (await call_tool(host, "run")).json == 1
        assert {"inside", "outside"} & set(host.features.resources.skills()) == {"inside"}
    assert (
        "kit: '../skills' in pi.skills is not a path inside the package, so it was skipped." in bench.notices
    )
    assert "'gone' in pi.skills is not in the package" in bench.notices


async def test_a_busy_machine_stretches_the_deadline_of_a_start_but_not_without_end(bench, monkeypatch):
    monkeypatch.setattr("os.getloadavg", lambda: (1e6, 0, 0))
    assert patience.slowdown() == 12
    assert not await patience.wait_for(anyio.Event(), 0.05)
    monkeypatch.setattr(patience, "_MOST_SLOWDOWN", 1000)
    bench.settings("[limits]\nstart_seconds = 0.2")
    async with bench.host(bench.extension("slow", "time.sleep(0.6)")) as host:
        assert host.extensions.all[0].available


async def test_a_call_after_a_restart_waits_until_the_state_is_rebuilt(bench):
    code = """
        let ready = false;
        pi.on("session_start", async () => {
          await new Promise((done) => setTimeout(done, 300));
          ready = true;
        });
        pi.on("tool_call", () => ({ block: !ready, reason: "too early" }));
        tool("ready", () => ready);
    """
    async with bench.host(pi_extension(bench, code)) as host:
        host.controls.restart("sample")
        assert (await call_tool(host, "ready")).json is True
