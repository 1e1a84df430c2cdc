"""How smoothly Chromium scrolls a session of 500 messages, with and without a component under each."""

import shutil
import statistics
import subprocess
from pathlib import Path

import anyio
from playwright.sync_api import expect, sync_playwright

from rig import STOCKADE, extensions, scratch
from support.browser import QUIET
from terminal import fill_a_session

MESSAGES = 500
COMPONENT = """
ext.component("size", "task-message-below", '''({ message, ui }) =>
  <p className="flex gap-2 text-xs"><ui.Chip label={message.type} />{message.content.length} letters</p>''')
"""
# A browser draws 60 frames a second, so 16.7 ms between two is the best that there is.
SCROLL = """async (box) => {
  const frame = () => new Promise(requestAnimationFrame), gaps = [];
  for (let last = await frame(); box.scrollTop > 0 && gaps.length < 600; ) {
    box.scrollBy(0, -120);
    const now = await frame();
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""


def frames(workspace: Path, flags: list[str]) -> list[float]:
    command = [STOCKADE, "web", "--continue", *flags]
    with (
        subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            assert server.stdout
            page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
            page.goto(server.stdout.readline().strip())
            wanted = ".component[data-shown]" if flags else ".message"
            expect(page.locator(wanted)).to_have_count(MESSAGES, timeout=120_000)
            page.wait_for_timeout(8000)  # The host is still loading in the background.
            return sorted(page.locator(".conversation").evaluate(SCROLL))
        finally:
            server.terminate()


def measure() -> dict[str, float]:
    figures = {}
    with scratch() as workspace:
        anyio.run(fill_a_session, workspace.parent, MESSAGES)
        drawing = ["-e", *extensions(workspace, COMPONENT), "--grant", "components"]
        for name, flags in (("plain", []), ("with_components", drawing)):
            gaps = frames(workspace, flags)
            figures[f"{name}_frame_median_ms"] = round(statistics.median(gaps), 1)
            figures[f"{name}_frame_p99_ms"] = round(gaps[len(gaps) * 99 // 100], 1)
    return figures
