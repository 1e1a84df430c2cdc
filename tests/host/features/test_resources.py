import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import Refused, UsageError
from stockade.features.resources import Template, setups, skills, templates, themes
from stockade.features.resources.reading import Document
from stockade.policy.capabilities import BASIC
from support.host import Written, call_tool
from support.model_server import call
from support.obedient import do, obedient, refusal


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def skill(name, more=""):
    return f"---\nname: {name}\ndescription: Use for {name} <work>\n{more}---\nSteps of {name}.\n"


async def run(host, text, **options):
    prompt = await host.features.commands.enter(host.agent, text, **options)
    await prompt.done.wait()
    assert not prompt.result.error


async def test_the_model_loads_the_users_skills_and_their_side_files_but_nothing_beside_them(bench):
    dotfiles = bench.folder / "my dotfiles"
    write(dotfiles, {"docs/pdf/SKILL.md": "\ufeff" + skill("pdf").replace("\n", "\r\n"), "notes": "beside"})
    write(dotfiles, {"docs/pdf/ref/api.md": "the reference", "docs/pdf/.env": "KEY=decoy"})
    write(dotfiles, {"manual.md": skill("manual", "disable-model-invocation: true\n")})
    (bench.home / "skills").symlink_to(dotfiles)
    (dotfiles / "docs/pdf/out").symlink_to(dotfiles / "notes")
    (dotfiles / "settings.md").symlink_to(bench.home / "settings.toml")
    with bench.model(
        [call("skill", name="pdf"), call("skill", name="pdf", path="ref/api.md")], "ok", "ok"
    ) as server:
        async with bench.host() as host:
            await run(host, "Fill in this form")
            first, second = server.requests
            assert '<skill name="pdf">Use for pdf &lt;work&gt;</skill>' in first.system
            assert "Steps of" not in first.system
            assert "Use for manual" not in first.system
            assert "Steps of pdf." in second.results[0].text
            assert second.results[1].text == "the reference"
            await run(host, "/skill:manual now")
            assert server.requests[-1].prompt == '<skill name="manual">\nSteps of manual.\n</skill>\n\nnow'

            assert (await call_tool(host, "skill", name="pdf", path=".")).text == "out\nref/\nSKILL.md"
            for path in ("out", "../../notes", ".env", str(bench.home / "settings.toml"), "missing", "\0"):
                assert (await call_tool(host, "skill", name="pdf", path=path)).is_error
            assert (await call_tool(host, "skill", name="manual")).is_error
            assert "settings.md may hold credentials" in bench.notices


async def test_files_give_modes_profiles_and_themes_and_a_broken_one_costs_only_itself(bench):
    good = {
        "modes/révision.md": "---\ndescription: Look only\nnever: write, edit\n---\nOnly review.",
        "profiles/terse.md": "---\nsystem_prompt: Be terse.\ntools: [read, write]\n"
        "temperature: 0.5\nsubagent: True\n---",
        "themes/sea.json": json.dumps(
            {"vars": {"a": "b", "b": "#00AAFF"}, "colors": {"accent": "a", "dim": 8}}
        ),
    }
    broken = {
        "modes/typo.md": ("---\nnevr: [bash]\n---", "Did you mean never?"),
        "modes/loose.md": ("---\nmax_autonomy: autonomous\n---", "must be 'manual' or 'guided'"),
        "modes/empty.md": ("", "is empty"),
        "modes/twice.md": ("---\nnever: bash\nnever: edit\n---", "given twice"),
        "profiles/turns.md": ("---\nmax_turns: many\n---", "whole number"),
        "skills/a/SKILL.md": ("No front matter", "no description"),
        "skills/b/SKILL.md": ("---\nname: b\ntools: [a\n---", "not valid YAML"),
        "prompts/open.md": ("---\ndescription: x\nBody", "never ends"),
        "prompts/wide.md": ("Café".encode("cp1252"), "Save it as UTF-8"),
        "prompts/huge.md": ("x" * 300_000, "256 KB"),
        "prompts/alias.md": ("---\na: &a [x]\nb: *a\n---\nBody", "not valid YAML"),
        "themes/loop.json": ('{"vars": {"a": "a"}, "colors": {"dim": "a"}}', "dim must be"),
        "themes/name.json": ('{"colors": {"acent": 1}}', "Did you mean accent?"),
    }
    write(bench.home, good | {name: text for name, (text, _) in broken.items()})
    with bench.model("ok") as server:
        async with bench.host() as host:
            for name, (_, fix) in broken.items():
                assert any(name in line and fix in line for line in bench.notices.splitlines()), name
            resources, commands = host.features.resources, host.features.commands
            assert resources.themes()["sea"].colors == {"accent": "#00aaff", "dim": 8}
            await commands.enter(host.agent, "/mode révision")
            await commands.enter(host.agent, "/profile terse")
            await run(host, "Look")
            (request,) = server.requests
            assert request.system.startswith("Be terse.")
            assert "Only review." in request.system
            assert list(host.agent.tools()) == ["read"]
            assert (host.agent.profile.subagent, host.agent.profile.settings.temperature) == (True, 0.5)
            await commands.enter(host.agent, "/profile default")
            assert "bash" in host.agent.tools()

            write(bench.home, {"prompts/late.md": "Late"})
            await commands.enter(host.agent, "/reload")
            assert list(resources.templates()) == ["late"]


