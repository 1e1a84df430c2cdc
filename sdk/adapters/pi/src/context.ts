/** The `ctx` that Pi's handlers get. */

import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { Context, Json, types as t } from "stockade-sdk";
import { ask, detached, flushed, followSession, host, report, unsupported, write } from "stockade-sdk/scope";
import { forget, mirror, refresh, want } from "./mirror.ts";
import { currentModel, modelRegistry } from "./models.ts";
import { piThinking } from "./names.ts";
import { systemPromptOptions } from "./prompt.ts";
import { branch, sendMessage, sendUserMessage, sessionManager } from "./session.ts";
import { ui } from "./ui.ts";

let generation = 0;

/** Makes every `pi` and `ctx` that was handed out so far stale. Gives the way to undo that. */
export function invalidate(): () => void {
  generation += 1;
  return () => {
    generation -= 1;
  };
}

/** As in Pi, it throws once its session has been replaced. */
export function perishable<T extends object>(members: T): T {
  const born = generation;
  return new Proxy(members, {
    get(target, name) {
      if (born !== generation && name in target) {
        throw new Error(
          `This pi or ctx is stale, because its session was replaced: it has no ${String(name)}.`,
        );
      }
      return Reflect.get(target, name);
    },
  });
}

/** It is not flushed with the other writes, because it waits for the run to end. */
function compact({ customInstructions, onComplete, onError }: Json = {}): void {
  const work = async () => {
    await host().agent.waitIdle();
    const { tokensBefore } = await host().session.compact({ instructions: customInstructions });
    want("session");
    await refresh();
    const { summary, firstKeptEntryId, details } =
      branch().findLast(({ type }) => type === "compaction") ?? {};
    return { summary, firstKeptEntryId, details, tokensBefore };
  };
  detached(() => work().then(onComplete, onError ?? ((error) => report("ctx.compact", error))));
}

async function switched(change: (ctx: Context) => Promise<t.Switched>, { setup, withSession }: Json = {}) {
  const { session } = await ask(change);
  if (!session) return { cancelled: true };
  followSession(session);
  await setup?.(sessionManager);
  await flushed();
  forget();
  await refresh();
  const sent = (send: Json) => async (message: Json, options: Json) => {
    send(message, options);
    await flushed();
  };
  await withSession?.(context({ sendMessage: sent(sendMessage), sendUserMessage: sent(sendUserMessage) }));
  return { cancelled: false };
}

export function context(more: object = {}): Json {
  const { frontEnd, hasUi, workspace, signal } = host();
  const members = {
    ui,
    mode: /^(tui|json|rpc)$/.test(frontEnd) ? frontEnd : hasUi ? "rpc" : "print",
    hasUI: hasUi,
    cwd: workspace,
    sessionManager,
    modelRegistry,
    // As in Pi when no scope is set: every model may be used.
    scopedModels: [],
    signal,
    get model() {
      return currentModel();
    },
    get thinkingLevel() {
      return piThinking(want("agent").agent?.selection?.thinking);
    },
    isIdle: () => want("agent").idle,
    isProjectTrusted: () => want("host").trusted,
    hasPendingMessages: () => Boolean(want("agent").agent?.queued),
    getContextUsage() {
      const { contextTokens: tokens = 0, contextLimit: contextWindow } = want("agent").agent ?? {};
      return contextWindow ? { tokens, contextWindow, percent: (100 * tokens) / contextWindow } : undefined;
    },
    getSystemPrompt: () => want("prompt").prompt?.text ?? "",
    getSystemPromptOptions: () => systemPromptOptions(),
    abort: () => write("ctx.abort", (ctx) => ctx.agent.abort()),
    shutdown: () => write("ctx.shutdown", (ctx) => ctx.host.shutdown()),
    compact,
    async waitForIdle() {
      await ask((ctx) => ctx.agent.waitIdle());
      await refresh();
      mirror.idle = true;
    },
    newSession: (options?: Json) => switched((ctx) => ctx.session.new(), options),
    fork: (entryId: string, options?: Json) =>
      switched((ctx) => ctx.session.fork({ entryId, before: options?.position !== "at" }), options),
    navigateTree(
      entryId: string,
      { summarize, customInstructions: instructions, label, replaceInstructions }: Json = {},
    ) {
      if (replaceInstructions)
        unsupported("navigateTree's replaceInstructions", "they are only ever added")();
      return switched((ctx) => ctx.session.navigate({ entryId, summarize, instructions, label }));
    },
    switchSession: (id: string, options?: Json) => switched((ctx) => ctx.session.switch(id), options),
    reload: () => ask((ctx) => ctx.host.reload()),
  } satisfies Record<keyof ExtensionCommandContext, unknown>;
  return perishable(Object.defineProperties(members, Object.getOwnPropertyDescriptors(more)));
}
