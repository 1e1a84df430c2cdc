"""What a component can use: the `ui` kit, icons, styles, data, actions and libraries."""

import json

import pytest
from playwright.sync_api import expect

from support.components import click_inside, draw, inside, place_of, point_at, say, show

pytestmark = pytest.mark.xdist_group("web")
FIELDS = """({ ui }) => {
  const [s, setAll] = React.useState({ many: [], slid: 1 });
  const set = (name) => (value) => setAll((old) => ({ ...old, [name]: value }));
  const options = [{ label: "Tea", value: "t" }, { label: "Milk", value: "m" }];
  return <div className="grid grid-cols-4 gap-2">
    <ui.Button onClick={() => set("button")(true)}>Press</ui.Button>
    <ui.IconButton icon="*" tooltip="Star" onClick={() => set("icon")(true)} />
    <ui.Chip label="tag" onRemove={() => set("chip")(true)} />
    <ui.Checkbox label="Tick" checked={s.tick} onChange={set("tick")} />
    <ui.RadioButton label="Pick" value="p" checked={s.pick === "p"} onChange={set("pick")} />
    <ui.Input label="Line" value={s.line ?? ""} onChange={(e) => set("line")(e.target.value)} />
    <ui.TextArea label="Text" value={s.text ?? ""} onChange={(e) => set("text")(e.target.value)} />
    <ui.Select label="Drink" options={options} value={s.drink} onChange={set("drink")} />
    <ui.Slider label="Level" min={0} max={5} value={s.slid} onChange={set("slid")} />
    <ui.DatePicker label="Day" onChange={(day) => set("day")(day.toDateString())} />
    <ui.ModelSelector onChange={(model) => set("model")(`${model.providerId}/${model.id}`)} />
    <ui.MultiSelect options={options} selected={s.many} onChange={set("many")} />
    <output hidden>{JSON.stringify(s)}</output>
  </div>;
}"""
BLOCKS = """({ ui }) => {
  const [open, setOpen] = React.useState("");
  const [answer, setAnswer] = React.useState("none");
  const end = (answer) => () => { setAnswer(answer); setOpen(""); };
  return <div>
    <ui.Tooltip content="A hint"><b>hover</b></ui.Tooltip>
    <ui.CodeBlock language="python">{"import this"}</ui.CodeBlock>
    <ui.ExpandableMessageBlock title="More" content={<i>folded</i>} />
    <div className="relative h-16"><ui.LoadingOverlay message="Wait" /></div>
    <ui.Button onClick={() => setOpen("confirm")}>Ask</ui.Button>
    <ui.Button onClick={() => setOpen("modal")}>Spread</ui.Button>
    <em>{answer}</em>
    {open === "confirm" && <ui.ConfirmDialog title="Sure?" onConfirm={end("yes")} onCancel={end("no")} />}
    {open === "modal" && <ui.ModalOverlayLayout title="Wide" onClose={end("closed")}>all</ui.ModalOverlayLayout>}
  </div>;
}"""


def test_these_tests_use_all_18_components_of_the_kit(page):
    names = show(page, "({ ui }) => <b>{Object.keys(ui).join(' ')}</b>").inner_text().split()
    assert len(names) == 18
    assert [name for name in names if f"<ui.{name} " not in FIELDS + BLOCKS] == []


def test_buttons_and_fields_report_what_the_user_does(page):
    body = show(page, FIELDS)
    for name in ("Press", "Star", "Remove tag"):
        click_inside(body.get_by_role("button", name=name))
    body.get_by_label("Tick").check()
    body.get_by_label("Pick").check()
    body.get_by_label("Line").click()  # A frame that gets the focus with no click is ended.
    body.get_by_label("Line").fill("één")
    body.get_by_label("Text").fill("a\nb")
    body.get_by_label("Drink").select_option(label="Milk")
    body.get_by_label("Level").press("ArrowRight")
    body.get_by_label("Day").fill("2030-01-02")
    body.get_by_label("Model").select_option("openai/gpt-4o")
    body.locator("summary").click()
    click_inside(body.get_by_role("checkbox", name="Tea"))
    assert json.loads(body.locator("output").text_content()) == {
        **dict.fromkeys(("button", "icon", "chip", "tick"), True),
        "pick": "p",
        "line": "één",
        "text": "a\nb",
        "drink": "m",
        "slid": 2,
        "many": ["t"],
        "day": "Wed Jan 02 2030",
        "model": "openai/gpt-4o",
    }


def test_blocks_tooltips_and_dialogs_are_usable_and_carry_the_extensions_name(page):
    body = show(page, BLOCKS)
    point_at(body.get_by_text("hover"))
    expect(page.get_by_role("tooltip")).to_have_text("A hintprobe")
    expect(body.locator("pre .hljs-keyword")).to_have_text("import")
    expect(body.get_by_role("status")).to_have_text("Wait")
    expect(body.get_by_text("folded")).to_have_count(0)
    body.get_by_role("button", name="More").click()
    expect(body.get_by_text("folded")).to_be_visible()

    ribbon = page.locator(".component-ribbon")
    click_inside(body.get_by_role("button", name="Ask"))
    expect(ribbon).to_contain_text("probe is drawing this. It is not an approval.")
    click_inside(body.get_by_role("button", name="Confirm"))
    expect(body.locator("em")).to_have_text("yes")
    expect(ribbon).to_have_count(0)

    click_inside(body.get_by_role("button", name="Spread"))
    expect(ribbon).to_be_visible()
    body.get_by_role("dialog", name="Wide").hover(position={"x": 900, "y": 600})
    click_inside(ribbon.get_by_role("button", name="Close"))
    expect(body.locator("em")).to_have_text("closed")
    click_inside(body.get_by_role("button", name="Ask"))
    expect(page.get_by_role("button", name="Show the dialog of probe")).to_be_visible()
    expect(ribbon).to_have_count(0)


