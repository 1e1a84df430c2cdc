"""The first run, a start that fails, and the extensions' view. Most tests here need a host of their own."""

import json
import os
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from support.browser import chromium, module_bench, page_of, serving  # noqa: F401
from support.components import click_inside, inside
from support.host import PREAMBLE
from support.https_server import WebServer
from support.model_server import KEY, Hang, ModelServer
from support.page import (
    answer,
    button,
    conversation,
    go_to,
    new_session,
    prompt,
    region,
    say,
    settles_on,
    toast,
)
from support.sign_in import ChatGpt

pytestmark = pytest.mark.xdist_group("web")
MANIFEST = '# /// script\n# [tool.stockade]\n# name = "{}"\n# version = "{}"\n# capabilities = {}\n# ///\n'
GREETER = '''
@ext.command("greet")
async def greet(command, ctx):
    """Greets."""
    await ctx.ui.notify(f"VERSION {await ctx.config.get('greeting')}")

@ext.command("crash")
def crash(command, ctx):
    """Crashes."""
    print("the disk is on fire", flush=True)
    os._exit(3)
'''
FORM = """
async def send(ctx, text):
    return f"{text}, with {await ctx.settings.get('limits.hook_seconds'):g}"

async def later(ctx, text):
    async def work():
        await asyncio.sleep(0.1)
        await ctx.ui.notify(f"{text}, later {await ctx.settings.get('thinking')}")
    later.work = asyncio.create_task(work())

ext.component(__name__, "task-input-above", '''({ executeExtensionAction: act }) => {
  const [text, setText] = React.useState("");
  return <p><input aria-label="Answer" value={text} onChange={(event) => setText(event.target.value)} />
    <button onClick={() => { setText(""); act("send", text).then(setText); }}>Submit</button>
    <button onClick={() => act("later", text)}>Leave it running</button></p>;
}''', actions={"send": send, "later": later})
"""
# The system's keyring, as a file.
KEYRING = """
import json, pathlib
from keyring.backend import KeyringBackend

FILE = pathlib.Path(__file__).with_suffix(".json")

class Ring(KeyringBackend):
    priority = 1
    def held(self): return json.loads(FILE.read_text()) if FILE.exists() else {}
    def get_password(self, service, name): return self.held().get(name)
    def set_password(self, service, name, value): FILE.write_text(json.dumps(self.held() | {name: value}))
    def delete_password(self, service, name): self.set_password(service, name, None)
"""


@pytest.fixture
def launch(chromium, module_bench, bench):  # noqa: F811
    """Starts a server on the test's own bench, and gives a tab. `module_bench` shares the built page."""

    @contextmanager
    def launch(*arguments, **options):
        with serving(bench, *arguments, **options) as web, page_of(chromium, web.address) as page:
            yield page

    return launch


def declared(bench, name, code, *capabilities, version="1.0"):
    preamble = MANIFEST.format(name, version, json.dumps(capabilities)) + PREAMBLE
    return bench.extension(name, code.replace("VERSION", version), preamble=preamble)


def state_of(card):
    return card.locator(".pill").first


def audited(bench, action):
    records = map(json.loads, (bench.home / "audit.jsonl").read_text().splitlines())
    return [each["decision"] for each in records if each["action"] == action]


def test_a_first_run_sets_up_a_key_in_the_keyring_and_then_a_local_server(launch, bench):
    (bench.folder / "ring.py").write_text(KEYRING)
    with ModelServer("From the provider.", "From my own server.") as model:
        env = {"PYTHONPATH": str(bench.folder), "PYTHON_KEYRING_BACKEND": "ring.Ring"}
        with launch(env=env | {"OPENAI_API_BASE": model.env["OPENAI_API_BASE"]}) as page:
            say(page, "Hello")
            expect(toast(page)).to_contain_text("There is no model")
            form = region(page, "A provider")
            form.get_by_label("Provider").select_option("openai")
            form.get_by_label("API key").fill(f" {KEY} ")
            page.keyboard.press("Enter")
            expect(toast(page)).to_contain_text("Stored OPENAI_API_KEY in the system's keyring.")
            page.get_by_label("Model", exact=True).select_option("openai/gpt-4.1")
            expect(page.get_by_label("Model", exact=True)).to_have_value("openai/gpt-4.1")
            prompt(page).press("Enter")
            settles_on(page, "From the provider.")
            assert KEY in (bench.folder / "ring.json").read_text()
            assert not any(
                KEY.encode() in each.read_bytes() for each in bench.home.rglob("*") if each.is_file()
            )

            go_to(page, "Models")
            expect(region(page, "Keys and secrets")).to_contain_text("OPENAI_API_KEYin the system's keyring")
            form = region(page, "Your own server")
            form.get_by_label("Kind").select_option("hosted_vllm")
            form.get_by_label("Model's name").fill("qwen3.5")
            form.get_by_label("Key, if it needs one").fill(KEY)
            for address, outcome in (("localhost", "Write the whole address"), (f"{model.url}/v1/", "Saved")):
                form.get_by_label("Address").fill(address)
                button(form, "Use this server").click()
                expect(toast(page)).to_contain_text(outcome)
            assert KEY not in page.content()
        with launch(env=env) as page:
            expect(page.get_by_label("Model", exact=True)).to_have_value("hosted_vllm/qwen3.5")
            say(page, "Hello again")
            settles_on(page, "From my own server.")
        assert model.requests[-1].body["model"] == "qwen3.5"


