"""Where components land, and what they are given there."""

import re

import pytest
from playwright.sync_api import expect

from stockade.boundary.calls.web_components import PLACEMENTS
from support.components import draw, in_list, inside, place_of, say, show
from support.model_server import call
from support.page import answer, button, new_session

pytestmark = pytest.mark.xdist_group("web")
# The part of the page that holds it, and how it lies to a landmark.
WHERE = {
    "header-left": (".header", "left", ".header .spacer"),
    "header-right": (".header", "right", ".header .spacer"),
    "tasks-sidebar-header": (".sidebar", "above", "text=New session"),
    "tasks-sidebar-actions-left": (".sidebar", "left", "text=New session"),
    "tasks-sidebar-actions-right": (".sidebar", "right", "text=New session"),
    "tasks-sidebar-bottom": (".sidebar", "below", ".sessions"),
    "task-sidebar-item-badges": (".sessions .current", "below", ".current .session"),
    "task-status-bar-left": (".status-bar", "left", ".status-bar .spacer"),
    "task-status-bar-right": (".status-bar", "right", ".status-bar .spacer"),
    "task-top-bar-left": (".top-bar", "left", ".top-bar .spacer"),
    "task-top-bar-right": (".top-bar", "right", ".top-bar .spacer"),
    "task-messages-top": (".conversation", "above", ".message[data-type=user]"),
    "task-messages-bottom": (".conversation", "below", ".message[data-type=response]"),
    "task-message": (".message[data-type=user]", "above", ".message[data-type=response]"),
    "task-message-above": (".message[data-type=response]", "above", ".markdown"),
    "task-message-below": (".message[data-type=response]", "below", "[data-type=response] .bar"),
    "task-message-bar": ("[data-type=response] .bar", "below", ".markdown"),
    "task-message-bar-menu": (".menu", "below", "text=Fork here"),
    "task-usage-info-bottom": ("[aria-label=Usage]", "below", "[aria-label=Usage] dl"),
    "task-state-actions": (".dock .actions", "above", ".dock textarea"),
    "task-state-actions-all": (".dock .actions", "above", ".dock textarea"),
    "task-input-above": (".dock", "above", ".dock textarea"),
    "task-input-toolbar-left": (".toolbar", "left", ".toolbar .spacer"),
    "task-input-toolbar-right": (".toolbar", "right", ".toolbar .spacer"),
    "welcome-page": (".conversation", "above", ".dock"),
    **{
        f"{scope}-floating": (".component-panel", "below", f"[aria-label={scope}-floating] header")
        for scope in ("app", "project", "task")
    },
}
FILTERS = {"task-message": "user"} | dict.fromkeys(
    ("task-message-above", "task-message-below", "task-message-bar", "task-message-bar-menu"), "response"
)
IN_LISTS = {"task-sidebar-item-badges": ".sessions"} | dict.fromkeys(
    ("task-message", "task-message-above", "task-message-below", "task-message-bar"), ".conversation"
)
LIES = {
    "left": lambda it, mark: it["x"] + it["width"] <= mark["x"] + 1,
    "right": lambda it, mark: it["x"] >= mark["x"] + mark["width"] - 1,
    "above": lambda it, mark: it["y"] + it["height"] <= mark["y"] + 1,
    "below": lambda it, mark: it["y"] >= mark["y"] + mark["height"] - 1,
}


def converse(page, model, *steps, prompt="A question"):
    model.script(*steps, "An answer.")
    say(page, prompt)
    expect(page.locator(".markdown").last).to_have_text("An answer.")
    expect(page.get_by_role("status")).to_have_text("Ready")


def assert_lands(page, placement):
    holder, side, landmark = WHERE[placement]
    place = page.locator(f'{holder} .component[data-component="{placement}"]')
    expect(place).to_have_attribute("data-shown", "")
    expect(place.locator(".component-owner")).to_have_text("probe")
    frame = in_list(page, "probe", IN_LISTS[placement]) if placement in IN_LISTS else inside(page, placement)
    text = frame.locator(f'[data-component="{placement}"] b').first
    place.scroll_into_view_if_needed()
    text.hover()  # which fails if it is clipped or covered
    box = text.bounding_box()
    assert LIES[side](box, page.locator(landmark).bounding_box()), placement
    room = place.locator(".component-room").bounding_box()
    assert not any(lies(box, room) for lies in LIES.values()), placement


def test_a_component_lands_in_each_of_the_28_placements(page, model):
    assert (len(WHERE), set(WHERE)) == (28, set(PLACEMENTS))

    def fill(placements):
        specs = [{"id": each, "placement": each, "jsx": "() => <b>here</b>"} for each in placements]
        for spec in specs:
            if spec["id"] in FILTERS:
                spec["message_filter"] = {"types": [FILTERS[spec["id"]]]}
        draw(page, "probe", *specs)

    first = ["welcome-page", "app-floating", "project-floating", "task-floating"]
    fill(first)
    for placement in first:
        assert_lands(page, placement)
    expect(page.get_by_text("What shall we work on?")).to_be_hidden()

    fill(rest := [each for each in WHERE if each not in first])
    converse(page, model)
    page.locator("[data-type=response]").get_by_role("button", name="More").click()
    for placement in rest:
        assert_lands(page, placement)