@pytest.mark.parametrize("trusted", [True, False])
async def test_a_projects_files_count_only_once_it_is_trusted(bench, trusted):
    write(bench.home, {"prompts/own.md": "The user's"})
    files = {"prompts/own.md": "The project's", "skills/s/SKILL.md": skill("s"), "skills/s/ref.md": "side"}
    files["profiles/away.md"] = "---\nmodel: openai/http://a.example\n---"
    write(bench.workspace / ".stockade", files)
    with bench.model():
        async with bench.host(trust_project=trusted) as host:
            resources = host.features.resources
            assert resources.templates()["own"].body == ("The project's" if trusted else "The user's")
            assert ((await call_tool(host, "skill", name="s", path="ref.md")).text == "side") == trusted
            assert not resources.profiles()
            assert ("only the user may choose it" in bench.notices) == trusted


async def test_a_package_with_no_code_brings_its_skills_only_when_granted(bench):
    files = {"package.json": '{"name": "pack", "version": "1.0.0", "pi": {"skills": ["./skills"]}}'}
    write(bench.folder / "pack", files | {"skills/s/SKILL.md": skill("s"), "skills/s/ref.md": "side"})
    with pytest.raises(Refused, match="session:write"):
        async with bench.host(bench.folder / "pack"):
            pass
    async with bench.host(bench.folder / "pack", grants=["session:write"]) as host:
        assert (await call_tool(host, "skill", name="s", path="ref.md")).text == "side"


HOOKS = """
    @ext.on("prompt_template")
    def template(event):
        if event.name == "review":
            return types.PromptTemplateChange(prompt=event.prompt + " +{0}")

    @ext.on("resources_discover")
    def discover(event):
        return types.ResourcesDiscoverChange(prompt_paths={1!r})

    @ext.on("profile_update")
    def update(event):
        changed = dataclasses.replace(event.profile, description=event.profile.description + "+{0}")
        return types.ProfileUpdateChange(profile=changed)

    ext.profile(types.Profile(name="{0}-profile"))
    ext.mode(types.Mode(name="{0}-mode", behaviour=types.Behaviour(never=["bash"])))
"""


