/** Conversations, as AiderDesk has them and as the host does. */

import { isDeepStrictEqual } from "node:util";
import { type Init, type Json, textOf, type types } from "stockade-sdk";
import { parseJson, stringifyJson } from "stockade-sdk/adapter";
import {
  defined,
  hostCall,
  hostNames,
  hostPart,
  hostResult,
  showCall,
  showOutput,
  theirName,
} from "./calls.ts";

export function dataUrl({ mimeType, data }: types.Image): string {
  return `data:${mimeType};base64,${Buffer.from(data).toString("base64")}`;
}

/** A model may write arguments that are not an object, or not JSON. */
export function argumentsOf(call: types.ToolCall): Json {
  try {
    const value = parseJson(call.arguments);
    return value && typeof value === "object" ? value : {};
  } catch {
    return {};
  }
}

export function usageReport({ model, usage }: types.Message): Json {
  if (!usage) return undefined;
  const { inputTokens = 0, outputTokens = 0, cacheReadTokens = 0, cacheWriteTokens = 0, cost = 0 } = usage;
  const sentTokens = inputTokens - cacheReadTokens;
  return {
    model,
    sentTokens,
    receivedTokens: outputTokens,
    cacheReadTokens,
    cacheWriteTokens,
    messageCost: cost,
  };
}

export function finishReason(reason: string | undefined): string {
  return { stop: "stop", tool_use: "tool-calls", length: "length", error: "error" }[reason ?? ""] ?? "other";
}

function showPart(block: types.Content): Json {
  if (block.image) return { type: "image", image: dataUrl(block.image), mediaType: block.image.mimeType };
  if (block.reasoning) return { type: "reasoning", text: block.reasoning.text };
  if (!block.toolCall) return { type: "text", text: block.text };
  const { toolName, inputs } = showCall(block.toolCall.name, argumentsOf(block.toolCall));
  return { type: "tool-call", toolCallId: block.toolCall.id, toolName, input: inputs[0] };
}

export function showMessage(message: types.Message): Json {
  const { id, role, content, toolCallId, toolName } = message;
  if (role === "tool") {
    const value = showOutput(toolName, message);
    const type = `${message.isError ? "error-" : ""}${typeof value === "string" ? "text" : "json"}`;
    const result = {
      type: "tool-result",
      toolCallId,
      toolName: theirName(toolName),
      output: { type, value },
    };
    return { id, role, content: [result] };
  }
  const isText = role === "user" && content.every((block) => block.kind === "text");
  return defined({
    id,
    role,
    content: isText ? textOf(message) : content.map(showPart),
    usageReport: usageReport(message),
  });
}

/** What the extension left as it was comes back from `originals`, so the translation loses nothing of it. */
export function hostMessages(
  messages: Json[],
  originals: readonly types.Message[] = [],
): Init<types.Message>[] {
  const byId = new Map(originals.map((each) => [each.id, [each]]));
  const unnamed = originals.filter((each) => !each.id);
  return messages.flatMap((message): Init<types.Message>[] => {
    const candidates = message.id ? (byId.get(message.id) ?? []) : unnamed;
    const same = candidates.find((each) => isDeepStrictEqual(showMessage(each), message));
    if (same) return [same];
    const original = message.id ? candidates[0] : undefined;
    if (message.role === "tool") return message.content.map((part: Json) => toolMessage(part, original));
    const parts =
      typeof message.content === "string" ? [{ type: "text", text: message.content }] : message.content;
    const content = parts.flatMap((part: Json) => hostBlock(part, original));
    return [{ ...original, role: message.role === "assistant" ? "assistant" : "user", content }];
  });
}

function hostBlock(part: Json, original: types.Message | undefined): Init<types.Content>[] {
  const same = original?.content.find((block) => isDeepStrictEqual(showPart(block), part));
  if (same) return [same];
  if (part.type === "reasoning") return [{ reasoning: { text: part.text } }];
  if (part.type !== "tool-call") return [hostPart(part)];
  const { name, input } = hostCall(part.toolName, part.input);
  return [{ toolCall: { id: part.toolCallId, name, arguments: stringifyJson(input) } }];
}

function toolMessage({ toolCallId, toolName, output }: Json, original?: types.Message): Init<types.Message> {
  const name = original?.toolName ?? hostNames(toolName)[0] ?? toolName;
  const { content } = hostResult(name, output.type === "content" ? output : output.value);
  const isError = String(output.type).startsWith("error");
  return { ...original, role: "tool", toolCallId, toolName: name, content, isError };
}
