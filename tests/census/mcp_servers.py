"""Published MCP servers, each imported from the entry that a user would have for it."""

import io
import json
import os
import re
import shlex
import shutil
import tempfile
import zipfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio
import pytest
from PIL import Image

from census.frame import Row, Unavailable, git
from stockade.base.errors import StockadeError, leaves
from stockade.base.text import one_line
from support.host import Bench, call_tool
from support.mcp import serve_a_page

TITLE = "MCP servers"
METHOD = """
    Servers from npm and PyPI that need no outside service, listed before any was run. Each is imported with
    `stockade ext import`, under default limits. Its tools are then called, with only the grants that stockade
    offers, and the check asserts what they return or write. No outside host is granted.
"""
_ROUNDS, _CALL_SECONDS = 4, 40
_PROJECT = {
    "notes.txt": "pears\n",
    "package.json": '{"name": "shop", "type": "module", "main": "index.js"}',
    "index.js": "var forgotten = 1;\nexport const price = 2;\n",
    "orphan.js": "export const lost = 3;\n",
    "eslint.config.js": 'export default [{ rules: { "no-unused-vars": "error" } }];\n',
    "till.py": "def add_up(prices):\n    return sum(prices)\n",
}


@dataclass(frozen=True)
class Server:
    """In `calls`, PROJECT stands for the workspace, and PAGE for a page that the agent's sandbox serves."""

    command: str
    calls: list  # each a tool and its arguments
    says: str = ""  # a pattern for the last result
    writes: str = ""  # a file that must then be in the workspace
    env: dict = field(default_factory=dict)
    lasts: bool = False  # the last call is made after a restart


def sql(tool, key, *statements):
    return [(tool, {key: each}) for each in statements]


