/** One run of the extension's factories: the `pi` object, and all that is registered through it. */

import { setImmediate as nextTurn } from "node:timers/promises";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import {
  CapabilityDenied,
  type Context,
  type Extension,
  type Handle,
  type Json,
  ToolResult,
} from "stockade-sdk";
import { lacking } from "stockade-sdk/access";
import { logStack } from "stockade-sdk/adapter";
import { ask, flushed, invoked, report, write } from "stockade-sdk/scope";
import { bus } from "./bus.ts";
import { context, perishable } from "./context.ts";
import { TRANSLATIONS, type Translation } from "./events.ts";
import { exec } from "./exec.ts";
import { hostContent, plain, textAndImages } from "./messages.ts";
import { forget, isCurrent, listTools, mirror, refresh, toolAdded, want } from "./mirror.ts";
import { explain } from "./modules.ts";
import { hostModel, hostThinking, piThinking, swapTool } from "./names.ts";
import { providers } from "./providers.ts";
import { renderTool, setRenderer } from "./renderers.ts";
import * as session from "./session.ts";

const BUILT_IN_TOOLS = ["read", "write", "edit", "bash", "grep", "find", "ls"];
// These take no reply, and come too fast for the mirror to be refreshed for each.
const STREAMS = /^(message_(start|update)|tool_execution_)/;
const GUARDS = /^tool_(call|result)$/;
const COMMAND_SOURCES: Json = { extension: "extension", template: "prompt", skill: "skill" };

const prepared = new Set<unknown>();

function sourceInfo(extension: string): Json {
  const source = extension ? "local" : "builtin";
  return { path: extension || "<builtin>", source, scope: "temporary", origin: "top-level" };
}

/** Runs a command, a shortcut or a tool. */
function handle<T>(ctx: Context, work: () => T): Promise<Awaited<T>> {
  return invoked(ctx, async () => {
    await isCurrent(ctx);
    await refresh();
    return await work();
  });
}

export class Instance {
  /** The adapter hooks `session_start` itself, since a new session means a new instance. */
  readonly onStart: ((event: Json) => Promise<unknown>)[] = [];
  readonly #ext: Extension;
  readonly #handles = new Map<unknown, Handle>();
  readonly #described = new Map<string, Json>();

  constructor(ext: Extension) {
    this.#ext = ext;
  }

  dispose(): void {
    for (const each of this.#handles.values()) each.dispose();
  }

  /** In Pi, a name that is registered again is replaced. */
  #keep(register: () => Handle, key: unknown = Symbol()): void {
    this.#handles.get(key)?.dispose();
    this.#handles.set(key, register());
  }

  #on(type: string, handler: Json): void {
    const translation: Translation | undefined = Object.hasOwn(TRANSLATIONS, type)
      ? (TRANSLATIONS as Json)[type]
      : undefined;
    if (!translation) {
      console.error(`Pi 0.82 has no event "${type}", so its handler will never run.`);
      return;
    }
    const run = async (event: Json = {}) => handler(Object.assign(event, { type }), context());
    const answer = (event: Json) => translation.translate(event, run);
    if (type === "session_start") {
      this.onStart.push(answer);
      return;
    }
    if (translation.prepare && !prepared.has(translation.prepare)) {
      prepared.add(translation.prepare);
      translation.prepare(this.#ext);
    }
    const hook = async (event: Json, ctx: Context) => {
      if (!(await isCurrent(ctx)) && !GUARDS.test(type)) return undefined;
      if (STREAMS.test(type))
        return answer(event).catch((error) => report(`Its ${type} handler failed`, error));
      return invoked(ctx, async () => {
        // The stream events that came first are still waiting for their turn.
        await nextTurn();
        await refresh();
        return answer(event);
      });
    };
    this.#keep(() => this.#ext.on(translation.from, hook as Json));
  }

