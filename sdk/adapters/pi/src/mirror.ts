/** What Pi's synchronous members read. It is brought up to date before each handler, and by events between. */

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Context, Extension, Json, types as t } from "stockade-sdk";
import { handleOf } from "stockade-sdk/adapter";
import { followSession, host, invoked, report, setCapabilities } from "stockade-sdk/scope";
import { piEntry } from "./messages.ts";
import { setPrefixed } from "./names.ts";

// Each part costs a call to the host before every handler, so it is kept only for code that may read it.
const READERS = {
  session:
    /sessionManager|getSessionName|session_before_(compact|tree)|VirtualModel|context(Entries|Messages)|llmMessages/,
  agent: /isIdle|hasPendingMessages|getContextUsage|[tT]hinkingLevel|getSettings|\bmodel\b/,
  models: /modelRegistry|\bmodel\b/,
  tools: /get(All|Active)Tools|[sS]ystemPromptOptions|executeTool|[cC]tx\.tools|registerMcpServer/,
  commands: /getCommands/,
  prompt: /getSystemPrompt|systemPromptOptions/,
  host: /isProjectTrusted|\bevents\b|Editor|Autocomplete/,
};
type Part = keyof typeof READERS;

const wanted = new Set<Part>();
const subagents = new Map<string, boolean>();
let extension: Extension;
let unread = true;
const unplaced: (() => void)[] = [];

export const mirror = {
  info: undefined as t.SessionInfo | undefined,
  entries: new Map<string, Json>(),
  labels: new Map<string, string>(),
  /** Appended here, and not yet known to the host. */
  unsent: [] as Json[],
  agent: undefined as t.AgentState | undefined,
  idle: true,
  models: undefined as t.ModelInfo[] | undefined,
  tools: [] as Required<t.ToolInfo>[],
  ownTools: new Set<string>(),
  ownCommands: new Set<string>(),
  commands: [] as Required<t.CommandInfo>[],
  prompt: undefined as t.SystemPromptInfo | undefined,
  trusted: false,
  flags: new Map<string, Json>(),
  unreadFlags: new Set<string>(),
};

export function store(entry: t.Entry): void {
  mirror.entries.set(entry.id, piEntry(entry));
  if (entry.label) mirror.labels.set(entry.id, entry.label);
}

export function listTools(ctx: Context): Promise<Required<t.ToolInfo>[]> {
  return ctx.tools.list() as Json;
}

async function readTools(ctx: Context): Promise<void> {
  const waiting = unplaced.splice(0);
  mirror.tools = await listTools(ctx);
  const given = mirror.tools.flatMap((tool) => (tool.extension === ctx.name ? [tool.spec.name] : []));
  const taken = [...mirror.ownTools].filter((name) => !given.includes(name));
  setPrefixed(
    taken.flatMap((name): [string, string][] => {
      const prefixed = given.find((each) => each.endsWith(`_${name}`) && !mirror.ownTools.has(each));
      return prefixed ? [[name, prefixed]] : [];
    }),
  );
  for (const placed of waiting) placed();
}

const READS: Record<Part, (ctx: Context) => Promise<unknown>> = {
  async session(ctx) {
    const info = await ctx.session.info();
    if (unread || info.id !== mirror.info?.id || (info.leafId && !mirror.entries.has(info.leafId))) {
      const entries = await ctx.session.entries({ wholeTree: true });
      mirror.entries.clear();
      mirror.labels.clear();
      entries.forEach(store);
      unread = false;
    }
    mirror.info = info;
  },
  async agent(ctx) {
    mirror.agent = await ctx.agent.state();
    mirror.idle = mirror.agent.idle;
  },
  async models(ctx) {
    mirror.models ??= await ctx.models.list();
  },
  tools: readTools,
  async commands(ctx) {
    mirror.commands = (await ctx.project.commands()) as Required<t.CommandInfo>[];
  },
  async prompt(ctx) {
    mirror.prompt = await ctx.agent.systemPrompt();
  },
  async host(ctx) {
    const info = await ctx.host.info();
    mirror.trusted = info.projectTrusted;
    setCapabilities(info.capabilities);
  },
};

/** Keeps a part from now on. */
export function want(part: Part): typeof mirror {
  if (wanted.has(part)) return mirror;
  wanted.add(part);
  if (part === "session") {
    extension.on("entry_added", ({ entry }) => {
      const { info, entries } = mirror;
      if (!info || entries.has(entry.id) || entry.parentId !== info.leafId) return;
      store(entry);
      info.leafId = entry.id;
    });
  } else if (part === "agent") {
    // Timers poll these between handlers.
    for (const event of [
      "agent_start",
      "turn_end",
      "agent_settled",
      "model_select",
      "thinking_level_select",
    ] as const) {
      extension.on(event, async () => {
        await READS.agent(host());
        mirror.idle ||= event === "agent_settled";
      });
    }
  }
  return mirror;
}

/** Keeps the parts that the code in this folder names. What its dependencies read cannot be told. */
export function watchMirror(ext: Extension, code: string, hasDependencies: boolean): void {
  extension = ext;
  if (hasDependencies) return void Object.keys(READERS).map((part) => want(part as Part));
  for (const file of readdirSync(code, { recursive: true, withFileTypes: true })) {
    if (!file.isFile() || !/\.[cm]?[jt]sx?$/.test(file.name)) continue;
    const text = readFileSync(join(file.parentPath, file.name), "utf8");
    for (const [part, pattern] of Object.entries(READERS)) {
      if (!wanted.has(part as Part) && pattern.test(text)) want(part as Part);
    }
  }
}

/** The next refresh reads all the entries again, for their labels, and the list of models. */
export function forget(): void {
  unread = true;
  mirror.models = undefined;
}

/** Calls `placed` once the host's name for the tool is known. */
export function toolAdded(name: string, placed: () => void): void {
  mirror.ownTools.add(name);
  unplaced.push(placed);
}

export async function refresh(): Promise<void> {
  const ctx = host();
  const failed = (error: unknown) => report("Reading the host's state", error);
  // Entries name tools, so the names come first.
  if (unplaced.length) await readTools(ctx).catch(failed);
  const flags = [...mirror.unreadFlags].map(async (name) => {
    mirror.flags.set(name, (await ctx.host.flag(name)) ?? undefined);
  });
  await Promise.all(
    [...flags, ...[...wanted].map((part) => READS[part](ctx))].map((read) => read.catch(failed)),
  );
}

/** Runs a command, a shortcut or a tool. */
export function handle<T>(ctx: Context, work: () => T): Promise<Awaited<T>> {
  return invoked(ctx, async () => {
    await isCurrent(ctx);
    await refresh();
    return await work();
  });
}

/** False for an invocation that concerns a sub-agent, of which Pi knows nothing. */
export async function isCurrent(ctx: Context): Promise<boolean> {
  const session = handleOf(ctx);
  if (!session) return true;
  if (!subagents.has(session)) {
    const { subagent } = await ctx.session.info();
    subagents.set(session, subagent);
    if (!subagent) followSession(session);
  }
  return !subagents.get(session);
}
