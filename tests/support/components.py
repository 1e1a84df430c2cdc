"""An extension that draws whatever a test tells it to, and ways to find what it drew."""

import json
from itertools import count

from playwright.sync_api import expect

from support.host import PREAMBLE, Written

DRAWER = """
shown, loads, heard, stored = [], [], [], {"greeting": "hello"}

async def data(ctx):
    loads.append(1)
    opening = (await ctx.session.info()).opening
    return {"loads": len(loads), "heard": heard, "opening": opening, **stored}

async def add(ctx, *numbers):
    heard.append(numbers)
    await ctx.web.refresh_data()
    return sum(numbers)

def fail(ctx):
    raise ToolError("it went wrong")

ACTIONS = {
    "add": add,
    "fail": fail,
    "who": lambda ctx: ctx.name,
    "save_settings": lambda ctx, config: stored.update(greeting=config["greeting"]),
}

@ext.command(f"draw-{NAME}")
async def draw(command, ctx):
    while shown:
        ext.remove(shown.pop())
    loads.clear()
    for each in json.loads(command.arguments):
        given = {"data": data if each.pop("data", False) else None, "actions": ACTIONS}
        shown.append(ext.component(**each, **given))
    await ext.registered()
"""
_numbers = count()


def drawer(bench, name, *capabilities):
    """It holds exactly `components`, `commands` and these."""
    folder = bench.folder / name
    folder.mkdir()
    held = json.dumps(["components", "commands", *capabilities])
    manifest = f'name = "{name}"\nruntime = "python"\nentry = "main.py"\ncapabilities = {held}\n'
    (folder / "stockade.toml").write_text(manifest)
    (folder / "main.py").write_text(f"{PREAMBLE}NAME = {name!r}\n{DRAWER}")
    return Written(str(folder), [f"{name}={each}" for each in ("components", *capabilities)])


def say(page, text):
    box = page.locator(".dock textarea")
    box.fill(text)
    box.press("Enter")
    expect(box).to_have_value("")


def draw(page, extension, *components):
    """Replaces all of the extension's components, and gives their ids."""
    specs = [{"id": f"c{next(_numbers)}", "placement": "task-input-above"} | each for each in components]
    say(page, f"/draw-{extension} {json.dumps(specs)}")
    return [each["id"] for each in specs]


def place_of(page, component):
    """The page's side."""
    return page.locator(f'.component[data-component="{component}"]')


def inside(page, component):
    """What a component with a frame of its own drew."""
    return place_of(page, component).frame_locator("iframe").locator("body")


def in_list(page, extension, scroller=".conversation"):
    """The frame that an extension's components share in a list."""
    return page.frame_locator(f'{scroller} > .component-frame iframe[title$=" {extension}"]').locator("body")


def point_at(target):
    """Moves the pointer to the target, and waits until the browser delivers it there.

    Chromium chooses between a page and its frames by the picture that it last drew, where Playwright aims by
    the layout. Just after a frame has appeared, moved or grown, its events can therefore go to the page.
    """
    for _ in range(300):
        target.hover()
        if target.evaluate("element => element.matches(':hover')"):
            return
    raise AssertionError(f"The pointer never reached {target}")


def click_inside(target):
    """Clicks once, when the target is on the screen as a user would see it."""
    point_at(target)
    target.click()


def show(page, jsx, extension="probe", **more):
    """Draws one component, and gives its frame's body once it has room."""
    [component] = draw(page, extension, {"jsx": jsx, **more})
    expect(place_of(page, component)).to_have_attribute("data-shown", "")
    return inside(page, component)
