/** Each of Pi's events: the host's event that it comes from, and what a handler's result changes. */

import { isDeepStrictEqual } from "node:util";
import type { ExtensionEvent } from "@earendil-works/pi-coding-agent";
import type { Events, Extension, Json } from "stockade-sdk";
import { host, report } from "stockade-sdk/scope";
import { atBoundary } from "./boundaries.ts";
import { ignored } from "./limits.ts";
import {
  editable,
  hostContent,
  hostImage,
  hostMessage,
  paired,
  piContent,
  piEntry,
  piImage,
  piMessage,
  plain,
  undisplayed,
} from "./messages.ts";
import { mirror } from "./mirror.ts";
import { currentModel, piModel } from "./models.ts";
import { piAi } from "./modules.ts";
import { piThinking, swapTool } from "./names.ts";
import { EditablePrompt } from "./prompt.ts";
import { hideMessages } from "./renderers.ts";
import { branch } from "./session.ts";

/** Calls the handler. The object that is given is the event itself, so its edits in place show. */
export type Run = (fields?: Json) => Promise<Json>;

export interface Translation {
  /** Without one, the adapter fires it itself, or nothing does. */
  from?: keyof Events;
  translate(event: Json, run: Run): Promise<Json>;
  /** Hooks what the event needs besides. */
  prepare?(ext: Extension): void;
}

function on<Name extends keyof Events>(
  from: Name,
  translate: (event: Events[Name]["event"], run: Run) => Promise<Events[Name]["change"] | undefined>,
  prepare?: Translation["prepare"],
): Translation {
  return { from, translate, prepare };
}

function observe<Name extends keyof Events>(
  from: Name,
  fields: (event: Events[Name]["event"]) => object = () => ({}),
  prepare?: Translation["prepare"],
): Translation {
  return { from, prepare, translate: async (event, run) => void (await run(fields(event))) };
}

const changed = (before: unknown, after: unknown) => !isDeepStrictEqual(plain(before), plain(after));
const cancelled = (result: Json) => (result?.cancel ? { block: "it cancelled this" } : undefined);
const local: Translation = { translate: (event, run) => run(event) };
const images = (list: Json[]) => (list.length ? list.map(piImage) : undefined);
const named = ({ toolCallId, toolName }: Json) => ({
  toolCallId,
  toolName: swapTool(toolName),
  // The host numbers the calls that a tool makes as Pi does.
  parentToolCallId: /^(.+)\/\d+$/.exec(toolCallId)?.[1],
});
const dialog = (opening: boolean) =>
  on("dialog", async ({ open, kind, title }, run) => {
    if (open === opening) await run({ reason: "ui_prompt", kind, title: title || undefined });
    return undefined;
  });

const running = new Map<string, { args: Json; text: string }>();
let reply: Json = { role: "assistant", content: [] };

function followTools(ext: Extension): void {
  ext.on(
    "tool_execution_start",
    ({ toolCallId, input }) => void running.set(toolCallId, { args: input, text: "" }),
  );
  ext.on("tool_execution_update", ({ toolCallId, text }) => {
    const call = running.get(toolCallId);
    if (call) call.text = (call.text + text).slice(-65_536);
  });
  ext.on("tool_execution_end", ({ toolCallId }) => void running.delete(toolCallId));
}

function followReply(ext: Extension): void {
  ext.on("message_start", ({ message }) => {
    if (message.role === "assistant") reply = piMessage(message);
  });
  ext.on("message_update", ({ delta }) => {
    const type = delta.reasoning === undefined ? "text" : "thinking";
    if (reply.content.at(-1)?.type !== type) reply.content.push({ type, [type]: "" });
    reply.content.at(-1)[type] += delta.text ?? delta.reasoning;
  });
}

