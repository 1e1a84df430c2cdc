/** Props in AiderDesk's shapes, cut to what the extension's grants would let it ask the host. */
import type { Item, Listed, State } from "../store.ts";
import type { Props } from "./bridge.ts";
import type { Component, Offer } from "./offers.ts";

/** What a repeated placement is drawn for. */
export interface Subject {
  message?: Item;
  session?: Listed;
}

const BUILT_IN = new Map(
  Object.entries({
    read: "file_read",
    write: "file_write",
    edit: "file_edit",
    bash: "bash",
    grep: "grep",
    find: "glob",
    ls: "ls",
  }),
);

const reads = (offer: Offer) => offer.grants.includes("session:read");
const date = (seconds = 0) => new Date(seconds * 1000).toISOString();
const typeOf = (item: Item) => (item.type === "shell" ? "log" : item.type);

function splitModel(full = "") {
  const [provider = "", ...rest] = full.split("/");
  return { provider, model: rest.join("/") };
}

export function sharedProps(offer: Offer, state: State): Props {
  const { session } = state;
  if (!session) return { models: [], providers: [] };
  const models = state.models.map((each) => ({
    id: each.id,
    providerId: each.provider,
    maxInputTokens: each.contextWindow ?? undefined,
    maxOutputTokensLimit: each.maxTokens ?? undefined,
  }));
  const names = new Set(models.map((each) => each.providerId));
  const listed = state.sessions.find((each) => each.id === session.id);
  return {
    projectDir: session.workspace,
    taskId: session.id,
    task: {
      ...task(offer, listed ?? { id: session.id, name: "", created: 0, updated: 0 }, state),
      state: session.busy ? "IN_PROGRESS" : state.items.length ? "READY_FOR_REVIEW" : "TODO",
      currentMode: session.mode === "default" ? "agent" : session.mode,
      agentProfileId: session.profile,
      agentTotalCost: state.usage?.cost.total ?? 0,
      mainModel: session.model,
      ...splitModel(session.model),
    },
    agentProfile: { id: session.profile, name: session.profile, ...splitModel(session.model) },
    models,
    providers: [...names].map((name) => ({ id: name, name, provider: { name } })),
  };
}

export function ownProps(offer: Offer, { message, session }: Subject, state: State): Props {
  if (message) return { message: shown(offer, message) };
  return session && session.id !== state.session?.id
    ? { taskId: session.id, task: task(offer, session, state) }
    : {};
}

/** A filter sees no more of a message than the component would. */
export function isDrawn(offer: Offer, { filter }: Component, subject: Subject, current?: string): boolean {
  const { message, session } = subject;
  if (session && session.id !== current && !offer.grants.includes("tasks")) return false;
  if (!message || !filter) return true;
  if (filter.types.length && !filter.types.includes(typeOf(message))) return false;
  if (!filter.serverName && !filter.toolName) return true;
  const { serverName, toolName } = shown(offer, message);
  return (
    toolName !== undefined &&
    ["", serverName].includes(filter.serverName) &&
    ["", toolName, message.name].includes(filter.toolName)
  );
}

/** A session with no name is listed by its first prompt, which is content. */
function task(
  offer: Offer,
  { id, name, created, updated }: Omit<Listed, "task" | "state">,
  state: State,
): Props {
  const baseDir = state.session?.workspace;
  return { id, baseDir, name: reads(offer) ? name : "", createdAt: date(created), updatedAt: date(updated) };
}

function shown(offer: Offer, item: Item): Props {
  const bare = { id: item.id, type: typeOf(item), content: "" };
  // A log line may be another extension's, or the output of `!!`, and those are in no conversation.
  if (bare.type === "log")
    return {
      ...bare,
      level: item.level ?? "info",
      content: item.extension === offer.extension ? item.text : "",
    };
  if (!reads(offer)) return bare;
  const known = { ...bare, content: item.text, images: item.images, timestamp: (item.created ?? 0) * 1000 };
  if (item.type === "user") return known;
  if (item.type === "response")
    return { ...known, finished: true, reasoning: item.reasoning, usageReport: usageReport(item) };
  const builtIn = BUILT_IN.get(item.name ?? "");
  const args = (item.args && typeof item.args === "object" ? item.args : {}) as Props;
  return {
    ...known,
    content: resultOf(item),
    serverName: builtIn ? "power" : "extensions",
    toolName: builtIn ?? item.name,
    args: builtIn?.startsWith("file_") ? { ...args, filePath: args.path } : args,
    finished: Boolean(item.finished),
    isError: Boolean(item.failed),
  };
}

/** AiderDesk has no mark of failure, so its components go by these words, as its extensions do. */
function resultOf({ name, text, failed }: Item): string {
  if (name === "write" && !failed)
    return text.replace(/^Wrote (.*)\./, "Successfully written to '$1' (overwritten).");
  if (name === "edit" && !failed)
    return text.replace(/^Made \d+ replacements? in (.*)\./, "Successfully edited '$1'.");
  return text;
}

function usageReport({ model, usage }: Item): Props | undefined {
  if (!usage) return undefined;
  return {
    model,
    sentTokens: usage.input,
    receivedTokens: usage.output,
    cacheReadTokens: usage.cacheRead,
    cacheWriteTokens: usage.cacheWrite,
    messageCost: usage.cost.total ?? 0,
  };
}