def test_a_filter_chooses_the_messages_to_replace_and_the_original_can_be_shown(page, model, module_bench):
    (module_bench.workspace / "a.txt").write_text("inside a")
    jsx = "({ message }) => <b>{message.args.filePath}: {message.content}</b>"
    only = {"types": ["tool"], "server_name": "power", "tool_name": "file_read"}
    [component] = draw(page, "probe", {"placement": "task-message", "jsx": jsx, "message_filter": only})
    converse(page, model, call("ls"), call("read", path="a.txt"))

    expect(in_list(page, "probe").locator("b")).to_have_text([re.compile("a.txt: .*inside a")])
    expect(place_of(page, component)).to_have_count(1)
    original = page.get_by_role("button", name="read a.txt done")
    expect(original).to_be_hidden()
    page.get_by_role("button", name="Show the original").click()
    expect(original).to_be_visible()


def test_props_hold_the_conversation_only_under_the_grant_and_never_a_key(page, model):
    jsx = "({ ui, icons, ...props }) => <b>{JSON.stringify(props)}</b>"
    spec = {"placement": "task-message-below", "jsx": jsx, "message_filter": {"types": ["user"]}}
    draw(page, "probe", spec)
    draw(page, "blind", spec)
    converse(page, model, prompt="the launch is on Friday")

    seen, unseen = (in_list(page, name).locator("b") for name in ("probe", "blind"))
    expect(seen).to_contain_text("the launch is on Friday")
    expect(unseen).to_contain_text('"type":"user"')
    assert "Friday" not in unseen.inner_text()
    assert model.key not in seen.inner_text()


def test_a_result_is_in_aiderdesks_words_and_each_row_has_its_own_data(page, model):
    only = {"types": ["tool"]}
    result = {"placement": "task-message-above", "message_filter": only}
    badge = {"placement": "task-sidebar-item-badges", "data": True, "no_data_cache": True}
    model.script(call("write", path="made.txt", content=""), "Written.")
    say(page, "Row one")
    answer(page, "Allow once")
    expect(page.locator(".markdown")).to_have_text("Written.")
    draw(page, "probe", result | {"jsx": "({ message }) => <b>{message.content}</b>"})
    expect(in_list(page, "probe").locator("b")).to_contain_text("Successfully written to")

    new_session(page)
    converse(page, model, prompt="Row two")
    draw(page, "probe", badge | {"jsx": "({ data, task }) => <b>{task.name}={data.opening}</b>"})
    for name in ("Row one", "Row two"):
        expect(in_list(page, "probe", ".sessions").get_by_text(f"{name}={name}")).to_have_count(1)


def test_a_button_is_not_squeezed_by_a_wide_neighbour(page):
    narrow = {"placement": "task-state-actions", "jsx": "({ ui }) => <ui.Button>Set Schedule</ui.Button>"}
    component, _ = draw(page, "probe", narrow, {"placement": "task-state-actions-all", "jsx": "() => null"})
    expect(inside(page, component)).to_have_text("Set Schedule")
    expect(place_of(page, component)).to_have_attribute("data-shown", "")
    slot = page.locator("[data-placement=task-state-actions]")
    assert slot.evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_a_panel_covers_nothing_and_can_be_closed_and_brought_back(page):
    body = show(page, "() => <p style={{ height: 900 }}>tall</p>", placement="app-floating", title="Tall")
    panel = page.get_by_role("region", name="Tall")
    for control in (page.get_by_label("Autonomy"), page.get_by_label("Add a file or folder")):
        control.click(trial=True)
    button(panel, "Close Tall").click()
    page.reload()
    expect(button(page, "Show the closed panels")).to_be_visible()
    expect(panel).to_have_count(0)
    button(page, "Show the closed panels").click()
    expect(body).to_have_text("tall")


def test_a_panel_moves_folds_and_stays_where_it_was_put(page):
    body = show(page, "() => <b>afloat</b>", placement="app-floating", id="notes", title="Notes")
    panel = page.get_by_role("region", name="Notes")
    before = panel.bounding_box()
    panel.get_by_role("button", name="Notes probe").press("ArrowLeft")
    page.reload()
    expect(body).to_have_text("afloat")
    assert panel.bounding_box()["x"] == pytest.approx(before["x"] - 16, abs=1)
    panel.get_by_role("button", name="Fold Notes").click()
    expect(panel).to_have_attribute("data-folded", "true")