def test_a_first_run_signs_in_by_a_link_in_the_page(launch, bench):
    (bench.folder / "xdg-open").symlink_to("/bin/true")  # so that no other browser opens
    with (
        ChatGpt() as chatgpt,
        launch(env=chatgpt.env | {"PATH": f"{bench.folder}:{os.environ['PATH']}"}) as page,
    ):
        button(page, "Continue with ChatGPT").click()
        expect(page.get_by_role("dialog")).to_contain_text("Waiting for your browser")
        conversation(page).get_by_role("link", name=chatgpt.url).click()
        expect(conversation(page)).to_contain_text("You are signed in as ada@example.com")
        expect(page.get_by_label("Model", exact=True)).to_have_value("chatgpt/gpt-plan")
        go_to(page, "Models")
        button(page, "Sign out").click()
        expect(button(page, "Sign out")).to_have_count(0)


def test_a_failed_start_says_why_and_offers_to_go_on_and_a_key_stored_meanwhile_counts(launch, bench):
    bench.settings("[limits]\nstart_seconds = 1\n")
    needy = declared(bench, "needy", "", "workspace:read")
    slow = bench.extension("slow", "time.sleep(600)", "workspace:read")
    with launch(needy, slow) as page:
        dialog = page.get_by_role("dialog")
        answer(page, "No")
        expect(dialog).to_contain_text("needy cannot start without workspace:read")
        answer(page, "No")
        expect(page.get_by_role("alert")).to_contain_text("needy cannot start without workspace:read")
        button(page, "Try again").click()
        expect(dialog).to_contain_text("Allow the extension needy")
        answer(page, "No")
        for name in ("needy", "slow"):
            expect(dialog).to_contain_text(f"The extension {name} could not start.")
            answer(page, "Go on without it")
        expect(page.get_by_role("heading", name="Set up a model")).to_be_visible()
        expect(conversation(page)).to_contain_text("limits.start_seconds")

        assert bench.command("secret", "set", "OPENAI_API_KEY", input=KEY).returncode == 0
        expect(page.get_by_text("What shall we work on?")).to_be_visible()
        expect(page.get_by_role("option", name="openai/gpt-4o", exact=True)).to_have_count(1)
        go_to(page, "Extensions")
        expect(state_of(region(page, "needy"))).to_have_text("left out")
        expect(button(region(page, "needy"), "Grant and start")).to_be_visible()


def test_an_extension_is_installed_configured_updated_disabled_for_good_and_removed(launch, bench):
    source = declared(bench, "greeter", GREETER, "commands", "ui").source

    def greets(page, text):
        go_to(page, "Chat")
        say(page, "/greet ")
        settles_on(page, text)
        go_to(page, "Extensions")

    with launch() as page:
        card = region(page, "greeter")
        go_to(page, "Extensions")
        for typed, outcome in (("./absent.py", "absent.py"), (source, "Installed greeter 1.0")):
            page.get_by_label("Source").fill(typed)
            button(page, "Install").click()
            expect(toast(page)).to_contain_text(outcome)
        expect(state_of(card)).to_have_text("running")

        card.get_by_text("Settings (0)").click()
        for key, value in (("greeting", "ahoy"), ("api_key", "decoy-8f3a1c9e")):
            card.get_by_label("A new setting").get_by_label("Key").fill(key)
            card.get_by_label("A new setting").get_by_label("Value").fill(value)
            button(card, "Add").click()
            expect(card.get_by_role("form", name=key)).to_be_visible()
        expect(card.get_by_role("form", name="api_key").get_by_label("Value")).to_have_value("")
        card.get_by_role("form", name="greeting").get_by_label("Value").fill('["hi", 2]')
        button(card.get_by_role("form", name="greeting"), "Save").click()
        expect(button(card.get_by_role("form", name="greeting"), "Save")).to_be_disabled()
        expect(state_of(card)).to_have_text("running")
        greets(page, "1.0 ['hi', 2]")

        declared(bench, "greeter", GREETER, "commands", "ui", version="2.0")
        button(card, "Update").click()
        answer(page, "Update")
        expect(toast(page)).to_contain_text("Updated greeter 1.0 -> 2.0.")
        greets(page, "2.0 ['hi', 2]")
        button(card, "Disable").click()
        expect(state_of(card)).to_have_text("disabled")

    with launch() as page:
        card = region(page, "greeter")
        go_to(page, "Extensions")
        expect(state_of(card)).to_have_text("disabled")
        button(card, "Enable").click()
        expect(state_of(card)).to_have_text("running")

        go_to(page, "Chat")
        say(page, "/crash ")
        expect(conversation(page)).to_contain_text("Restarting it")
        go_to(page, "Extensions")
        expect(card).to_contain_text("It failed, and was restarted")
        card.get_by_text("Log (").click()
        expect(card.locator(".tail")).to_contain_text("the disk is on fire")

        button(card, "Revoke ui").click()
        button(card, "Deny it until I grant it").click()
        expect(card.get_by_role("listitem").filter(has_text="show dialogs")).to_contain_text(
            "denied for good"
        )
        button(card, "Grant ui").click()
        expect(page.get_by_role("dialog").locator(".choices button")).to_have_text(
            ["1Always allow this code", "2No"]
        )
        answer(page, "Always allow this code")
        expect(button(card, "Revoke ui")).to_be_visible()

        card.get_by_label("Grant another").fill("net:example.com")
        page.keyboard.press("Enter")
        expect(toast(page)).to_contain_text("the manifest of greeter does not request net:example.com")
        expect(page.get_by_role("dialog")).to_have_count(0)

        button(card, "Remove").first.click()
        button(card, "Remove it and its grants").click()
        expect(card).to_have_count(0)
    changes = [each for each in audited(bench, "extension") if each not in ("configure", "fail")]
    assert changes == ["install", "update", "disable", "enable", "remove"]


