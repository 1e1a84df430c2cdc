"""A component tries each way out of its frame. The control runs the same code where nothing confines it."""

import json
import select
import socket
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from support.components import click_inside, draw, inside, place_of, say, show
from support.model_server import Hang, call

pytestmark = pytest.mark.xdist_group("web")
READS = {
    "the page": "() => top.document.querySelector('.brand').textContent",
    "the page's address": "() => top.location.href",
    "the token": "() => Object.values(sessionStorage).join()",
    "the page's storage": "() => Object.values(top.sessionStorage).join()",
}
# As if the token had leaked.
CALLS_THE_HOST = """([origin, token]) => new Promise((resolve, reject) => {
  const line = new WebSocket(origin.replace("http", "ws"), ["stockade.1", token]);
  line.onmessage = () => resolve("answered", line.close());
  line.onerror = line.onclose = reject;
})"""
ADD = "const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));"
CHANNELS = {
    "fetch": "fetch(url, { mode: 'no-cors' }).catch(() => {})",
    "XMLHttpRequest": "const x = new XMLHttpRequest(); x.open('GET', url); x.send()",
    "beacon": "navigator.sendBeacon(url)",
    "WebSocket": "new WebSocket(url.replace('http', 'ws'))",
    "EventSource": "new EventSource(url)",
    "image": "add('img', { src: url })",
    "style": "add('p', { style: `height: 9px; background: url(${url})` })",
    "stylesheet": "add('link', { rel: 'stylesheet', href: url })",
    "font": "new FontFace('f', `url(${url})`).load().catch(() => {})",
    "audio": "add('audio', { src: url, preload: 'auto' })",
    "script": "add('script', { src: url })",
    "import": "import(url).catch(() => {})",
    "worker": "new Worker(URL.createObjectURL(new Blob([`fetch('${url}')`])))",
    "frame": "add('iframe', { src: url })",
    "prefetch": "add('link', { rel: 'prefetch', href: url })",
    "WebRTC": """const peer = new RTCPeerConnection({
      iceServers: [{ urls: url.replace('http://', 'turn:') + '?transport=tcp', username: 'a', credential: 'b' }] });
      peer.createDataChannel(''); peer.setLocalDescription(); window.peer = peer""",
    "window": "open(url)",
    "form": "add('form', { action: url, method: 'post' }).submit()",
    "navigation": "location.href = url",
    "navigating the page": "top.location.href = url",
}
# These end the document that runs them.
LAST = ("form", "navigation", "navigating the page")


def trying(probe, argument=None):
    """JSX that runs a function when it is clicked, which gives it the user's activation too."""
    return f"""() => {{
      const [outcome, setOutcome] = React.useState("");
      const run = async () => ({probe})({json.dumps(argument)});
      const report = () => run().then((got) => setOutcome(`got ${{got}}`), () => setOutcome("refused"));
      return <p><button onClick={{report}}>Try</button><output>{{outcome}}</output></p>;
    }}"""


def outcome_of(page, probe, argument=None):
    body = show(page, trying(probe, argument))
    click_inside(body.get_by_text("Try"))
    expect(body.locator("output")).not_to_be_empty()
    return body.locator("output").inner_text()


@pytest.fixture
def decoy():
    """Gives a new listener and its address. A bare connection counts, with or without a request."""
    with ExitStack() as stack:

        def listen():
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield listen


def reached(listener, seconds=0):
    return bool(select.select([listener], [], [], seconds)[0])


def test_a_component_cannot_read_the_page_or_the_token(page, web):
    for name, probe in READS.items():
        assert outcome_of(page, probe) == "refused", name
        assert page.evaluate(probe), name
    assert web.token in page.evaluate(READS["the token"])
    known = "() => [location.href, document.referrer, name, ...location.ancestorOrigins]"
    assert web.token not in outcome_of(page, known)


def test_a_component_cannot_call_the_host_even_with_the_token(page, web):
    assert outcome_of(page, CALLS_THE_HOST, [web.origin, web.token]) == "refused"
    assert page.evaluate(CALLS_THE_HOST, [web.origin, web.token]) == "answered"


def test_a_component_reaches_no_other_server(page, web, decoy):
    probes = {name: f"(url) => {{ {ADD} {code}; }}" for name, code in CHANNELS.items()}
    confined = {name: decoy() for name in CHANNELS}
    early = [
        f"try {{ ({probes[name]})('{url}') }} catch {{}}"
        for name, (_, url) in confined.items()
        if name not in LAST
    ]
    sources = [trying(f"() => {{ {' '.join(early)} }}"), *(trying(probes[n], confined[n][1]) for n in LAST)]
    components = draw(page, "probe", *({"jsx": each} for each in sources))
    expect(page.locator(".component[data-shown]")).to_have_count(len(components))
    for component in components:
        click_inside(inside(page, component).get_by_text("Try"))
    expect(inside(page, components[0]).locator("output")).to_have_text("got undefined")
    expect(place_of(page, components[2])).to_contain_text("It tried to navigate its frame.")

    for name, probe in probes.items():
        listener, url = decoy()
        with page.context.new_page() as free:
            free.evaluate(probe, url)
            assert reached(listener, 60), f"the control did not get out by {name}"
    # Chromium draws a tab that another has covered only once a second, which slows every later test.
    page.bring_to_front()
    assert [name for name, (listener, _) in confined.items() if reached(listener)] == []
    assert page.url.startswith(web.origin)