def test_icons_load_on_demand_and_classes_follow_the_theme(page):
    jsx = """({ icons }) => <div className="p-[13px] bg-bg-primary">
      <icons.Fi.FiStar />{document.querySelectorAll("script[src*=icons]").length} sets at first
    </div>"""
    body = show(page, jsx)
    expect(body.locator("svg polygon")).to_be_visible()
    assert body.evaluate("() => [...document.scripts].filter((s) => s.src.includes('icons')).length") == 1
    box = body.locator(".bg-bg-primary")
    expect(box).to_have_css("padding-left", "13px")
    expect(box).to_have_css("background-color", "rgb(255, 255, 255)")
    page.get_by_role("button", name="Dark theme").click()
    expect(box).to_have_css("background-color", "rgb(21, 24, 23)")
    page.get_by_role("button", name="Light theme").click()


def test_data_is_cached_until_an_action_refreshes_it(page):
    jsx = """({ data, executeExtensionAction: act }) => {
      const [said, say] = React.useState("");
      return <p>
        <button onClick={() => act("add", 2, 3).then(say)}>Add</button>
        <button onClick={() => act("fail").catch((error) => say(error.message))}>Fail</button>
        <b>{data.loads}</b><i>{said}</i>
      </p>;
    }"""
    body = show(page, jsx, data=True)
    page.get_by_role("link", name="Audit log").click()
    page.get_by_role("link", name="Chat").click()
    expect(body.locator("b")).to_have_text("1")
    click_inside(body.get_by_text("Add"))
    expect(body.locator("i")).to_have_text("5")
    expect(body.locator("b")).to_have_text("2")
    body.get_by_text("Fail").click()
    expect(body.locator("i")).to_contain_text("it went wrong")

    uncached = show(page, jsx, data=True, no_data_cache=True)
    first = uncached.locator("b").inner_text()
    page.get_by_role("link", name="Audit log").click()
    page.get_by_role("link", name="Chat").click()
    expect(uncached.locator("b")).to_have_text(str(int(first) + 1))


def test_a_library_shares_the_frames_react_and_stays_at_its_locked_version(page, registry, module_bench):
    def publish(version):
        code = f"exports.Badge = () => require('react').useState('badge {version}')[0];"
        scripts = {"postinstall": f"touch {module_bench.folder}/ran"}
        registry.npm("@acme/badge", version, {"index.js": code}, scripts=scripts)

    jsx, libraries = "({ libraries }) => <b><libraries.kit.Badge /></b>", {"kit": "@acme/badge@^1"}
    publish("1.0.0")
    expect(show(page, jsx, libraries=libraries)).to_have_text("badge 1.0.0")
    publish("1.1.0")
    expect(show(page, jsx, libraries=libraries)).to_have_text("badge 1.0.0")
    [lock] = module_bench.home.glob("libraries/*.json")
    assert json.loads(lock.read_text())["packages"]["node_modules/@acme/badge"]["version"] == "1.0.0"
    expect(show(page, jsx, libraries={"kit": "@acme/badge@1.x"})).to_have_text("badge 1.1.0")
    assert not (module_bench.folder / "ran").exists()


def test_a_settings_component_saves_through_its_extension(page):
    jsx = """({ ui, config, updateConfig }) =>
      <ui.Input label="Greeting" value={config.greeting}
        onChange={(event) => updateConfig({ greeting: event.target.value })} />"""
    [component] = draw(page, "probe", {"placement": "settings", "jsx": jsx, "data": True})
    page.get_by_role("link", name="Extensions").click()
    body = inside(page, component)
    expect(body.get_by_label("Greeting")).to_have_value("hello")
    click_inside(body.get_by_label("Greeting"))
    body.get_by_label("Greeting").fill("ahoy")
    body.get_by_role("button", name="Save").click()
    expect(body.get_by_text("Saved", exact=True)).to_be_visible()
    page.reload()
    expect(body.get_by_label("Greeting")).to_have_value("ahoy")


def test_bad_jsx_shows_an_error_in_its_own_place_and_the_page_lives(page, model):
    sources = [
        "() => <b>unclosed",
        "() => { throw new Error('<i>boom</i>') }",
        "42",
        "\ufeff() => <b>fine</b>;\r\n",
    ]
    *broken, fine = draw(page, "probe", *({"jsx": each} for each in sources))
    errors = ("probe: The JSX does not compile", "probe: <i>boom</i>", "probe: The JSX must be a function")
    for component, error in zip(broken, errors, strict=True):
        expect(place_of(page, component).get_by_role("alert")).to_contain_text(error)
    expect(inside(page, fine)).to_have_text("fine")
    model.script("Still here.")
    say(page, "Hello")
    expect(page.locator(".markdown")).to_have_text("Still here.")