_FILL = ("create table fruit (name text)", "insert into fruit values ('quince')", "select name from fruit")
_CHROMIUM = shutil.which("chromium")
SERVERS = {
    "@playwright/mcp": Server(
        f"npx @playwright/mcp@0.0.83 --headless --isolated --no-sandbox --executable-path {_CHROMIUM}",
        [("browser_navigate", {"url": "PAGE"}), ("browser_snapshot", {})],
        "42 apples",
    ),
    "chrome-devtools-mcp": Server(
        "npx -y chrome-devtools-mcp@1.11.0 --headless --isolated --no-usage-statistics "
        f"--chromeArg=--no-sandbox --executablePath={_CHROMIUM}",
        [("new_page", {"url": "PAGE"}), ("take_snapshot", {"pageId": 2})],
        "42 apples",
    ),
    "@eslint/mcp": Server(
        "npx @eslint/mcp@0.3.13", [("lint-files", {"filePaths": ["PROJECT/index.js"]})], "no-unused-vars"
    ),
    "@knip/mcp": Server("npx -y @knip/mcp@0.0.36", [("knip-run", {})], "orphan.js"),
    "@modelcontextprotocol/server-memory": Server(
        "npx -y @modelcontextprotocol/server-memory@2026.8.31",
        [
            (
                "create_entities",
                {"entities": [{"name": "quince", "entityType": "fruit", "observations": []}]},
            ),
            ("read_graph", {}),
        ],
        "quince",
        lasts=True,
    ),
    "@modelcontextprotocol/server-sequential-thinking": Server(
        "npx -y @modelcontextprotocol/server-sequential-thinking@2026.8.31",
        [
            (
                "sequentialthinking",
                {"thought": "a", "thoughtNumber": 1, "totalThoughts": 2, "nextThoughtNeeded": True},
            )
        ],
        r'thoughtHistoryLength": ?1',
    ),
    "mcp-server-code-runner": Server(
        "npx -y mcp-server-code-runner@0.1.8",
        [("run-code", {"code": "console.log(6 * 7)", "languageId": "javascript"})],
        r"\b42\b",
    ),
    "@cyanheads/git-mcp-server": Server(
        "npx @cyanheads/git-mcp-server@2.15.3",
        [("git_log", {"path": "PROJECT"})],
        "Open the shop",
        env={"MCP_TRANSPORT_TYPE": "stdio"},
    ),
    "@negokaz/excel-mcp-server": Server(
        "npx --yes @negokaz/excel-mcp-server@0.12.0",
        [("excel_describe_sheets", {"fileAbsolutePath": "PROJECT/stock.xlsx"})],
        "Orchard",
    ),
    "@sylphx/pdf-reader-mcp": Server(
        "npx @sylphx/pdf-reader-mcp@2.4.0",
        [("read_pdf", {"sources": [{"path": "menu.pdf"}], "include_metadata": True})],
        "Autumn menu",
    ),
    "@agent-infra/mcp-server-filesystem": Server(
        "npx @agent-infra/mcp-server-filesystem@1.2.29 --allowed-directories ${workspaceFolder}",
        [
            ("write_file", {"path": "PROJECT/new.txt", "content": "a"}),
            ("read_file", {"path": "PROJECT/notes.txt"}),
        ],
        "pears",
        writes="new.txt",
    ),
    "@sveltejs/mcp": Server(
        "npx -y @sveltejs/mcp@0.1.26",
        [("svelte-autofixer", {"code": "<img src='a.png'>", "desired_svelte_version": 5})],
        "alt attribute",
    ),
    "office-word-mcp-server": Server(
        "uvx --from office-word-mcp-server==1.1.11 word_mcp_server",
        [
            ("create_document", {"filename": "PROJECT/letter.docx"}),
            ("add_paragraph", {"filename": "PROJECT/letter.docx", "text": "Dear grocer"}),
            ("get_document_text", {"filename": "PROJECT/letter.docx"}),
        ],
        "Dear grocer",
        writes="letter.docx",
    ),
    "excel-mcp-server": Server(
        "uvx excel-mcp-server@2.2.2 stdio",
        [("create_workbook", {"path": "PROJECT/new.xlsx"})],
        writes="new.xlsx",
    ),
    "office-powerpoint-mcp-server": Server(
        "uvx --from office-powerpoint-mcp-server==2.0.7 ppt_mcp_server",
        [
            ("create_presentation", {"id": "talk"}),
            ("save_presentation", {"file_path": "PROJECT/talk.pptx", "presentation_id": "talk"}),
        ],
        writes="talk.pptx",
    ),
    "mcp-server-duckdb": Server(
        "uvx mcp-server-duckdb@1.1.0 --db-path ~/census/data.db",
        sql("query", "query", *_FILL),
        "quince",
        lasts=True,
    ),
    "mcp-server-motherduck": Server(
        "uvx mcp-server-motherduck@1.1.0 --db-path data.duckdb --read-write",
        sql("execute_query", "sql", *_FILL),
        "quince",
        lasts=True,
    ),
    "mcp-alchemy": Server(
        "uvx mcp-alchemy@2026.10.15.202659",
        sql("execute_query", "query", *_FILL),
        "quince",
        env={"DB_URL": "sqlite:///data.db"},
        lasts=True,
    ),
    "mcp-server-calculator": Server(
        "uvx mcp-server-calculator@0.2.1", [("calculate", {"expression": "6 * 7"})], r"\b42\b"
    ),
    "mcp-text-editor": Server(
        "uvx mcp-text-editor@1.2.2",
        [
            (
                "get_text_file_contents",
                {"files": [{"file_path": "PROJECT/notes.txt", "ranges": [{"start": 1}]}]},
            )
        ],
        "pears",
    ),
    "mcp-shell-server": Server(
        "uvx mcp-shell-server@1.1.14",
        [("shell_execute", {"command": ["cat", "notes.txt"], "directory": "PROJECT"})],
        "pears",
        env={"ALLOW_COMMANDS": "cat"},
    ),
    "code-index-mcp": Server(
        "uvx code-index-mcp@2.17.1",
        [("set_project_path", {"path": "PROJECT"}), ("search_code_advanced", {"pattern": "add_up"})],
        "till.py",
    ),
    "mcp-server-fetch": Server(
        "uvx mcp-server-fetch@2026.10.24 --allow-private-ips",
        [("fetch", {"url": "PAGE", "raw": True})],
        "apples",
    ),
    # These were listed after the faults that the ones above showed had been mended.
    "mcp-server-sqlite": Server(
        "uvx mcp-server-sqlite@2025.4.25 --db-path ./data.db",
        [
            (tool, {"query": each})
            for tool, each in zip(("create_table", "write_query", "read_query"), _FILL, strict=True)
        ],
        "quince",
        lasts=True,
    ),
    "mcp-timeserver": Server("uvx mcp-timeserver@0.1.0", [("get-current-time", {})], r"20\d\d-\d\d"),
    "mcp-python-interpreter": Server(
        "uvx mcp-python-interpreter@1.2.3 --dir ${workspaceFolder}",
        [("run_python_code", {"code": "print(6 * 7)"})],
        r"\b42\b",
    ),
    "mcp-server-tree-sitter": Server(
        "uvx mcp-server-tree-sitter@0.7.0",
        [
            ("register_project_tool", {"path": "PROJECT", "name": "shop"}),
            ("find_text", {"project": "shop", "pattern": "add_up"}),
        ],
        "till.py",
    ),
    "mcp-server-code-assist": Server(
        "uvx mcp-server-code-assist@0.1.3 --working-dir ${workspaceFolder}",
        [("file_read", {"path": "PROJECT/notes.txt"})],
        "pears",
    ),
    "mcp-hello-world": Server("npx mcp-hello-world@1.1.2", [("add", {"a": 40, "b": 2})], r"\b42\b"),
    "@coinbase/cds-mcp-server": Server(
        "npx -y @coinbase/cds-mcp-server@9.28.0", [("list-cds-routes", {"platform": "web"})], "Button"
    ),
    "@modelcontextprotocol/server-puppeteer": Server(
        "npx -y @modelcontextprotocol/server-puppeteer@2025.5.12",
        [
            ("puppeteer_navigate", {"url": "PAGE"}),
            ("puppeteer_evaluate", {"script": "document.body.innerText"}),
        ],
        "42 apples",
        env={"DOCKER_CONTAINER": "true", "PUPPETEER_EXECUTABLE_PATH": str(_CHROMIUM)},
    ),
}
_NEWER_PYTHON = "It needs a newer Python than 3.11, and a server runs on the one that stockade does."
CAUSES = {
    "@sveltejs/mcp": "It fetches from svelte.dev as it starts, and the census grants no outside host.",
    "mcp-text-editor": _NEWER_PYTHON,
    "mcp-timeserver": _NEWER_PYTHON,
    "mcp-server-tree-sitter": "A dependency has no wheel that fits, and none is built from source.",
}


