/** One run of the extension's factories: the `pi` object, and all that is registered through it. */

import { setImmediate as nextTurn } from "node:timers/promises";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Context, Extension, Handle, Json } from "stockade-sdk";
import { ask, invoked, report, write } from "stockade-sdk/scope";
import { bus } from "./bus.ts";
import { context, perishable } from "./context.ts";
import { TRANSLATIONS, type Translation } from "./events.ts";
import { exec } from "./exec.ts";
import { decline, declined } from "./limits.ts";
import { listen } from "./local.ts";
import { mcpServers } from "./mcp.ts";
import { forget, handle, isCurrent, mirror, refresh, want } from "./mirror.ts";
import { hostModel, hostThinking, piThinking } from "./names.ts";
import { providers } from "./providers.ts";
import { setRenderer } from "./renderers.ts";
import * as session from "./session.ts";
import { getSettings } from "./settings.ts";
import { sourceInfo, Tools } from "./tools.ts";
import { virtualModels } from "./virtual.ts";

// These take no reply, and come too fast for the mirror to be refreshed for each.
const STREAMS = /^(message_(start|update)|tool_execution_|ui_prompt_|session_compact_failed)/;
const GUARDS = /^tool_(call|result)$/;
const COMMAND_SOURCES: Json = { extension: "extension", template: "prompt", skill: "skill" };

const prepared = new Set<unknown>();

export class Instance {
  /** The adapter hooks `session_start` itself, since a new session means a new instance. */
  readonly onStart = new Set<(event: Json) => Promise<unknown>>();
  started = false;
  readonly #ext: Extension;
  readonly #handles = new Map<unknown, Handle>();
  readonly #tools: Tools;
  readonly #mcp = mcpServers((factory) => this.#addFactory(factory));

  constructor(ext: Extension) {
    this.#ext = ext;
    this.#tools = new Tools(ext, (register, key) => this.#keep(register, key));
  }

  dispose(): void {
    for (const each of this.#handles.values()) each.dispose();
  }

  /** In Pi, a name that is registered again is replaced. Gives the way to withdraw the registration. */
  #keep(register: () => Handle, key: unknown = Symbol()): () => void {
    this.#handles.get(key)?.dispose();
    const kept = register();
    this.#handles.set(key, kept);
    return () => {
      kept.dispose();
      if (this.#handles.get(key) === kept) this.#handles.delete(key);
    };
  }

  /** Runs one of Pi's built-in extensions as part of this one. */
  #addFactory(factory: Json): void {
    const earlier = new Set(this.onStart);
    factory(this.api());
    if (!this.started) return;
    const added = [...this.onStart].filter((start) => !earlier.has(start));
    for (const start of added) write("pi.registerMcpServer", () => start({ reason: "startup" }));
  }

  #on(type: string, handler: Json): () => void {
    const translation: Translation | undefined = Object.hasOwn(TRANSLATIONS, type)
      ? (TRANSLATIONS as Json)[type]
      : undefined;
    if (!translation) {
      console.error(`Pi has no event "${type}", so its handler will never run.`);
      return () => {};
    }
    const run = async (event: Json = {}) => handler(Object.assign(event, { type }), context());
    const answer = (event: Json) => translation.translate(event, run);
    if (type === "session_start") {
      this.onStart.add(answer);
      return () => void this.onStart.delete(answer);
    }
    if (type === "provider_stream_event") {
      decline(
        "provider_stream_event for your own providers",
        "their raw replies stay in the host, with the key",
      );
    }
    if (translation.prepare && !prepared.has(translation.prepare)) {
      prepared.add(translation.prepare);
      translation.prepare(this.#ext);
    }
    const hook = async (event: Json, ctx: Context) => {
      if (!(await isCurrent(ctx)) && !GUARDS.test(type)) return undefined;
      if (STREAMS.test(type))
        return answer(event).catch((error) => {
          report(`Its ${type} handler failed`, error);
          throw error; // If a team requires this extension, the host stops the run.
        });
      return invoked(ctx, async () => {
        // The stream events that came first are still waiting for their turn.
        await nextTurn();
        await refresh();
        return answer(event);
      });
    };
    const { from } = translation;
    const stops = [
      this.#keep(() => listen(type, run)),
      from && this.#keep(() => this.#ext.on(from, hook as Json)),
    ];
    return () => {
      for (const stop of stops) stop?.();
    };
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
    mirror.ownCommands.add(name);
    const command = { name, description, execute, complete: getArgumentCompletions && complete };
    this.#keep(() => this.#ext.command(command), `command ${name}`);
  }

  #registerFlag(name: string, { description, type, default: given }: Json): void {
    if (!mirror.flags.has(name)) mirror.flags.set(name, given);
    mirror.unreadFlags.add(name);
    const flag = { name, description, default: given ?? (type === "string" ? null : false) };
    this.#keep(() => this.#ext.flag(flag), `flag ${name}`);
  }

  api(): Json {
    return perishable({
      on: (type: string, handler: Json) => this.#on(type, handler),
      ...this.#tools.api(),
      ...this.#mcp,
      ...virtualModels,
      getSettings,
      registerMarkdownTransformer: declined(
        "pi.registerMarkdownTransformer",
        "an extension cannot redraw what the user or the model said",
      ),
      // The host has already counted each call that it made for the extension, so this only keeps the record.
      appendUsage: (record: Json) => void session.appendEntry("pi.usage", record),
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
