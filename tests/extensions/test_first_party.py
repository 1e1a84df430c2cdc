"""guard, redact and outline, together in the real host and sandbox."""

from support.bundled import EXTENSIONS
from support.host import call_tool
from support.tools import git

TOKEN = "ghp_" + "Zx9Qw8" * 6


async def test_guard_blocks_an_approved_command_by_its_rules_and_the_users_config(bench):
    (bench.workspace / ".git").mkdir()
    bench.settings('[config.guard]\nblock = ["touch forbidden"]')
    async with bench.host(EXTENSIONS / "guard", allow=["bash"], accept_unprotected_workspace=True) as host:
        assert "git's history" in (await call_tool(host, "bash", command="sh -c 'rm -rf .git'")).text
        assert "blocked pattern" in (await call_tool(host, "bash", command="touch forbidden")).text
        allowed = await call_tool(host, "bash", command="touch allowed")
        assert not allowed.is_error, allowed.text
    assert sorted(path.name for path in bench.workspace.iterdir()) == [".git", "allowed"]


async def test_redact_hides_a_token_that_read_would_show(bench):
    (bench.workspace / "deploy.sh").write_text(f"gh auth login {TOKEN}\n")
    # The host itself hides a token only in a file that git does not hold.
    git(bench.workspace, "init", "-q")
    git(bench.workspace, "add", "deploy.sh")
    async with bench.host() as host:
        assert TOKEN in (await call_tool(host, "read", path="deploy.sh")).text
    async with bench.host(EXTENSIONS / "redact", grants=["tools:rewrite"]) as host:
        assert "login [redacted GitHub token]" in (await call_tool(host, "read", path="deploy.sh")).text


async def test_outline_reads_files_and_folders_of_the_workspace_alone(bench):
    source = bench.workspace / "mon café"
    (source / "node_modules").mkdir(parents=True)
    (source / "a.py").write_text("class A:\n    def f(self): ...\n", encoding="utf-8-sig", newline="\r\n")
    (source / "b.go").write_text("func main() {\n}\n", encoding="utf-8-sig", newline="\r\n")
    (source / "node_modules/c.js").write_text("function c() {}")
    (source / "d.txt").write_text("class D")
    async with bench.host(EXTENSIONS / "outline", grants=["workspace:read"], allow=["outline"]) as host:

        async def outline(path):
            return (await call_tool(host, "outline", path=path)).text

        assert await outline("@mon café/a.py") == "1-2: class A\n  2-2: def f(self)"
        assert await outline(".") == (
            "mon café/a.py\n  1-2: class A\n    2-2: def f(self)\nmon café/b.go\n  1: func main()"
        )
        assert "outside the workspace" in await outline("../x.py")
        assert "No such file" in await outline("missing.py")
        assert "cannot be outlined" in await outline("mon café/d.txt")