async def names():
    if missing := [each for each in ("bwrap", "chromium", "git", "npm") if not shutil.which(each)]:
        raise Unavailable(f"It needs {', '.join(missing)}.")
    return list(SERVERS)


async def survey(name):
    server, row = SERVERS[name], Row(name, loaded=False, checked=True, passed=False)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as temporary, pytest.MonkeyPatch.context() as patch:
        (home := Path(temporary, "home")).mkdir()
        patch.setenv("STOCKADE_HOME", str(home))
        for variable in [
            each for each in os.environ if each.endswith(("_API_KEY", "_API_BASE", "_BASE_URL"))
        ]:
            patch.delenv(variable)
        bench = Bench(Path(temporary), home, patch)
        bench.settings("[limits]")
        _furnish(bench.workspace)
        try:
            await _import_and_check(bench, server, row)
        except Exception as failure:
            error = leaves(failure)[0]
            text = f"{error}" if isinstance(error, StockadeError | AssertionError) else repr(error)
            row.problem = one_line(f"{text[:500]} … {text[-900:]}" if len(text) > 1400 else text, 1500)
    row.passed, row.cause = not row.problem, CAUSES.get(name, "") if row.problem else ""
    return row


async def _import_and_check(bench, server, row):
    program, *words = shlex.split(server.command)
    entry = {"command": program, "args": words, "env": server.env}
    (file := bench.folder / "servers.json").write_text(json.dumps({"mcpServers": {"it": entry}}))
    imported = await anyio.to_thread.run_sync(partial(bench.command, "ext", "import", file))
    assert "Installed it" in imported.stdout, imported.stderr
    async with bench.host(autonomy="autonomous") as host:
        extension, page = host.extensions.named("it"), ""
        if "PAGE" in str(server.calls):
            page = f"localhost:{await serve_a_page(bench, host)}"
        for left in reversed(range(_ROUNDS)):
            try:
                await extension.wake()
                assert extension.available, f"Refused: {extension.wants}. {extension.error}"
                row.loaded = True
                return await _check(host, server, page)
            except AssertionError:
                local = (f"net:{page}", f"net:{page}".replace("localhost", "127.0.0.1"))
                offered = [each for each in extension.wants if each.startswith("workspace:") or each in local]
                if not left or not (fresh := [each for each in offered if each not in row.grants]):
                    raise
                row.grants += fresh
                await host.controls.grant("it", fresh)
                extension.restart()  # Each round starts afresh, and not in the middle of the last one's error.


