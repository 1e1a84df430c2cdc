/** What the extension offers: tools, skills, commands, modes and agents. Its lists may change at any time. */

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type Context, type Handle, type Json, ToolError, ToolResult, type types } from "stockade-sdk";
import { stringifyJson } from "stockade-sdk/adapter";
import { ask, report } from "stockade-sdk/scope";
import { hostCall, hostResult, replaced, showCall, showOutput, theirName } from "./calls.ts";
import { listComponents } from "./components.ts";
import { extensionContext } from "./context.ts";
import { ext, instance } from "./instance.ts";
import { forTask, holds, own, project, refreshProject, type Task } from "./mirror.ts";
import { hostProfile, nameWhatIsLeftOut, showProfile } from "./profiles.ts";
import { listProviders } from "./providers.ts";

export interface Offer {
  name: string;
  /** It is registered again when this changes. */
  identity: unknown;
  register(): Handle;
}

const registered = new Map<string, { identity: string; handle?: Handle }>();

function toolsFor(task: Task | undefined): Json[] {
  const context = extensionContext(task);
  const tools =
    instance.getTools?.(context, task?.mode ?? "agent", task?.profile ?? showProfile({}, undefined)) ?? [];
  const skills: Json[] = instance.getSkills?.(context) ?? [];
  return skills.length ? [...tools, skillTool(skills)] : tools;
}

/** The host's skills are files in an extension's code, and these may be neither. */
function skillTool(skills: Json[]): Json {
  const listed = skills.map(({ name, description }) => `\n- ${name}: ${description}`).join("");
  const skill = { type: "string", enum: [...new Set(skills.map(({ name }) => name))] };
  return {
    name: "activate_skill",
    description: `Loads a skill's instructions. Use it when the work matches one of these:${listed}`,
    inputSchema: { type: "object", properties: { skill }, required: ["skill"] },
    execute(input: Json) {
      const { content, dirPath } = skills.find(({ name }) => name === input.skill);
      return content ?? readFile(join(dirPath, "SKILL.md"), "utf8");
    },
  };
}

function callable(): Json {
  const execute = (toolName: string) => async (given: Json) => {
    const call = hostCall(toolName, given);
    return showOutput(call.name, await ask((ctx) => ctx.tools.call(call)));
  };
  const names = project.tools.flatMap(({ spec, active }) => (spec && active ? [theirName(spec.name)] : []));
  return Object.fromEntries(names.map((name) => [name, { execute: execute(name) }]));
}

async function runTool(task: Task, name: string, input: Json, ctx: Context): Promise<Json> {
  const tool = toolsFor(task).find((each) => each.name === name);
  if (!tool) throw new ToolError(`${name} is not offered in this mode, or to this profile.`);
  return tool.execute(input, ctx.signal, extensionContext(task), callable());
}

function toolOffer({ name, description, inputSchema }: Json): Offer {
  const execute = (input: Json, ctx: Context) =>
    forTask(ctx, async (task) => new ToolResult(hostResult(name, await runTool(task, name, input, ctx))));
  const options = { target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } };
  return {
    name: `tool ${name}`,
    identity: [description, inputSchema?.["~standard"]?.jsonSchema?.input(options) ?? inputSchema],
    register: () => ext.tool({ name, description, inputSchema, execute }),
  };
}

/** It keeps the built-in tool's name and schema, which every guard and rule expects. */
function replacementOffer({ name: theirs, inputSchema: schema }: Json, spec: types.ToolSpec): Offer {
  const { name, description, inputSchema, promptSnippet } = spec;
  const execute = (given: Json, ctx: Context) =>
    forTask(ctx, async (task) => {
      let result = hostResult(name, undefined);
      for (const input of showCall(name, given).inputs) {
        result = hostResult(name, await runTool(task, theirs, await schema.parseAsync(input), ctx));
        if (result.isError) break;
      }
      return new ToolResult(result);
    });
  return {
    name: `tool ${theirs}`,
    identity: name,
    register: () => ext.tool({ name, description, inputSchema, promptSnippet, override: true, execute }),
  };
}

function toolOffers(tool: Json): Offer[] {
  const name = replaced(tool.name);
  if (!name) return [toolOffer(tool)];
  // The host's tools are known once the session has started.
  const spec = project.tools.find((each) => each.spec?.name === name)?.spec;
  return spec ? [replacementOffer(tool, spec)] : [];
}

function commandOffer({ name, description, arguments: given = [] }: Json): Offer {
  const list = given.map(({ description, required, options }: Json) => ({ description, required, options }));
  const execute = ({ words }: { words: string[] }, ctx: Context) =>
    forTask(ctx, async (task) => {
      await refreshProject();
      const context = extensionContext(task);
      await instance
        .getCommands(context)
        .find((each: Json) => each.name === name)
        .execute(words, context);
      await offer(task);
    });
  return {
    name: `command ${name}`,
    identity: [description, list],
    register: () => ext.command({ name, description, arguments: list, execute }),
  };
}

function listOffers(task: Task | undefined): Offer[] {
  const context = extensionContext(task);
  const tools = toolsFor(task);
  const modes: Json[] = instance.getModes?.(context) ?? [];
  const agents: Json[] = instance.getAgents?.(context) ?? [];
  const providers = project.providers.map(({ id }) => id);
  own.tools = new Set(tools.map(({ name }) => name));
  own.modes = new Set(modes.map(({ name }) => name));
  own.agents = new Map(agents.map((agent) => [hostProfile(agent, providers).name, agent]));
  return [
    ...tools.flatMap(toolOffers),
    ...(instance.getCommands?.(context) ?? []).map(commandOffer),
    ...modes.map(({ name, label, description, icon }) => ({
      name: `mode ${name}`,
      identity: [label, description, icon],
      register: () => ext.mode({ name, label, description, icon }),
    })),
    ...agents.map((agent) => {
      nameWhatIsLeftOut(agent);
      const profile = hostProfile(agent, holds("model") ? providers : []);
      return { name: `agent ${profile.name}`, identity: profile, register: () => ext.profile(profile) };
    }),
  ];
}

/** Brings the host's registrations into line with what the extension lists now. */
export async function offer(task?: Task): Promise<void> {
  const offers = new Map(
    [...listOffers(task), ...listComponents(task), ...(await listProviders(task))].map((each) => [
      each.name,
      each,
    ]),
  );
  for (const [name, { handle }] of registered) {
    if (offers.has(name)) continue;
    handle?.dispose();
    registered.delete(name);
  }
  let changed = false;
  for (const [name, each] of offers) {
    const identity = stringifyJson(each.identity);
    if (registered.get(name)?.identity === identity) continue;
    changed = true;
    try {
      registered.set(name, { identity, handle: each.register() });
    } catch (error) {
      registered.set(name, { identity });
      report(`The ${name} was left out`, error);
    }
  }
  // The host tells the user of any that it refuses.
  if (task && changed) await ext.registered().catch(() => {});
}