export const TRANSLATIONS: Record<ExtensionEvent["type"], Translation> = {
  project_trust: on("project_trust", async ({ workspace }, run) => {
    const { trusted, remember } = (await run({ cwd: workspace })) ?? {};
    if (remember && trusted === "no") ignored("the remember of project_trust");
    if (trusted === "yes")
      report("project_trust", new Error("an extension can decline a project, never trust it."));
    return trusted === "no" ? { block: "it declined the project" } : undefined;
  }),
  resources_discover: on("resources_discover", async ({ reason }, run) => {
    const { skillPaths, promptPaths, themePaths } = (await run({ cwd: host().workspace, reason })) ?? {};
    return { skillPaths, promptPaths, themePaths };
  }),

  session_start: observe("session_start", ({ reason }) => ({
    reason: reason === "restart" ? "reload" : reason,
  })),
  session_shutdown: observe("session_shutdown", ({ reason }) => ({ reason })),
  session_info_changed: observe("session_update", ({ session }) => {
    if (mirror.info?.id === session.id) mirror.info.name = session.name;
    return { name: session.name || undefined };
  }),
  session_before_switch: on("session_before_switch", async ({ reason }, run) =>
    cancelled(await run({ reason })),
  ),
  session_before_fork: on("session_before_fork", async ({ entryId, before }, run) =>
    cancelled(await run({ entryId, position: before ? "before" : "at" })),
  ),
  session_before_compact: on("session_before_compact", async (event, run) => {
    const { messages, firstKeptId, reason } = event;
    const kept = messages.findIndex(({ id }) => id === firstKeptId);
    const preparation = {
      firstKeptEntryId: firstKeptId,
      messagesToSummarize: messages.slice(0, kept < 0 ? undefined : kept).map((each) => piMessage(each)),
      ...{ turnPrefixMessages: [], isSplitTurn: false, tokensBefore: event.tokens },
      previousSummary: branch().findLast(({ type }) => type === "compaction")?.summary,
      fileOps: { read: new Set(), written: new Set(), edited: new Set() },
      settings: { enabled: true, reserveTokens: 16_384, keepRecentTokens: 20_000 },
    };
    const result = await run({
      ...{ preparation, reason, branchEntries: branch(), signal: host().signal },
      ...{ customInstructions: event.instructions || undefined, willRetry: reason === "overflow" },
    });
    if (!result?.compaction || result.cancel) return cancelled(result);
    const { summary: text, firstKeptEntryId, details } = result.compaction;
    return { summary: { text, compaction: true, firstKeptId: firstKeptEntryId, details: plain(details) } };
  }),
  session_compact: observe("session_compact", ({ entry, reason }) => ({
    ...{ compactionEntry: entry && piEntry(entry), fromExtension: Boolean(entry?.extension) },
    ...{ reason, willRetry: reason === "overflow" },
  })),
  session_compact_failed: observe("session_compact_failed", ({ reason, error }) => ({
    ...{ reason, errorMessage: error || undefined, aborted: !error },
    ...{ willRetry: reason === "overflow", fromExtension: false },
  })),
  session_before_tree: on("session_before_tree", async (event, run) => {
    const preparation = {
      ...{ targetId: event.targetId, oldLeafId: event.oldLeafId || null, userWantsSummary: event.summarize },
      commonAncestorId: (event.entries[0]?.parentId ?? event.oldLeafId) || null,
      entriesToSummarize: event.entries.map(piEntry),
      customInstructions: event.instructions || undefined,
    };
    const result = await run({ preparation, signal: host().signal });
    if (!result || result.cancel) return cancelled(result);
    for (const name of ["label", "replaceInstructions"]) {
      if (result[name]) ignored(`the ${name} of session_before_tree`);
    }
    const summary = result.summary && {
      text: result.summary.summary,
      details: plain(result.summary.details),
    };
    return { instructions: result.customInstructions, summary };
  }),
  session_tree: observe("session_tree", ({ newLeafId, oldLeafId, summary }) => ({
    ...{ newLeafId: newLeafId || null, oldLeafId: oldLeafId || null },
    ...(summary?.id && { summaryEntry: piEntry(summary), fromExtension: Boolean(summary.extension) }),
  })),

  input: on("input", async (event, run) => {
    const source = event.sender ? "extension" : host().frontEnd === "rpc" ? "rpc" : "interactive";
    const queued = { steer: "steer", follow_up: mirror.idle ? undefined : "followUp", next_turn: undefined };
    const streamingBehavior = event.delivery && queued[event.delivery];
    const result = await run({ text: event.text, images: images(event.images), source, streamingBehavior });
    if (result?.action === "handled") return { handled: true };
    if (result?.action !== "transform") return undefined;
    return { text: result.text, images: result.images?.map(hostImage) };
  }),
  before_agent_start: on("before_agent_start", async (event, run) => {
    if (mirror.prompt) mirror.prompt.text = event.systemPrompt;
    const prompt = new EditablePrompt(event.systemPrompt);
    const { customType } = event;
    const opening = { role: "custom", customType, content: event.prompt, details: plain(event.details) };
    const result = await run({
      // Extensions for Pi 0.82 read the prompt of either kind of message.
      ...{ messageType: customType ? "custom" : "user", prompt: event.prompt, images: images(event.images) },
      ...(customType && {
        message: { ...opening, display: !undisplayed.has(customType), timestamp: Date.now() },
      }),
      get systemPrompt() {
        return prompt.text();
      },
      get systemPromptOptions() {
        return prompt.options;
      },
    });
    prompt.applyRest();
    const { message, systemPrompt = prompt.text() } = result ?? {};
    if (message?.display === false) hideMessages(message.customType);
    return {
      systemPrompt: systemPrompt === event.systemPrompt ? undefined : systemPrompt,
      messages: message && [hostMessage({ ...message, role: "custom" })],
    };
  }),
  agent_start: observe("agent_start"),
  agent_end: observe("agent_end", ({ messages }) => ({ messages: messages.map((each) => piMessage(each)) })),
  agent_before_settle: on("agent_end", async ({ stopReason }, run) => {
    const waiting = await host().agent.queued();
    if (waiting.every(({ delivery }) => delivery === "next_turn"))
      await atBoundary("run", stopReason, {}, run);
    return undefined;
  }),
  agent_settled: observe("agent_settled", ({ stopReason }) => {
    mirror.idle = true;
    return { aborted: stopReason === "aborted" };
  }),
  ui_prompt_start: dialog(true),
  ui_prompt_end: dialog(false),
  mcp_servers_change: local,
  // stockade never spends money to keep a cache warm, so there is nothing to decide.
  cache_warming_decision: local,
  provider_stream_event: local,
  turn_start: observe("turn_start", ({ turnIndex }) => ({ turnIndex, timestamp: Date.now() })),
  turn_end: on("turn_end", async ({ turnIndex, message, toolResults }, run) => {
    const fields = {
      ...{ turnIndex, message: message && piMessage(message), messageEntryId: message?.id },
      toolResults: toolResults.map((each) => piMessage(each)),
      toolResultEntryIds: toolResults.map(({ id }) => id),
    };
    await atBoundary(toolResults.length ? "turn" : "last turn", message?.stopReason, fields, run);
    return undefined;
  }),
  message_start: observe("message_start", ({ message }) => ({ message: piMessage(message) })),
  message_update: observe(
    "message_update",
    ({ delta }) => {
      const update = { type: `${reply.content.at(-1)?.type}_delta`, contentIndex: reply.content.length - 1 };
      return {
        message: reply,
        assistantMessageEvent: { ...update, delta: delta.text ?? delta.reasoning, partial: reply },
      };
    },
    followReply,
  ),
  message_end: on("message_end", async (event, run) => {
    const [[message], restore] = editable([event.message]);
    const [after] = restore([(await run({ message }))?.message ?? message]);
    return after === event.message ? undefined : { message: after };
  }),
  context: on("context", async (event, run) => {
    const [messages, restore] = editable(event.messages);
    const given = { messages };
    return { messages: restore(paired((await run(given))?.messages ?? given.messages)) };
  }),
  context_with_system: on("context", async (event, run) => {
    const [messages, restore] = editable(event.messages);
    const given = { messages: [{ role: "system", content: event.systemPrompt, timestamp: 0 }, ...messages] };
    const edited: Json[] = (await run(given))?.messages ?? given.messages;
    if (edited.some((each) => each.toolsAdded?.length || each.toolsRemoved?.length)) {
      ignored("the tools of a system message");
    }
    const systemPrompt = piAi.getCurrentSystemPrompt(edited);
    return {
      messages: restore(paired(edited.filter(({ role }) => role !== "system"))),
      systemPrompt: systemPrompt === event.systemPrompt ? undefined : systemPrompt,
    };
  }),

  before_provider_headers: on("before_provider_headers", async (event, run) => {
    const given = { headers: { ...event.headers } };
    await run(given);
    const names = Object.keys({ ...event.headers, ...given.headers });
    const edited = names.filter((name) => given.headers[name] !== event.headers[name]);
    return { headers: Object.fromEntries(edited.map((name) => [name, given.headers[name] ?? ""])) };
  }),
  before_provider_request: on("before_provider_request", async (event, run) => {
    const given = { payload: structuredClone(event.payload) };
    const payload = (await run(given)) ?? given.payload;
    return changed(event.payload, payload) ? { payload } : undefined;
  }),
  after_provider_response: observe("after_provider_response", ({ status, headers }) => ({ status, headers })),
  model_select: observe("model_select", ({ model, previous }) => ({
    model: model ? piModel(model) : currentModel(),
    previousModel: previous ? piModel(previous) : undefined,
    source: "set",
  })),
  thinking_level_select: observe("thinking_level_select", ({ level, previous }) => ({
    level: piThinking(level),
    previousLevel: piThinking(previous),
  })),

  tool_call: on("tool_call", async (event, run) => {
    const given = { ...named(event), input: structuredClone(event.input) };
    const result = await run(given);
    if (result?.block && result.terminate) ignored("the terminate of a blocked tool_call");
    if (result?.block) return { block: String(result.reason ?? "") };
    return changed(event.input, given.input) ? { input: given.input } : undefined;
  }),
  tool_result: on("tool_result", async (event, run) => {
    const before = {
      content: piContent(event.content),
      details: plain(event.details),
      isError: event.isError,
    };
    const given = {
      ...named(event),
      input: event.input,
      structuredContent: event.structured,
      ...structuredClone(before),
    };
    const result = await run(given);
    if (result?.usage) ignored("the usage of a tool_result");
    const edited = (field: keyof typeof before) => {
      const value = result?.[field] ?? given[field];
      return changed(before[field], value) ? plain(value) : undefined;
    };
    if (result?.structuredContent !== undefined && changed(event.structured, result.structuredContent)) {
      ignored("new structuredContent from tool_result");
    }
    const content = edited("content");
    return {
      content: content && hostContent(content),
      details: edited("details"),
      isError: edited("isError"),
    };
  }),
  tool_execution_start: observe("tool_execution_start", (event) => ({
    ...named(event),
    args: event.input ?? {},
  })),
  tool_execution_update: observe(
    "tool_execution_update",
    (event) => {
      const { args, text } = running.get(event.toolCallId) ?? { args: {}, text: event.text };
      return { ...named(event), args, partialResult: { content: [{ type: "text", text }], details: {} } };
    },
    followTools,
  ),
  tool_execution_end: observe("tool_execution_end", ({ result, ...event }) => ({
    ...named(event),
    result: { content: piContent(result.content), details: result.details },
    isError: result.isError,
  })),
  user_bash: on("user_bash", async ({ command, private: excludeFromContext }, run) => {
    const { workspace: cwd, signal } = host();
    const { result, operations } = (await run({ command, excludeFromContext, cwd })) ?? {};
    if (result) return { output: result.output, exitStatus: result.exitCode ?? 1 };
    if (!operations) return undefined;
    const chunks: Buffer[] = [];
    const onData = (chunk: Buffer) => chunks.push(Buffer.from(chunk));
    try {
      const { exitCode } = await operations.exec(command, cwd, { onData, signal });
      return { output: Buffer.concat(chunks).toString(), exitStatus: exitCode ?? 1 };
    } catch (error) {
      // A hook that fails is skipped, and the command was not meant to run on this machine.
      return { block: String(error) };
    }
  }),
};