async def _check(host, server, page):
    workspace, extension = host.env.workspace.root, host.extensions.named("it")
    for count, (tool, arguments) in enumerate(server.calls, 1):
        if server.lasts and count == len(server.calls):
            extension.restart()
            await extension.restarted()
        # A tool that has a built-in tool's name is offered under the server's.
        tools = [name for name, each in host.agent.tools().items() if each.extension]
        name = next((each for each in tools if re.fullmatch(rf"(it[_:.-]+)?{re.escape(tool)}", each)), None)
        assert name, f"It has no tool {tool}, only {', '.join(tools)}."
        filled = json.dumps(arguments).replace("PROJECT", str(workspace)).replace("PAGE", f"http://{page}/")
        with anyio.fail_after(_CALL_SECONDS):
            result = await call_tool(host, name, **json.loads(filled))
        assert not result.is_error, f"{tool}: {result.text}"
    assert re.search(server.says, result.text), f"{tool}: {result.text}"
    assert (workspace / server.writes).exists(), f"It wrote no {server.writes}. {result.text}"


def _furnish(workspace):
    for name, text in _PROJECT.items():
        (workspace / name).write_text(text)
    Image.new("RGB", (8, 8)).save(workspace / "menu.pdf", title="Autumn menu")
    (workspace / "stock.xlsx").write_bytes(_workbook("Orchard"))
    git(workspace, "init", "--quiet")
    git(workspace, "add", ".")
    git(
        workspace,
        "-c",
        "user.name=Census",
        "-c",
        "user.email=census@example.com",
        "commit",
        "-qm",
        "Open the shop",
    )


def _workbook(sheet):
    """The least that counts as a spreadsheet with one sheet."""
    base = "http://schemas.openxmlformats.org"
    main, related = f'xmlns="{base}/spreadsheetml/2006/main"', f"{base}/officeDocument/2006/relationships"

    def link(kind, target):
        one = f'<Relationship Id="rId1" Type="{related}/{kind}" Target="{target}"/>'
        return f'<Relationships xmlns="{base}/package/2006/relationships">{one}</Relationships>'

    sheets = f'<sheets><sheet name="{sheet}" sheetId="1" r:id="rId1"/></sheets>'
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{base}/package/2006/content-types"/>',
        "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{related}">{sheets}</workbook>',
        "xl/_rels/workbook.xml.rels": link("worksheet", "worksheets/sheet1.xml"),
        "xl/worksheets/sheet1.xml": f'<worksheet {main}><dimension ref="A1:A1"/><sheetData/></worksheet>',
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return data.getvalue()