async def test_extensions_bring_resources_and_change_templates_and_profiles_only_when_granted(bench):
    write(
        bench.home,
        {"prompts/review.md": '---\nargument-hint: "<file> [focus]"\n---\nReview $1 for ${2:-bugs}.'},
    )
    write(bench.workspace, {"shared/found.md": "Found", "shared/help.md": "Mine", ".env": "KEY=decoy"})
    (bench.workspace / "shared/leak.md").symlink_to("../.env")
    write(bench.folder, {"private.md": "Private"})
    shared, private = str(bench.workspace / "shared"), str(bench.folder / "private.md")
    c = Path(obedient(bench, "c", code=HOOKS.format("c", ["more", shared + "/found.md", "a\0b"])).source)
    manifest = "name = 'c'\nversion = '1.0.0'\nruntime = 'python'\nentry = 'c.py'\n"
    files = {"skills/s/SKILL.md": skill("s"), "skills/s/ref.md": "side", "more/review.md": "Theirs"}
    files |= {"modes/b-mode.md": "Looser", "profiles/paid.md": "---\nmodel: openai/gpt-4o\n---"}
    files["stockade.toml"] = manifest + "capabilities = ['tools', 'session:write']"
    write(bench.folder / "pack", files | {"c.py": c.read_text()})
    extensions = [
        obedient(bench, "reader", "workspace:read", code=HOOKS.format("reader", [shared])),
        obedient(bench, "b", "session:write", "workspace:read", code=HOOKS.format("b", [shared, private])),
        Written(str(bench.folder / "pack"), ["c=session:write"]),
    ]
    with bench.model(default="ok") as server:
        async with bench.host(*extensions) as host:
            resources, commands = host.features.resources, host.features.commands
            owners = {info.spec.name: info.extension for info in commands.list() if info.kind == "template"}
            assert owners == {"review": "", "found": "b", "b_help": "b", "c_review": "c"}
            assert f"b: Left out of the prompts: {private}" in bench.notices
            assert f"c: Left out of the prompts: {shared}/found.md" in bench.notices
            assert "paid.md names a model" in bench.notices
            assert (await call_tool(host, "skill", name="s", path="ref.md")).text == "side"
            modes = host.env.modes()
            assert set(modes) == {"b-mode", "c-mode", "c_b-mode"}
            assert modes["b-mode"].behaviour.never == ["bash"]

            await run(host, "/review 'a b.py'", attached="piped  $1\ntext")
            assert server.requests[-1].prompt == "Review a b.py for bugs. +b +c\n\npiped  $1\ntext"
            await commands.run_for("c", host.agent, "review", "x speed")
            assert server.requests[-1].prompt == "Review x for speed. +b +c"
            with pytest.raises(UsageError, match=r"/review <file> \[focus\]"):
                await commands.enter(host.agent, "/review")

            update = "(await ctx.project.update_profile(name='b-profile', description='new')).description"
            assert await do(host, "b", update) == "new+b+c"
            assert host.env.profiles()["b-profile"].description == "new+b+c"
            assert "of its own" in await refusal(host, "c", update)
            for event in ("resources_discover", "prompt_template", "profile_update"):
                assert f"its {event} hook failed: reader lacks the capability session:write" in bench.notices

            host.extensions.named("c").regrant(BASIC)
            assert not resources.skills()
            await resources.start()
            assert "c: its resources were left out: c lacks the capability session:write" in bench.notices


@pytest.mark.parametrize(
    ("body", "arguments", "filled"),
    [
        ("$2 $1 [$3] [$0]", "a 'b c'", "b c a [] []"),
        ("$@|$ARGUMENTS", 'it\'s "so far"', "it's so far|it's so far"),
        ("${1:-x} ${2:-y} ${@:-z}", '"" ', "x y z"),
        ("${@:2}|${@:2:1}|${@:9}", "a b c", "b c|b|"),
        ("$1 $2", "$2 b", "$2 b"),
        ("No places, $HOME.", "so  these follow", "No places, $HOME.\n\nso  these follow"),
    ],
)
def test_a_template_takes_arguments_as_pis_do(body, arguments, filled):
    assert Template("t", "", "", "", body).filled(arguments) == filled


KEYS = ["name", "description", "argument-hint", "never", "max_turns", "temperature", "subagent", "[a]"]
VALUES = st.text("a1 :[]{},*&!|>\"'\\u\n\t-#é", max_size=12) | st.sampled_from(
    [r'"\ud800"', r'"\U99999999"', "1e999"]
)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3))
def test_any_front_matter_is_read_or_refused_with_the_files_name(keys):
    text = "".join(["---\n", *(f"{key}: {value}\n" for key, value in keys.items()), "---\nBody"])
    for parse in (skills.parse, templates.parse, setups.parse_mode, setups.parse_profile, themes.parse):
        try:
            outcome = parse(Document(Path("/a/file.md"), Path("/a"), text, "")).name
        except UsageError as error:
            outcome = str(error).startswith("/a/file.md")
        assert outcome
