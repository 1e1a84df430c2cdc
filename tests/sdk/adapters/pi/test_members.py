"""Every member in Pi's published types works, or fails with its name and a reason."""

import json
import re
from pathlib import Path

from support.host import call_tool
from support.pi import installed_pi, pi_extension, staged

MANUAL = (Path(__file__).parents[4] / "docs/pi.md").read_text()
# Each is called with no argument. The others that can be left out depend on their arguments.
LEFT_OUT = [
    "pi.registerMarkdownTransformer",
    "ui.onTerminalInput",
    "modelRegistry.classify",
    "modelRegistry.generateImages",
    *(f"tui.{name}" for name in ("addInputListener", "addChild", "removeChild", "clear", "start", "stop")),
]
# Pi 1.10 dropped these with the image providers that they made.
GONE = ["createImagesModels", "createImagesProvider"]


def members(file, name):
    body = re.search(rf"^export (?:declare class|interface) {name}\b.*?^}}", file.read_text(), re.M | re.S)[0]
    found = set(re.findall(r"^    (?:readonly |get )?(\w+)[(<:]", body, re.M)) - {"constructor"}
    assert found, name
    return sorted(found)


async def test_the_adapter_has_each_member_event_and_colour_that_pi_declares(bench):
    pi = await installed_pi() / "dist"
    types, theme = pi / "core/extensions/types.d.ts", pi / "modes/interactive/theme"
    sessions = re.search(r"type ReadonlySessionManager = .*", (pi / "core/session-manager.d.ts").read_text())
    declared = {
        "pi": members(types, "ExtensionAPI"),
        "ctx": [
            each for kind in ("", "Tool", "Command") for each in members(types, f"Extension{kind}Context")
        ],
        "ui": members(types, "ExtensionUIContext"),
        "modelRegistry": members(pi / "core/model-registry.d.ts", "ModelRegistry"),
        "sessionManager": re.findall(r'"(\w+)"', sessions[0]),
        "theme": members(theme / "theme.d.ts", "Theme"),
        "colors": list(json.loads((theme / "dark.json").read_text())["colors"]),
        "tui": members(pi.parents[1] / "pi-tui/dist/tui.d.ts", "TUI"),
    }
    events = re.findall(r'^    on\(event: "(\w+)"', types.read_text(), re.M)
    assert (len(events), len(declared["pi"])) == (41, 36)
    code = f"""
        for (const name of {events}) pi.on(name, () => {{}})();
        tool("absent", async (ctx, {{ declared, leftOut }}) => {{
          const tui = await ctx.ui.custom((tui, _theme, _keys, done) => done(tui));
          const {{ ui, modelRegistry, sessionManager }} = ctx;
          const owners = {{ pi, ctx, ui, modelRegistry, sessionManager, tui, theme: ui.theme }};
          owners.colors = ui.theme.colors;
          for (const [owner, name] of leftOut.map((each) => each.split(".")))
            try {{ await owners[owner][name](); }} catch {{}}
          return Object.entries(declared).flatMap(([owner, names]) =>
            names.filter((name) => !(name in owners[owner])).map((name) => `${{owner}}.${{name}}`));
        }});
    """
    async with staged(bench, pi_extension(bench, code)) as s:
        assert (await call_tool(s.host, "absent", declared=declared, leftOut=LEFT_OUT)).json == []
        await s.until(lambda: all(f"does not support {name}: " in s.notices for name in LEFT_OUT))
        assert "has no event" not in s.host.extensions.all[0].log.tail()
    assert [name for name in LEFT_OUT if f"`{name}`" not in MANUAL] == []


async def test_each_export_of_pi_and_of_its_version_082_can_be_imported(bench):
    modules = (await installed_pi()).parents[1]
    files = {
        "pi-coding-agent": ["@earendil-works/pi-coding-agent/dist/index.js"],
        "pi-ai": ["@earendil-works/pi-coding-agent/dist/core/extensions/pi-ai-extension-view.js"],
        "pi-tui": ["@earendil-works/pi-tui/dist/index.js", "former-pi-tui/dist/index.js"],
        "pi-agent-core": [
            "@earendil-works/pi-agent-core/dist/index.js",
            "former-pi-agent-core/dist/index.js",
        ],
    }
    imports = "\n".join(f'import * as m{at} from "@earendil-works/{name}";' for at, name in enumerate(files))
    code = f"""
        tool("absent", async () => {{
          const real = process.getBuiltinModule("module").createRequire("{modules}/");
          const names = {list(files.values())}.map((each) =>
            each.flatMap((file) => Object.keys(real("{modules}/" + file))));
          const served = [m0, m1, m2, m3];
          return [names.flat().length, names.flatMap((each, at) => each.filter((name) => served[at][name] === undefined))];
        }});
    """
    async with bench.host(pi_extension(bench, code, imports=imports)) as host:
        count, absent = (await call_tool(host, "absent")).json
    assert (count > 500, absent) == (True, [])
    assert all(name in MANUAL for name in GONE)
