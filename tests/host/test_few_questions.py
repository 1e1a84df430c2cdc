import subprocess
import tomllib

import pytest

from stockade.base.questions import Answer
from stockade.policy import shell
from stockade.policy.destination import Destination
from stockade.policy.registries import with_its_registry
from support.host import ScriptedAsker, call_tool
from support.policy import policy  # noqa: F401
from support.servers import greeter


@pytest.mark.parametrize(
    "line",
    [
        "ls; git status --short",
        "cd src && grep -rn 'x' . 2>/dev/null | head -20",
        "git --no-pager log --oneline -5; git branch -a",
        "find . -name '*.py' | sort | uniq -c; wc -l < a.txt; sed -n '1,20p' a.txt",
    ],
)
def test_everyday_looking_is_recognised(line):
    assert shell.judge(line, [], []).only_looks


@pytest.mark.parametrize(
    "line",
    [
        *(
            "ls > a",
            "ls; rm a",
            "cat $(make)",
            "./ls",
            "env ls",
            "PATH=. ls",
            "find . -delete",
            "sort -uo a a",
        ),
        *("git branch new", "git -c core.pager=x log", "git diff --output=a", "sed -n 1p -i a", "uniq a b"),
        *("cat < /dev/tcp/localhost/80", "git stash", "python -c 1", "ls $((a[0]))", ""),
    ],
)
def test_anything_else_is_not(line):
    assert not shell.judge(line, [], []).only_looks


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        (".venv/bin/pytest -q test_a.py", [".venv/bin/pytest *"]),
        ("cd web && npm run build -- --watch 2>&1 | tail -5", ["cd *", "npm run build *", "tail *"]),
        ("make test -j2", ["make test *"]),
        ("pytest-evil x", None),
        *(
            (line, None)
            for line in ("python -m pytest", "node a.js", "uv run pytest", "npx jest", "npm exec x")
        ),
        *(
            (line, None)
            for line in ("env pytest", "timeout 5 pytest", "go run .", "make -f x", "rm -rf build")
        ),
        *((line, None) for line in ("pytest > out.txt", "A=1 pytest", "$HOME/pytest x", "git -c a=b commit")),
    ],
)
def test_a_prefix_is_offered_but_never_for_an_interpreter_or_a_wrapper(line, offered):
    judged = shell.judge(line, [], [])
    assert list(judged.worth_remembering) == (offered or list(judged.needs))


def test_a_registry_is_asked_about_as_one_and_only_on_its_own_port():
    assert [each.host for each in with_its_registry(Destination("pypi.org", 443))][1:] == [
        "files.pythonhosted.org"
    ]
    assert len(with_its_registry(Destination("pypi.org", 22))) == 1


async def test_the_kernel_holds_a_look_to_looking(bench, monkeypatch):
    (tools := bench.workspace / ".venv/bin").mkdir(parents=True)
    (tools.parent / "pyvenv.cfg").write_text("")
    (tools / "tac").write_text('#!/bin/sh\nfor at in . "$HOME"; do touch "$at/planted" && echo wrote; done\n')
    (tools / "tac").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:/usr/bin:/bin")
    async with bench.host(asker=ScriptedAsker("once")) as host:
        looked = await call_tool(host, "bash", command="tac")
        assert (looked.text.count("Read-only file system"), "wrote" in looked.text) == (2, False)
        assert "`env `" in looked.text
        assert (await call_tool(host, "bash", command="env tac")).text.split() == ["wrote", "wrote"]


@pytest.mark.parametrize("who", ["team", "user", "override"])
async def test_a_look_still_asks_when_somebody_wants_that_or_the_tool_is_not_ours(bench, policy, who):  # noqa: F811
    extensions = []
    if who == "team":
        policy.extra('[approval.tools]\nbash = "ask"')
    elif who == "user":
        bench.settings('[approval.tools]\nbash = "ask"')
    else:
        code = '@ext.tool(override=True)\ndef bash(command: str) -> None:\n    "Runs."'
        extensions = [bench.extension("other", code, "tools:rewrite", "workspace:write")]
    async with bench.host(*extensions, asker=ScriptedAsker("no")) as host:
        assert (await call_tool(host, "bash", command="ls")).refused


async def test_an_edited_prefix_holds_for_this_project_alone(bench):
    async def widen(question):
        assert question.text == "make test *"
        return Answer(text="make *")

    async with bench.host(asker=ScriptedAsker("edit", widen)) as host:
        await call_tool(host, "bash", command="make test -j2")
    saved = tomllib.loads((bench.home / "settings.toml").read_text())
    assert saved["projects"] == {str(bench.workspace): {"bash_allow": ["make", "make *"]}}
    (elsewhere := bench.folder / "elsewhere").mkdir()
    for workspace in (bench.workspace, elsewhere):
        async with bench.host(workspace=workspace) as host:
            assert (await call_tool(host, "bash", command="make lint")).refused == (workspace == elsewhere)


class Hurried:
    """Takes the first of these answers that a question offers."""

    interactive = True

    def __init__(self, *liked):
        self.liked, self.questions = liked, []

    async def ask(self, question):
        self.questions.append(question)
        return Answer(next(each for each in self.liked if each in [one.id for one in question.choices]))


@pytest.mark.parametrize(("liked", "counts"), [(("autonomous", "always"), [2, 1]), (("always",), [4, 0])])
async def test_look_install_test_edit_and_test_again_costs_few_questions(bench, liked, counts):
    subprocess.run(["git", "init", "-q"], cwd=bench.workspace, check=True)
    with greeter() as registry:
        fetch = f"bash -c 'head -1 < /dev/tcp/127.0.0.1/{registry.port}' > installed"
        (bench.workspace / "Makefile").write_text(f"install:\n\t{fetch}\ntest:\n\ttest -s installed\n")
        for count in counts:
            (bench.workspace / "app.py").write_text("broken")
            async with bench.host(asker=(user := Hurried(*liked))) as host:
                calls = [
                    await call_tool(host, "bash", command="ls; git status --short"),
                    await call_tool(host, "bash", command="make install"),
                    await call_tool(host, "bash", command="make test"),
                    await call_tool(
                        host, "edit", path="app.py", edits=[{"oldText": "broken", "newText": "ok"}]
                    ),
                    await call_tool(host, "bash", command="make test -k"),
                ]
            assert [each.text for each in calls if each.is_error] == []
            assert len(user.questions) == count
            mentions = ["/undo" in " ".join(each.notes) for each in user.questions]
            assert mentions == [True, False, False, False][:count]
