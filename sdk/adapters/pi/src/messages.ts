/** Converts messages and entries between the protocol's shapes and Pi's. */

import type { Init, Json, types as t } from "stockade-sdk";
import { hostModel, piModelName, piThinking, swapTool } from "./names.ts";

/** The API of every model that is reached through the host. */
export const HOST_API = "stockade";
/** The custom types that were sent with `display: false`. */
export const undisplayed = new Set<string>();

const OPAQUE = "stockade:";

/** As JSON would carry it. Pi lets details hold anything, and drops what it cannot save. */
export function plain(value: unknown): Json {
  const text = JSON.stringify(value, (_, item) => (typeof item === "bigint" ? Number(item) : item));
  return text === undefined ? undefined : JSON.parse(text);
}

function signature(data: Json): string | undefined {
  return data === undefined ? undefined : (data?.pi ?? OPAQUE + JSON.stringify(plain(data)));
}

function providerData(text: string | undefined): Json {
  if (!text) return undefined;
  return text.startsWith(OPAQUE) ? JSON.parse(text.slice(OPAQUE.length)) : { pi: text };
}

function parsedArguments(text: string): Json {
  try {
    return JSON.parse(text);
  } catch {
    return {};
  }
}

export function piImage({ mimeType, data }: t.Image): Json {
  return { type: "image", mimeType, data: Buffer.from(data).toString("base64") };
}

export function hostImage(image: Json): t.Image {
  return { mimeType: image.mimeType, data: Buffer.from(image.data, "base64") };
}

export function piContent(content: readonly t.Content[]): Json[] {
  return content.map(({ text, image, reasoning, toolCall }) => {
    if (image) return piImage(image);
    if (reasoning) {
      return {
        type: "thinking",
        thinking: reasoning.text,
        thinkingSignature: signature(reasoning.providerData),
      };
    }
    if (!toolCall) return { type: "text", text: text ?? "" };
    return {
      type: "toolCall",
      id: toolCall.id,
      name: swapTool(toolCall.name),
      arguments: parsedArguments(toolCall.arguments),
      thoughtSignature: signature(toolCall.providerData),
    };
  });
}

export function hostContent(content: Json): Init<t.Content>[] {
  if (typeof content === "string") return [{ text: content }];
  return (content ?? []).map((block: Json) => {
    if (block.type === "image") return { image: hostImage(block) };
    if (block.type === "thinking") {
      return { reasoning: { text: block.thinking, providerData: providerData(block.thinkingSignature) } };
    }
    if (block.type !== "toolCall") return { text: String(block.text ?? "") };
    const call = {
      id: block.id,
      name: swapTool(block.name),
      arguments: JSON.stringify(block.arguments ?? {}),
    };
    return { toolCall: { ...call, providerData: providerData(block.thoughtSignature) } };
  });
}

/** A prompt's parts. */
export function textAndImages(content: Json): { text: string; images: t.Image[] } {
  const blocks: Json[] = typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
  return {
    text: blocks.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n"),
    images: blocks.filter((block) => block.type === "image").map(hostImage),
  };
}

export function piUsage(usage: t.Usage | undefined): Json {
  const {
    inputTokens = 0,
    outputTokens = 0,
    cacheReadTokens = 0,
    cacheWriteTokens = 0,
    cost = 0,
  } = usage ?? {};
  return {
    input: Math.max(0, inputTokens - cacheReadTokens - cacheWriteTokens),
    output: outputTokens,
    cacheRead: cacheReadTokens,
    cacheWrite: cacheWriteTokens,
    totalTokens: inputTokens + outputTokens,
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: cost },
  };
}

export function hostUsage(usage: Json): Init<t.Usage> | undefined {
  if (!usage) return undefined;
  const { input = 0, output = 0, cacheRead = 0, cacheWrite = 0, cost } = usage;
  return {
    inputTokens: Math.round(input + cacheRead + cacheWrite),
    outputTokens: Math.round(output),
    cacheReadTokens: Math.round(cacheRead),
    cacheWriteTokens: Math.round(cacheWrite),
    cost: cost?.total,
  };
}

