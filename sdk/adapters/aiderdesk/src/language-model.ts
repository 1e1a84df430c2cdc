/** Speaks to a language model of the AI SDK (specification v2 or later) in the host's terms. */

import { type Init, type Json, textOf, type types } from "stockade-sdk";
import { stringifyJson } from "stockade-sdk/adapter";
import { defined, hostResult } from "./calls.ts";
import { argumentsOf } from "./messages.ts";
import { showSettings } from "./profiles.ts";

type Chunk = Init<types.Chunk>;

function promptPart({ text, image, reasoning, toolCall }: types.Content, version: number): Json {
  if (image) {
    return {
      type: "file",
      mediaType: image.mimeType,
      data: version < 4 ? image.data : { type: "data", data: image.data },
    };
  }
  if (reasoning)
    return { type: "reasoning", text: reasoning.text, providerOptions: reasoning.providerData ?? undefined };
  if (!toolCall) return { type: "text", text };
  const { id: toolCallId, name: toolName, providerData } = toolCall;
  return {
    type: "tool-call",
    toolCallId,
    toolName,
    input: argumentsOf(toolCall),
    providerOptions: providerData ?? undefined,
  };
}

function promptMessages(message: types.Message, version: number): Json[] {
  const parts = (blocks: readonly types.Content[]) => blocks.map((block) => promptPart(block, version));
  if (message.role !== "tool") return [{ role: message.role, content: parts(message.content) }];
  const { toolCallId, toolName, isError } = message;
  const output = { type: isError ? "error-text" : "text", value: textOf(message) };
  return [{ role: "tool", content: [{ type: "tool-result", toolCallId, toolName, output }] }];
}

/** The options of doStream and doGenerate. */
export function callOptions(request: types.ProviderRequest, model: Json, cacheControl: Json): Json {
  const version = Number(String(model.specificationVersion).slice(1));
  if (!(version >= 2))
    throw new TypeError("createLlm must return a language model of the AI SDK, version 5 or later.");
  const prompt = request.messages.flatMap((message) => promptMessages(message, version));
  // Few endpoints take an image in a tool's result, and all take one from the user.
  const results = request.messages.slice(request.messages.findLastIndex(({ role }) => role !== "tool") + 1);
  const images = results.flatMap(({ content }) => content.filter((block) => block.image));
  if (images.length)
    prompt.push({ role: "user", content: images.map((block) => promptPart(block, version)) });
  const marked = cacheControl?.placement === "message-part" ? prompt.at(-1)?.content.at(-1) : prompt.at(-1);
  if (cacheControl && marked)
    marked.providerOptions = { ...marked.providerOptions, ...cacheControl.providerOptions };
  const { maxRetries, stopSequences, ...settings } = showSettings(request.settings);
  const tools = request.tools.map(({ name, description, inputSchema }) => ({
    type: "function",
    name,
    description,
    inputSchema,
  }));
  return defined({
    ...settings,
    stopSequences: stopSequences?.length ? stopSequences : undefined,
    prompt: request.system ? [{ role: "system", content: request.system }, ...prompt] : prompt,
    tools: tools.length ? tools : undefined,
    toolChoice: tools.length ? { type: request.toolsCallable ? "auto" : "none" } : undefined,
    responseFormat: request.outputSchema ? { type: "json", schema: request.outputSchema } : undefined,
  });
}

/** The counts were plain numbers until v3. */
export function hostUsage({
  inputTokens: input,
  outputTokens: output,
  ...old
}: Json = {}): Init<types.Usage> {
  const count = (value: unknown) => (Number.isInteger(value) ? (value as number) : undefined);
  return {
    inputTokens: count(input?.total ?? input),
    outputTokens: count(output?.total ?? output),
    cacheReadTokens: count(input?.cacheRead ?? old.cachedInputTokens),
    cacheWriteTokens: count(input?.cacheWrite),
    reasoningTokens: count(output?.reasoning ?? old.reasoningTokens),
  };
}

/** A reply's parts, in the form of a stream's, however it was asked for. */
export async function* partsOf(model: Json, options: Json, stream: boolean): AsyncIterable<Json> {
  if (stream) return yield* (await model.doStream(options)).stream;
  const { content, ...rest } = await model.doGenerate(options);
  for (const part of content) {
    if (part.type !== "text" && part.type !== "reasoning") yield part;
    else
      yield* [
        { type: `${part.type}-delta`, delta: part.text },
        { ...part, type: `${part.type}-end` },
      ];
  }
  yield { ...rest, type: "finish" };
}

/** The host's chunks for one part. `signed` gathers a reasoning block's metadata, which may come on any of its parts. */
export function chunksOf(part: Json, signed: { metadata?: Json }): Chunk[] {
  if (part.type.startsWith("reasoning-")) signed.metadata = part.providerMetadata ?? signed.metadata;
  switch (part.type) {
    case "text-delta":
      return part.delta ? [{ text: part.delta }] : [];
    case "reasoning-delta":
      return part.delta ? [{ reasoning: part.delta }] : [];
    // A call is sent whole. Until then, this shows the host that the reply is alive.
    case "tool-input-delta":
      return [{ text: "" }];
    case "reasoning-end": {
      const reasoningData = signed.metadata;
      signed.metadata = undefined;
      return reasoningData ? [{ reasoningData }] : [];
    }
    case "tool-call": {
      const {
        toolCallId: id,
        toolName: name,
        input,
        providerExecuted,
        providerMetadata: providerData,
      } = part;
      const text = typeof input === "string" ? input : stringifyJson(input ?? {});
      return [{ toolCall: { id, name, arguments: text, providerExecuted, providerData } }];
    }
    case "tool-result": {
      const { content, details } = hostResult("", part.result);
      return part.preliminary
        ? []
        : [{ toolResult: { toolCallId: part.toolCallId, content, details, isError: part.isError } }];
    }
    case "finish": {
      const reason = part.finishReason?.unified ?? part.finishReason;
      if (reason === "error" || reason === "content-filter")
        throw new Error(`The reply ended with: ${reason}.`);
      const metadata = part.providerMetadata;
      return [
        ...(metadata ? [{ metadata }, { state: metadata }] : []),
        ...(reason === "length" ? [{ stopReason: reason }] : []),
      ];
    }
    case "error":
      throw part.error;
    default:
      return [];
  }
}