  #registerTool(tool: Json): void {
    const { name, description = "", promptSnippet, promptGuidelines } = tool;
    const inputSchema = { type: "object", ...plain(tool.parameters) };
    const spec = { name, description, promptSnippet, promptGuidelines, inputSchema };
    const execute = (input: Json, ctx: Context, { id }: { id: string }) =>
      handle(ctx, async () => {
        let shown = "";
        // Pi's updates each hold all the output so far.
        const onUpdate = (partial: Json) => {
          const { text } = textAndImages(partial?.content);
          ctx.progress(text.startsWith(shown) ? text.slice(shown.length) : `\n${text}`);
          shown = text;
        };
        try {
          const given = tool.prepareArguments ? tool.prepareArguments(input) : input;
          const { content, details, terminate } = await tool.execute(
            id,
            given,
            ctx.signal,
            onUpdate,
            context(),
          );
          return new ToolResult({ content: hostContent(content), details: plain(details), terminate });
        } catch (error) {
          if (error instanceof CapabilityDenied) throw error;
          logStack(error);
          await flushed();
          return new ToolResult({ content: [explain(error), ...lacking()].join("\n"), isError: true });
        }
      });
    const options = {
      sequential: tool.executionMode === "sequential",
      override: BUILT_IN_TOOLS.includes(name),
    };
    this.#keep(() => this.#ext.tool({ ...spec, ...options, execute }), `tool ${name}`);
    this.#described.set(name, tool);
    toolAdded(name, () => {
      if (tool.renderCall || tool.renderResult) this.#keep(() => renderTool(tool), `renderer ${name}`);
    });
    const known = {
      spec: { ...spec, ...options, name: swapTool(name) },
      extension: "self",
      active: true,
    } as Json;
    if (!mirror.tools.some((each) => each.spec.name === known.spec.name)) mirror.tools.push(known);
  }

  #registerCommand(name: string, { description, handler, getArgumentCompletions }: Json): void {
    const execute = (command: Json, ctx: Context) => {
      forget();
      return handle(ctx, () => handler(command.arguments, context()));
    };
    const complete = async (command: Json) =>
      ((await getArgumentCompletions(command.arguments)) ?? []).map(
        ({ value, label, description }: Json) => ({
          value,
          description: description ?? (label === value ? "" : label),
        }),
      );
    const command = { name, description, execute, complete: getArgumentCompletions && complete };
    this.#keep(() => this.#ext.command(command), `command ${name}`);
  }

  #registerFlag(name: string, { description, type, default: given }: Json): void {
    if (!mirror.flags.has(name)) mirror.flags.set(name, given);
    mirror.unreadFlags.add(name);
    const flag = { name, description, default: given ?? (type === "string" ? null : false) };
    this.#keep(() => this.#ext.flag(flag), `flag ${name}`);
  }

  #setActiveTools(given: string[]): void {
    const names = given.map(swapTool);
    for (const tool of want("tools").tools) tool.active = names.includes(tool.spec.name);
    write("pi.setActiveTools", async (ctx) => {
      // A tool that was registered just now has to be there first. Pi ignores a name that is not.
      await this.#ext.registered().catch(() => {});
      const tools = await listTools(ctx);
      const differs = tools.some(({ spec, active }) => active !== names.includes(spec.name));
      const known = tools.map(({ spec }) => spec.name).filter((name) => names.includes(name));
      if (differs) await ctx.tools.setActive({ names: known });
    });
  }

  api(): Json {
    return perishable({
      on: (type: string, handler: Json) => this.#on(type, handler),
      registerTool: (tool: Json) => this.#registerTool(tool),
      registerCommand: (name: string, options: Json) => this.#registerCommand(name, options),
      registerShortcut: (key: string, { description, handler }: Json) => {
        const execute = (ctx: Context) => handle(ctx, () => handler(context()));
        this.#keep(() => this.#ext.shortcut({ key, description, execute }), `shortcut ${key}`);
      },
      registerFlag: (name: string, options: Json) => this.#registerFlag(name, options),
      getFlag: (name: string) => mirror.flags.get(name),
      registerMessageRenderer: (type: string, renderer: Json) => setRenderer(type, "message", renderer),
      registerEntryRenderer: (type: string, renderer: Json) => setRenderer(type, "entry", renderer),
      registerProvider: providers.registerProvider,
      unregisterProvider: providers.unregisterProvider,
      sendMessage: session.sendMessage,
      sendUserMessage: session.sendUserMessage,
      appendEntry: (type: string, data?: unknown) => void session.appendEntry(type, data),
      setSessionName: session.setSessionName,
      getSessionName: session.sessionManager.getSessionName,
      setLabel: session.setLabel,
      exec,
      getActiveTools: () =>
        want("tools").tools.flatMap(({ spec, active }) => (active ? [swapTool(spec.name)] : [])),
      getAllTools: () =>
        want("tools").tools.map(({ spec, extension }) => ({
          ...{ name: swapTool(spec.name), description: spec.description, sourceInfo: sourceInfo(extension) },
          parameters: this.#described.get(swapTool(spec.name))?.parameters ?? spec.inputSchema,
          promptGuidelines: spec.promptGuidelines,
        })),
      setActiveTools: (names: string[]) => this.#setActiveTools(names),
      getCommands: () =>
        want("commands").commands.flatMap(({ spec: { name, description }, kind, extension }) => {
          const source = COMMAND_SOURCES[kind];
          return source ? [{ name, description, source, sourceInfo: sourceInfo(extension) }] : [];
        }),
      async setModel(model: Json): Promise<boolean> {
        try {
          await ask((ctx) => ctx.agent.select({ model: hostModel(model) }));
        } catch (error) {
          report("pi.setModel", error);
          return false;
        }
        await refresh();
        return true;
      },
      getThinkingLevel: () => piThinking(want("agent").agent?.selection?.thinking),
      setThinkingLevel(level: string): void {
        const thinking = hostThinking(level);
        if (mirror.agent?.selection) mirror.agent.selection.thinking = thinking;
        write("pi.setThinkingLevel", (ctx) => ctx.agent.select({ thinking }));
      },
      events: bus(this.#ext, (subscription) => this.#keep(() => subscription)),
    } satisfies Record<keyof ExtensionAPI, unknown>);
  }
}