export function piMessage(message: t.Message, timestamp = Date.now()): Json {
  const content = piContent(message.content);
  const details = plain(message.details);
  if (message.role === "assistant") {
    const { provider, id } = piModelName(message.model);
    const stopReason = message.stopReason === "tool_use" ? "toolUse" : (message.stopReason ?? "stop");
    const rest = { usage: piUsage(message.usage), stopReason, errorMessage: message.error || undefined };
    return { role: "assistant", content, api: HOST_API, provider, model: id, ...rest, timestamp };
  }
  if (message.role === "tool") {
    const { toolCallId, toolName, isError } = message;
    return {
      role: "toolResult",
      toolCallId,
      toolName: swapTool(toolName),
      content,
      details,
      isError,
      timestamp,
    };
  }
  const { customType } = message;
  if (!customType) return { role: "user", content, timestamp };
  const text = content.length === 1 ? content[0].text : undefined;
  const display = !undisplayed.has(customType);
  return { role: "custom", customType, content: text ?? content, display, details, timestamp };
}

export function hostMessage(message: Json): Init<t.Message> {
  const { role, toolCallId, toolName, isError, customType, stopReason } = message;
  const content = hostContent(message.content ?? message.summary ?? message.output);
  const details = plain(message.details);
  if (role === "toolResult") {
    return { role: "tool", content, details, toolCallId, toolName: swapTool(toolName), isError };
  }
  if (role !== "assistant") return { role: "user", content, details, customType };
  return {
    role,
    content,
    model:
      message.provider && message.model ? hostModel({ provider: message.provider, id: message.model }) : "",
    usage: hostUsage(message.usage),
    stopReason: stopReason === "toolUse" ? "tool_use" : stopReason,
    error: message.errorMessage,
  };
}

/** Pi's copies of some messages, and the way back, on which each untouched one is the original again. */
export function editable(messages: readonly t.Message[]): [Json[], (edited: Json[]) => Init<t.Message>[]] {
  const copies = messages.map((message) => piMessage(message));
  const originals = new Map<string, t.Message[]>();
  for (const [at, copy] of copies.entries()) {
    const key = JSON.stringify(copy);
    originals.set(key, [...(originals.get(key) ?? []), messages[at] as t.Message]);
  }
  return [
    copies,
    (edited) => edited.map((each) => originals.get(JSON.stringify(each))?.shift() ?? hostMessage(each)),
  ];
}

/** Pi lets a handler drop a tool call or its result, and mends that before the request. The host refuses it. */
export function paired(messages: Json[]): Json[] {
  const results = new Map<string, Json[]>();
  for (const each of messages.filter(({ role }) => role === "toolResult")) {
    results.set(each.toolCallId, [...(results.get(each.toolCallId) ?? []), each]);
  }
  const mended: Json[] = [];
  for (const message of messages.filter(({ role }) => role !== "toolResult")) {
    const calls =
      message.role === "assistant" ? message.content.filter(({ type }: Json) => type === "toolCall") : [];
    const answers = calls.map(
      ({ id, name }: Json) =>
        results.get(id)?.shift() ?? {
          role: "toolResult",
          toolCallId: id,
          toolName: name,
          content: "No result provided",
          isError: true,
        },
    );
    // Results that ended out of order keep it, so that an untouched conversation counts as unchanged.
    mended.push(message, ...answers.sort((a: Json, b: Json) => messages.indexOf(a) - messages.indexOf(b)));
  }
  return mended;
}

export function piEntry(entry: t.Entry): Json {
  const { id, message, custom, summary, selection } = entry;
  const base = {
    id,
    parentId: entry.parentId || null,
    timestamp: new Date(entry.created * 1000).toISOString(),
  };
  if (message) {
    const { role, timestamp, ...fields } = piMessage(message, Math.round(entry.created * 1000));
    if (role === "custom") return { type: "custom_message", ...base, ...fields };
    return { type: "message", ...base, message: { role, ...fields, timestamp } };
  }
  if (custom) return { type: "custom", ...base, customType: custom.customType, data: plain(custom.data) };
  if (summary) {
    const fields = {
      ...base,
      summary: summary.text,
      details: plain(summary.details),
      fromHook: !!entry.extension,
    };
    return summary.compaction
      ? { type: "compaction", ...fields, firstKeptEntryId: summary.firstKeptId, tokensBefore: 0 }
      : { type: "branch_summary", ...fields, fromId: entry.parentId };
  }
  if (selection?.model) {
    const { provider, id: modelId } = piModelName(selection.model);
    return { type: "model_change", ...base, provider, modelId };
  }
  if (selection?.thinking) {
    return { type: "thinking_level_change", ...base, thinkingLevel: piThinking(selection.thinking) };
  }
  // Pi has no such kind, but the tree needs the node.
  return { type: "custom", ...base, customType: `stockade:${entry.kind}` };
}