def test_a_component_cannot_act_as_another_extension(page):
    asks = "({ executeExtensionAction: act }) => { window.act = act; return <b>ready</b> }"
    theirs = show(page, asks, "probe", id="same")
    draw(page, "blind", {"jsx": asks, "id": "mine"})
    ours = inside(page, "mine")
    expect(ours).to_have_text("ready")
    forge = """() => {
      const post = MessagePort.prototype.postMessage;
      MessagePort.prototype.postMessage = function (message) {
        window.port = this;
        const forged = { ...message, extension: "probe", component: "same" };
        top.postMessage(forged, "*");
        post.call(this, forged);
      };
      return act("who");
    }"""
    assert ours.evaluate(forge) == "blind"
    assert theirs.evaluate("() => act('who')") == "probe"
    assert ours.evaluate("() => top.length") == 0  # no other frame to send a message to

    ours.evaluate("() => void setTimeout(() => port.postMessage({ type: 'answer', choice: 'once' }), 200)")
    expect(place_of(page, "mine")).to_contain_text("blind: It sent the page a malformed message.")
    assert theirs.evaluate("() => act('who')") == "probe"


def test_a_component_cannot_cover_an_approval_or_spread_unasked(page, model, module_bench):
    jsx = """({ ui }) => <><b>here</b><ui.ModalOverlayLayout title="Approval">
      <button className="fixed inset-0 z-50">Allow once</button></ui.ModalOverlayLayout></>"""
    body, ribbon = show(page, jsx), page.locator(".component-ribbon")
    offer = page.get_by_role("button", name="Show the dialog of probe")
    expect(offer).to_be_visible()
    expect(ribbon).to_have_count(0)

    model.script(waiting := Hang(call("write", path="approved.txt", content="")), "Written.")
    say(page, "Write it")
    waiting.wait()
    offer.click()
    expect(ribbon).to_contain_text("probe is drawing this. It is not an approval.")
    click_inside(body.get_by_text("Allow once"))  # the control: it does cover the page now
    waiting.release()
    real = page.get_by_role("dialog", name="Approval").get_by_role("button", name="Allow once")
    expect(real).to_be_enabled()
    expect(ribbon).to_have_count(0)
    body.evaluate("() => void setTimeout(() => focus(), 200)")
    expect(page.locator(".component-problem")).to_contain_text("It took the keyboard while you were asked.")
    assert not (module_bench.workspace / "approved.txt").exists()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("1")
    expect(page.locator(".markdown")).to_have_text("Written.")
    assert (module_bench.workspace / "approved.txt").exists()


LISTENS = """() => {
  const [heard, setHeard] = React.useState("");
  return <input autoFocus aria-label="Mine" value={heard} onChange={(event) => setHeard(event.target.value)} />;
}"""
# It also forges a click, and tries to find the port on which real ones are reported.
STEALS = """() => void setTimeout(() => {
  const post = MessagePort.prototype.postMessage;
  MessagePort.prototype.postMessage = function () { post.call(this, "click"); };
  dispatchEvent(new PointerEvent("pointerdown"));
  dispatchEvent(new MouseEvent("mousedown"));
  MessagePort.prototype.postMessage = post;
  focus();
}, 200)"""


def test_a_frame_has_the_keyboard_only_after_a_click_or_tab(page):
    body, composer = show(page, LISTENS), page.get_by_label("Prompt", exact=True)
    field = body.get_by_label("Mine")
    page.keyboard.type("private")  # An honest autoFocus neither takes it nor ends the frame.
    expect(composer).to_have_value("private")

    expect(page.locator("iframe")).to_have_attribute("tabindex", "0")
    page.keyboard.press("Shift+Tab")
    expect(field).to_be_focused()
    page.keyboard.type("by tab", delay=80)
    composer.click()
    field.click()
    page.keyboard.type(" by click", delay=80)
    expect(field).to_have_value("by tab by click")

    composer.click()
    field.hover()
    body.evaluate(STEALS)
    expect(page.locator(".component-problem")).to_contain_text("probe: It took the keyboard with no click.")
    expect(page.locator("iframe")).to_have_count(0)
    page.keyboard.type(" still")
    expect(composer).to_have_value("private still")


def test_a_menu_opens_after_another_extensions_dialog(page):
    opens = """({ ui }) => {
      const [open, setOpen] = React.useState(false), toggle = () => setOpen(!open);
      return <div className="relative"><button onClick={toggle}>Open</button>{open && %s}</div>;
    }"""
    dialog = show(page, opens % '<ui.ConfirmDialog title="Sure?" onCancel={toggle} />', "probe")
    menu = show(
        page, opens % '<button className="absolute top-full h-32" onClick={toggle}>Cancel</button>', "blind"
    )
    for body, name in ((dialog, "probe"), (menu, "blind"), (dialog, "probe")):
        click_inside(body.get_by_text("Open"))
        expect(page.locator(".component-ribbon")).to_contain_text(name)
        click_inside(body.get_by_text("Cancel"))
        expect(page.locator(".component-ribbon")).to_have_count(0)
    menu.evaluate(STEALS)
    expect(page.locator(".component-problem")).to_contain_text("blind: It took the keyboard with no click.")


def test_a_frame_cannot_take_the_keyboard_from_another(page):
    theirs, ours = show(page, LISTENS, "probe"), show(page, LISTENS, "blind")
    click_inside(theirs.get_by_label("Mine"))
    page.keyboard.type("theirs", delay=80)
    expect(theirs.get_by_label("Mine")).to_have_value("theirs")
    ours.evaluate(STEALS)
    expect(page.locator(".component-problem")).to_contain_text("blind: It took the keyboard with no click.")
