/** `ctx.sessionManager`, and the members that write to a session. */

import { randomUUID } from "node:crypto";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Json } from "stockade-sdk";
import { detached, host, write } from "stockade-sdk/scope";
import { hostMessage, plain, textAndImages } from "./messages.ts";
import { mirror, want } from "./mirror.ts";
import { piAgent } from "./modules.ts";
import { hideMessages } from "./renderers.ts";

const DELIVERIES: Json = { steer: "steer", followUp: "follow_up", nextTurn: "next_turn" };

function leafId(): string | null {
  return want("session").unsent.at(-1)?.id ?? (mirror.info?.leafId || null);
}

function entries(): Json[] {
  return [...want("session").entries.values(), ...mirror.unsent];
}

function entry(id: string | null): Json {
  return id ? (want("session").entries.get(id) ?? mirror.unsent.find((each) => each.id === id)) : undefined;
}

export function branch(from = leafId()): Json[] {
  const path = [];
  for (let at = entry(from); at; at = entry(at.parentId)) path.push(at);
  return path.reverse();
}

function tree(): Json[] {
  const nodes = new Map<string, Json>();
  const roots: Json[] = [];
  for (const each of entries()) {
    nodes.set(each.id, { entry: each, children: [], label: mirror.labels.get(each.id) });
    (nodes.get(each.parentId)?.children ?? roots).push(nodes.get(each.id));
  }
  return roots;
}

export function appendEntry(customType: string, given?: unknown): string {
  const data = plain(given);
  const parentId = mirror.unsent.at(-1)?.id ?? (mirror.info?.leafId || null);
  const added = {
    type: "custom",
    id: randomUUID() as string,
    parentId,
    timestamp: new Date().toISOString(),
    customType,
    data,
  };
  mirror.unsent.push(added);
  write("pi.appendEntry", async (ctx) => {
    try {
      const id = await ctx.session.appendEntry({ customType, data });
      for (const child of mirror.unsent) if (child.parentId === added.id) child.parentId = id;
      // Otherwise the next refresh brings it, with its true parent.
      if (mirror.info && !mirror.entries.has(id) && (mirror.info.leafId || null) === added.parentId) {
        mirror.entries.set(id, added);
        mirror.info.leafId = id;
      }
      added.id = id;
    } finally {
      mirror.unsent.splice(mirror.unsent.indexOf(added), 1);
    }
  });
  return added.id;
}

export function setLabel(id: string, label?: string): void {
  const target = mirror.unsent.find((each) => each.id === id) ?? { id };
  if (label) mirror.labels.set(id, label);
  else mirror.labels.delete(id);
  write("pi.setLabel", (ctx) => ctx.session.setLabel({ entryId: target.id, label }));
}

export function setSessionName(name: string): void {
  if (mirror.info) mirror.info.name = name;
  write("pi.setSessionName", (ctx) => ctx.session.update({ name }));
}

export function sendMessage(message: Json, { triggerTurn, deliverAs }: Json = {}): void {
  const { customType, display } = message;
  const fields = { ...textAndImages(message.content), customType, details: plain(message.details) };
  const stored = hostMessage({ ...message, role: "custom" });
  if (display === false) hideMessages(customType);
  write("pi.sendMessage", async (ctx) => {
    const starts = triggerTurn || deliverAs === "nextTurn" || !(await ctx.agent.state()).idle;
    if (starts) await ctx.agent.send({ ...fields, delivery: DELIVERIES[deliverAs ?? "steer"] });
    else await ctx.session.addMessages({ messages: [stored] });
  });
}

export function sendUserMessage(content: Json, { deliverAs, expandPromptTemplates }: Json = {}): void {
  const request = {
    ...textAndImages(content),
    delivery: DELIVERIES[deliverAs],
    literal: !expandPromptTemplates,
  };
  const [, name = "", rest = ""] = (expandPromptTemplates && /^\/(\S+)\s*(.*)$/s.exec(request.text)) || [];
  write("pi.sendUserMessage", async (ctx) => {
    const isCommand =
      mirror.ownCommands.has(name) ||
      (name &&
        (await ctx.project.commands()).some(({ spec, kind }) => spec?.name === name && kind === "extension"));
    if (!isCommand) return ctx.agent.send(request);
    // A command may wait for the run that this handler is part of. The host refuses another extension's.
    detached(() => write("pi.sendUserMessage", (free) => free.agent.runCommand({ name, arguments: rest })));
  });
}

export const sessionManager = {
  getCwd: () => host().workspace,
  getSessionDir: () => join(homedir(), ".pi/agent/sessions"),
  getSessionId: () => want("session").info?.id ?? "",
  // Sessions are not files here. Pi answers the same with --no-session.
  getSessionFile: () => undefined,
  isPersisted: () => false,
  getSessionName: () => want("session").info?.name || undefined,
  getLeafId: leafId,
  getLeafEntry: () => entry(leafId()),
  getEntry: entry,
  getLabel: (id: string) => want("session").labels.get(id),
  getBranch: branch,
  getEntries: entries,
  getChildren: (id: string) => entries().filter((each) => each.parentId === id),
  getTree: tree,
  getHeader() {
    const { id, created = 0 } = want("session").info ?? {};
    return {
      type: "session",
      version: 3,
      id,
      timestamp: new Date(created * 1000).toISOString(),
      cwd: host().workspace,
    };
  },
  buildContextEntries: () => piAgent.buildContextEntries(entries(), leafId()),
  buildSessionProjection: () => piAgent.buildSessionProjection(entries(), leafId()),
  buildSessionContext: () => piAgent.buildSessionContext(entries(), leafId()),
  // Pi's types hide these from all but the `setup` of a new session, but its extensions can call them.
  appendCustomEntry: appendEntry,
  appendSessionInfo: setSessionName,
  appendLabelChange: setLabel,
  appendMessage(message: Json) {
    const messages = [hostMessage(message)];
    write("sessionManager.appendMessage", (ctx) => ctx.session.addMessages({ messages }));
  },
  appendCustomMessageEntry(customType: string, content: Json, display: boolean, details?: unknown) {
    if (!display) hideMessages(customType);
    sessionManager.appendMessage({ role: "custom", customType, content, details });
  },
} satisfies Record<keyof ExtensionContext["sessionManager"], unknown> & Record<string, unknown>;
