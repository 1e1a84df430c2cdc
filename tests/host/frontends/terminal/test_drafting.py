"""Writing a prompt, and the keys and lists that choose what it runs with."""

import subprocess
import tomllib

from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from support.pictures import PNG
from support.terminal import terminal

LOG = "\n".join(f"line {number}" for number in range(300))


async def test_a_long_paste_is_collapsed_sent_whole_and_never_a_command(bench):
    with bench.model("Read.", "Again.", "Third.") as server:
        async with terminal(bench) as t:
            await t.press(*"See ")
            await t.paste(LOG)
            await t.paste(LOG + " too")
            await t.until("See [paste #1: 300 lines][paste #2: 300 lines]")
            await t.press("backspace", "enter")
            await t.until("Read.")

            await t.paste(f"!touch ran\n{LOG}")
            await t.press("enter")
            await t.until("Again.")
            await t.idle()

            await t.press("ctrl+r")
            await t.until("Search the history")
            await t.enter("see 299")
            await t.until(lambda: t.desk.editor.text == f"See {LOG}")
            await t.press("ctrl+c", *"one two", "ctrl+w", "ctrl+a", "ctrl+y", "enter")
            await t.until("Third.")
    assert [each.prompt for each in server.requests] == [f"See {LOG}", f"!touch ran\n{LOG}", "twoone "]
    assert not (bench.workspace / "ran").exists()


async def test_an_image_is_attached_from_the_clipboard_or_a_dropped_path_but_not_through_a_planted_link(
    bench, monkeypatch
):
    (picture := bench.folder / "a shot.png").write_bytes(PNG)
    (link := bench.workspace / "planted.png").symlink_to(picture)
    (programs := bench.folder / "bin").mkdir()
    (programs / "wl-paste").write_text(f'#!/bin/sh\ncat "{picture}"\n')
    (programs / "wl-paste").chmod(0o755)
    with bench.model("Seen.") as server:
        async with terminal(bench) as t:
            await t.paste(f"'{picture}' ")
            await t.until("1 image will go")
            monkeypatch.setenv("PATH", str(programs), prepend=":")
            monkeypatch.setenv("WAYLAND_DISPLAY", "scripted")
            await t.press("ctrl+v")
            await t.until("2 images will go")
            await t.press(*"Not ")
            await t.paste(str(link))
            await t.press("enter")
            await t.until("Seen.")
    assert server.requests[0].prompt == f"Not {link}"
    assert [kind for kind, _ in server.requests[0].messages[-1].images] == ["image/png"] * 2


async def test_the_picker_starts_on_the_current_model_and_keys_step_through_recent_ones_and_thinking(
    bench, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "decoy-key-0123456789")
    async with terminal(bench, size=(100, 30)) as t:
        await t.press("ctrl+l")
        await t.until("» openai/gpt-4.1 ")
        assert "1M · $2 in, $8 out" in t.row("» openai/gpt-4.1 ")
        await t.enter("gpt-4o-mini")
        await t.until("The model is now openai/gpt-4o-mini.")
        agent, seen = t.desk.workbench.agent, []
        for _ in range(3):
            before = agent.selection.model
            await t.press("ctrl+p")
            await t.until(lambda before=before: agent.selection.model != before)
            seen.append(agent.selection.model)
        assert seen == ["openai/gpt-6.2-sol", "openai/gpt-4.1", "openai/gpt-4o-mini"]

        await t.press("ctrl+t")
        await t.until("thinking: none")
        await t.press("shift+tab")
        await t.until("thinking: minimal")
        for autonomy in ("autonomous", "manual"):
            await t.press("f4")
            await t.until(lambda autonomy=autonomy: agent.autonomy == autonomy)
        assert "/model" not in t.desk.hosted.commands.history.recent()


async def test_settings_are_saved_and_applied_and_logout_removes_the_key(bench):
    Secrets(Paths.locate()).set("OPENAI_API_KEY", "decoy-key-0123456789")
    async with terminal(bench, size=(100, 30)) as t:
        await t.enter("/settings")
        for setting, now, value in (
            ("thinking", "default", "low"),
            ("compaction.automatic", "true", "false"),
        ):
            await t.until("Open the file in your editor")
            await t.enter(setting)
            await t.until(f"» {now}")
            await t.enter(value)
            await t.until(f"Saved {setting} = {value}.")
        await t.until("» compaction.automatic   false")
        await t.press("escape")
        assert t.desk.workbench.agent.selection.thinking == "low"

        await t.enter("/logout")
        await t.until("Remove which key?")
        await t.press("enter")
        await t.until("Removed OPENAI_API_KEY.")
        assert not t.desk.workbench.env.secrets.get("OPENAI_API_KEY")
    saved = tomllib.loads((bench.home / "settings.toml").read_text())
    assert (saved["thinking"], saved["compaction"]) == ("low", {"automatic": False})


async def test_the_footer_follows_the_branch_and_keeps_its_name_inert(bench):
    subprocess.run(["git", "init", "-q", "-b", "fix/cart"], cwd=bench.workspace, check=True)
    async with terminal(bench, size=(100, 30)) as t:
        await t.until("project (fix/cart)")
        (bench.workspace / ".git/HEAD").write_text("ref: refs/heads/a\x1b[2Jb\n")
        await t.until("project (a")
        assert "\x1b" not in t.text
