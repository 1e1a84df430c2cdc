import pytest

from stockade.base.errors import Refused
from stockade_protocol import pb
from support.aiderdesk import aiderdesk_extension, desk
from support.model_server import call

OBSERVED = [
    "ProjectStarted",
    "TaskPrepared",
    "TaskInitialized",
    "PromptStarted",
    "AgentStarted",
    "AgentStepStarted",
    "OptimizeMessages",
    "ImportantReminders",
    "ResponseCompleted",
    "AgentStepFinished",
    "AgentFinished",
    "PromptFinished",
    "TaskClosed",
    "ProjectStopped",
]


async def test_an_observer_needs_no_grant_and_hears_a_run_in_aiderdesks_order(bench):
    hear = "const hear = (text) => fs.appendFileSync(`${__dirname}/heard`, `${text}\\n`);"
    members = "\n".join(f'async on{name}() {{ hear("{name}"); }}' for name in OBSERVED)
    members += """
        onLoad(context) { for (const name of ["second", "first"]) context.addDisposable(() => () => hear(name)); }
        onUnload() { hear("Unload"); }
        async onResponseChunk({ chunk }, context) { context.log(`chunk ${chunk.chunk}`); }
    """
    async with desk(bench, aiderdesk_extension(bench, members, before=hear)) as d:
        await d.prompt("Go", "Hello")
        assert not d.refused
    [heard] = bench.home.rglob("heard")
    assert heard.read_text().split() == [*OBSERVED, "first", "second", "Unload"]
    assert "[info] chunk H" in next(bench.home.rglob("log.txt")).read_text()
    assert not bench.notices


async def test_what_handlers_change_reaches_the_model(bench):
    members = """
        async onPromptStarted({ prompt }) { return prompt === "stop" ? { blocked: true } : { prompt: `${prompt}!` }; }
        async onRuleFilesRetrieved({ files }) { return { files: [...files, { path: "more.md" }] }; }
        async onPromptTemplate({ name, data }) {
          if (name === "workflow") return { prompt: `Use ${data.toolConstants.POWER_TOOL_GLOB}.` };
          if (name === "system-prompt") return { prompt: `${data.workflow} ${data.rulesFiles}` };
        }
        async onAgentStarted({ systemPrompt, contextMessages }) {
          const added = [{ id: "u", role: "user", content: "Before" }, { id: "a", role: "assistant", content: "OK" }];
          return {
            systemPrompt: `${systemPrompt} Be brief.`,
            contextMessages: [...added, ...contextMessages],
            modelCallSettings: { temperature: 0.25, maxOutputTokens: 77 },
            skillsToActivate: ["none"],
          };
        }
        async onToolsetCreated({ tools }) {
          delete tools["power---bash"];
          tools["power---file_read"].description = "Reads.";
        }
        async onOptimizeMessages({ optimizedMessages }) {
          for (const { role, content } of optimizedMessages) if (role === "tool") content[0].output.value = "short";
        }
        async onImportantReminders() { return { remindersContent: "Mind the gap." }; }
        async onResponseCompleted({ response }) {
          return { response: { ...response, content: response.content.toUpperCase() } };
        }
        async onFilesAdded({ files }) { return { files: files.filter(({ path }) => !path.endsWith("a.txt")) }; }
    """
    for name, text in {"AGENTS.md": "Rule one.", "more.md": "Rule two.", "a.txt": "long"}.items():
        (bench.workspace / name).write_text(text)
    async with desk(bench, aiderdesk_extension(bench, members, "session:write", "workspace:read")) as d:
        await d.enter("/add a.txt AGENTS.md")
        last = await d.prompt("Go", call("read", path="a.txt"), "quiet")
        assert d.host.agent.session.messages[-1].content[0].text == "QUIET"
        with pytest.raises(Refused, match="onPromptStarted"):
            await d.enter("stop")
        assert len(d.server.requests) == 2
    assert last.system.startswith("Use find.")
    assert all(text in last.system for text in ("Rule one.", "Rule two.", "Be brief."))
    texts = [turn.text for turn in last.messages]
    assert texts.index("Before") + 1 == texts.index("OK")
    assert "Go!" in last.prompt
    assert "Mind the gap." in last.prompt
    assert last.result.text == "short"
    assert "long" not in "".join(texts)
    assert "bash" not in last.tools
    assert last.tools["read"]["description"] == "Reads."
    assert last.body["temperature"] == 0.25
    assert "does not support changing skillsToActivate in onAgentStarted" in bench.notices


async def test_it_offers_commands_modes_agents_and_skills(bench):
    members = """
        getModes() { return [{ name: "review", label: "Review" }]; }
        getTools(_, mode) { return mode === "review" ? [tool("verdict", () => "fine")] : []; }
        getSkills() { return [{ name: "knots", description: "Ties knots", content: "Over, then under." }]; }
        getAgents() {
          return [
            {
              id: "lead", name: "Lead", customInstructions: "You lead.", enabledSubagentIds: ["scout"],
              toolApprovals: { "power---file_write": "never" },
              toolSettings: { "power---bash": { deniedPattern: "rm .*;chmod .*" } },
              minTimeBetweenToolCalls: 5,
            },
            ...["scout", "spy"].map((id) => ({ id, name: id, subagent: { enabled: true, systemPrompt: `You ${id}.` } })),
          ];
        }
        getCommands() {
          const execute = (words, context) => context.getTaskContext().runPrompt(words.join("|"));
          return [{ name: "my:ask", description: "Asks", execute }];
        }
        async onCommandExecuted({ command }) { return { command: `${command} more` }; }
        async onSubagentStarted({ prompt }) { return { prompt: `${prompt} Quickly.` }; }
        async onSubagentFinished({ resultMessages }) {
          return { resultMessages: [{ role: "assistant", content: `${resultMessages.at(-1).content} Checked.` }] };
        }
    """
    async with desk(bench, aiderdesk_extension(bench, members, "session:write")) as d:
        asked = await d.prompt('/my:ask one "two words"')
        assert asked.prompt == "one|two words|more"
        assert "verdict" not in asked.tools
        assert (await d.call("activate_skill", skill="knots")).text == "Over, then under."

        await d.host.agent.select(pb.Selection(mode="review", profile="lead"))
        led = await d.prompt("Go", call("subagent", profile="scout", prompt="Look."), "Found.", "Done.")
        scouting = d.server.requests[-2]
        assert "verdict" in led.tools
        assert "write" not in led.tools
        assert "You lead." in led.system
        assert (scouting.system[:10], scouting.prompt) == ("You scout.", "Look. Quickly.")
        assert "Found. Checked." in led.result.text
        assert "only these sub-agents: scout" in (await d.call("subagent", profile="spy", prompt="x")).text
        assert "denies commands that match rm .*" in (await d.call("bash", command="rm a")).text
    assert "does not support its minTimeBetweenToolCalls" in bench.notices


async def test_a_task_is_updated_when_its_work_starts_and_ends(bench):
    members = """
        states = [];
        async onTaskUpdated({ task }) { this.states.push(task.state); }
        getTools() { return [tool("states", () => this.states)]; }
    """
    async with desk(bench, aiderdesk_extension(bench, members)) as d:
        await d.prompt()
        assert (await d.call("states")).json == ["IN_PROGRESS", "READY_FOR_REVIEW"]