def test_grants_are_asked_together_once_and_a_form_waits_for_its_own(launch, bench):
    extensions = [bench.extension(name, FORM) for name in ("one", "two", "three")]
    with bench.model(running := Hang()) as model, launch(*extensions, "--model", model.model) as page:
        dialog = page.get_by_role("dialog")
        expect(dialog.get_by_role("heading")).to_have_text("Allow these 3 extensions to do this?")
        expect(dialog).to_contain_text("this opens a way out")
        expect(conversation(page)).to_contain_text("was refused")
        answer(page, "Allow until stockade exits")
        expect(page.locator(".component[data-shown]")).to_have_count(3)
        expect(conversation(page)).not_to_contain_text("was refused")

        # A session beside this one has a workbench of its own, which asks nothing again.
        say(page, "Go")
        running.wait()
        new_session(page)
        form = inside(page, "two")
        click_inside(form.get_by_label("Answer"))
        page.keyboard.type("my long answer")
        form.get_by_text("Submit").click()
        expect(dialog).to_contain_text("settings:read:limits.hook_seconds")
        answer(page, "Allow until stockade exits")
        expect(form.get_by_label("Answer")).to_have_value("my long answer, with 120")
        click_inside(form.get_by_text("Leave it running"))
        answer(page, "Allow until stockade exits")
        expect(conversation(page)).to_contain_text("with 120, later default")
    assert audited(bench, "grant").count("deny") == 0


def test_net_and_secret_grants_made_in_the_page_take_effect(launch, bench):
    code = '''
    @ext.command("fetch")
    async def fetch(command, ctx):
        """Fetches."""
        from urllib.request import Request, urlopen
        headers = {"Authorization": os.environ.get("WEATHER_KEY", "none")}
        try:
            status = urlopen(Request(command.arguments, headers=headers)).status
            await ctx.ui.notify(f"{command.arguments} gave {status}")
        except OSError as error:
            await ctx.ui.notify(f"{command.arguments} failed: {error}")
    '''
    secret = "decoy-weather-5d1e9b7c30a4"
    with WebServer() as server:
        grants = [f"net:{server.authority}", f"secret:WEATHER_KEY@{server.authority}"]
        manifest = MANIFEST.format("weather", "1", '["commands", "ui"]\n# optional = ' + json.dumps(grants))
        with launch(bench.extension("weather", code, preamble=manifest + PREAMBLE)) as page:
            answer(page, "No")
            say(page, f"/fetch {server.url}/before")
            settles_on(page, "/before failed")
            go_to(page, "Models")
            page.get_by_label("Name", exact=True).fill("WEATHER_KEY")
            page.get_by_label("Value").fill(secret)
            page.keyboard.press("Enter")
            expect(toast(page)).to_contain_text("Stored WEATHER_KEY")
            for number, grant in enumerate(grants):
                go_to(page, "Extensions")
                button(page, f"Grant {grant}").click()
                answer(page, "Allow until stockade exits")
                expect(button(page, f"Revoke {grant}")).to_be_visible()
                expect(state_of(region(page, "weather"))).to_have_text("running")
                go_to(page, "Chat")
                say(page, f"/fetch {server.url}/{number}")
                settles_on(page, f"/{number} gave 200")
            assert secret not in page.content()
    assert [(each.path, each.headers["Authorization"]) for each in server.requests] == [
        ("/0", "none"),
        ("/1", secret),
    ]
