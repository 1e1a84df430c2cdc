"""Plan mode: the model can only read, and the plan that it writes becomes the todo list.

`/plan` switches it on and off, `/plan TASK` plans that task, `/plan go` carries the plan out, and `--plan`
starts in it. Its config's `tools` lists more tool patterns that are safe to offer.
"""

import re

from stockade_sdk import Context, Extension, types

ext = Extension()

MODE = "plan"
READING = ["read", "grep", "find", "ls", "outline", "memory_search"]
INSTRUCTIONS = """\
You are in plan mode: you can read the project but not change it. Study the code that the task touches, and \
ask if something essential is unclear. End your answer with the line "Plan:" and a numbered list of steps, \
one line each, that name the files to change and how to check the result."""

HEADING = re.compile(r"^[#* ]*plan[:* ]*$", re.IGNORECASE | re.MULTILINE)
STEP = re.compile(r"^ ?\d+[.)] +(\S.*)$", re.MULTILINE)

unoffered = False  # a plan has been written, and the user has not been asked about it


def offer_mode(tools: list[str]) -> None:
    behaviour = types.Behaviour(instructions=INSTRUCTIONS, tools=tools)
    ext.mode(types.Mode(name=MODE, label="Plan", description="Read and plan only", behaviour=behaviour))


def steps_in(text: str) -> list[str]:
    """The numbered lines under the last heading that says Plan."""
    parts = HEADING.split(text.replace("\r\n", "\n"))
    section = re.split(r"^#{1,2} ", parts[-1], flags=re.MULTILINE)[0] if len(parts) > 1 else ""
    return list(dict.fromkeys(step.strip()[:1000] for step in STEP.findall(section)))[:200]


async def planning(ctx: Context) -> bool:
    selection = (await ctx.agent.state()).selection
    return selection is not None and selection.mode == MODE


async def carry_out(ctx: Context) -> None:
    steps = [todo.name for todo in await ctx.todos.list() if not todo.completed]
    if not steps:
        await ctx.ui.notify("There is no plan to carry out. Make one with /plan TASK.", "warning")
        return
    await ctx.agent.select(mode="")
    listed = "\n".join(f"- {step}" for step in steps)
    await ctx.agent.send(f"Carry out the plan. Mark each step completed with the todo tool.\n\n{listed}")


offer_mode(READING)
ext.flag("plan", description="Start in plan mode")


@ext.on("project_start")
async def configure(event: types.ProjectStartEvent, ctx: Context) -> None:
    if tools := await ctx.config.get("tools"):
        if not isinstance(tools, list) or not all(isinstance(tool, str) for tool in tools):
            raise ValueError('config.plan.tools must be a list of tool names, such as ["web_search"].')
        offer_mode([*READING, *tools])
        await ext.registered()


@ext.on("session_start")
async def start(event: types.SessionStartEvent, ctx: Context) -> None:
    first = event.reason in ("startup", "resume") and not event.previous_session_id
    if first and await ctx.host.flag("plan"):
        await ctx.agent.select(mode=MODE)


@ext.command("plan")
async def plan(command: types.CommandInvocation, ctx: Context) -> None:
    """Switch plan mode on or off, plan a task, or with `go`, carry the plan out"""
    task = command.arguments.strip()
    if task == "go":
        await carry_out(ctx)
    elif not task and await planning(ctx):
        await ctx.agent.select(mode="")
        await ctx.ui.notify("Plan mode is off.")
    else:
        await ctx.agent.select(mode=MODE)
        await ctx.ui.notify("Plan mode is on: the model can only read.")
        if task:
            await ctx.agent.send(task)


@ext.on("agent_end")
async def keep_plan(event: types.AgentEndEvent, ctx: Context) -> None:
    global unoffered
    if event.stop_reason != "stop" or not event.messages or not await planning(ctx):
        return
    # A sub-agent's answer is not the user's plan.
    if (steps := steps_in(event.messages[-1].text)) and not (await ctx.session.info()).subagent:
        await ctx.todos.set([types.Todo(name=step) for step in steps])
        unoffered = True


@ext.on("agent_settled")
async def offer(event: types.AgentSettledEvent, ctx: Context) -> None:
    global unoffered
    if unoffered:
        unoffered = False
        if await ctx.ui.confirm("Carry out this plan?", "If not now, refine it, then type /plan go."):
            await carry_out(ctx)
