/** `pi.registerProvider`: a provider's stream, made by Pi's own code or the extension's, becomes the host's chunks. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { types as t } from "stockade-sdk";
import { type Context, type Extension, type Handle, type Init, type Json, ProviderError } from "stockade-sdk";
import { report, unsupported } from "stockade-sdk/scope";
import { decline } from "./limits.ts";
import { fire } from "./local.ts";
import { hostContent, hostUsage, piMessage } from "./messages.ts";
import { AGENT, piAi, piFile } from "./modules.ts";
import { piThinking, swapTool } from "./names.ts";

interface Offer {
  given: Json;
  models: Json[];
  /** The key is a placeholder, which the host's proxy swaps. */
  auth(model: Json): Promise<Json>;
  stream(model: Json, context: Json, options: Json): Json;
  handle?: Handle;
}

const offers = new Map<string, Offer>();
let extension: Extension;

export function offerProviders(ext: Extension): void {
  extension = ext;
}

export function ownModels(): Json[] {
  return [...offers.values()].flatMap((offer) => offer.models);
}

function noKey(model: Json, variable = "NAME", oauth = false): ProviderError {
  const where = URL.parse(model.baseUrl)?.host ?? "HOST";
  const login = oauth ? " stockade does not support a provider's `oauth` login." : "";
  return new ProviderError(
    `${model.provider} has no key. Give it one with --grant secret:${variable}@${where}.${login}`,
  );
}

function fromConfig(name: string, config: Json): Offer {
  const offer: Offer = {
    given: config,
    models: [],
    async auth(model) {
      const values = piFile(join(AGENT, "core/resolve-config-value.js"));
      const apiKey = config.apiKey && values.resolveConfigValue(config.apiKey);
      if (!apiKey) throw noKey(model, values.getConfigValueEnvVarNames(config.apiKey ?? "")[0], config.oauth);
      const headers = values.resolveHeadersOrThrow({ ...config.headers, ...model.headers }, name);
      return {
        apiKey,
        headers: { ...headers, ...(config.authHeader && { Authorization: `Bearer ${apiKey}` }) },
      };
    },
    stream: (...values) => (config.streamSimple ?? piAi.streamSimple)(...values),
  };
  const list = (models: Json[]) => {
    offer.models = models
      .filter(({ type = "chat" }) => type === "chat")
      .map((model) => ({
        ...model,
        ...{ provider: name, api: model.api ?? config.api, baseUrl: model.baseUrl ?? config.baseUrl },
      }));
  };
  list(config.models ?? []);
  if (config.refreshModels)
    refreshing(name, offer, async (context) => list(await config.refreshModels(context)));
  return offer;
}

function fromObject(provider: Json): Offer {
  const ctx = {
    env: async (name: string) => process.env[name],
    fileExists: async (path: string) => existsSync(path),
  };
  const offer: Offer = {
    given: provider,
    models: [...provider.getModels()],
    async auth(model) {
      const resolved = await provider.auth?.apiKey?.resolve({ ctx });
      if (!resolved) throw noKey(model, undefined, provider.auth?.oauth);
      return { ...resolved.auth, env: resolved.env };
    },
    stream: (...values) => provider.streamSimple(...values),
  };
  if (provider.refreshModels) {
    refreshing(provider.id, offer, async (context) => {
      await provider.refreshModels(context);
      offer.models = [...provider.getModels()];
    });
  }
  return offer;
}

function refreshing(name: string, offer: Offer, refresh: (context: Json) => Promise<void>): void {
  const store = { read: async () => undefined, write: async () => {}, delete: async () => {} };
  const publish = async ({ update }: Json) => {
    update?.();
    return true;
  };
  refresh({ store, publish, allowNetwork: true, signal: new AbortController().signal }).then(
    () => offers.get(name) === offer && announce(name, offer),
    (error) => report(`The provider ${name} could not list its models`, error),
  );
}

function contextOf(request: t.ProviderRequest, model: Json): Json {
  const messages = request.messages.map((message) => {
    const converted = piMessage(message);
    if (converted.role === "custom") return { ...converted, role: "user" };
    // Pi sends signatures back only to the model that made them.
    const own = `/${message.model}`.endsWith(`/${model.provider}/${model.id}`);
    return own ? { ...converted, api: model.api, provider: model.provider, model: model.id } : converted;
  });
  const tools = request.tools.map(({ name, description, inputSchema }) => ({
    name: swapTool(name),
    description,
    parameters: inputSchema,
  }));
  const schema =
    request.outputSchema && `Answer with JSON alone, to fit: ${JSON.stringify(request.outputSchema)}`;
  const systemPrompt = [request.system, schema].filter(Boolean).join("\n\n");
  return inEitherForm({ systemPrompt, messages, tools: request.toolsCallable ? tools : undefined });
}

/**
 * Pi 1.10 has the prompt and the tools in a leading system message, and 0.82 had them in two fields. A provider
 * that reads either field was written for 0.82, so the message, which it would not expect, is then taken out.
 */
function inEitherForm(former: Json): Json {
  const messages = [...piAi.normalizeContext(former).messages];
  const opening = messages[0]?.role === "system" ? messages[0] : undefined;
  if (opening) opening.content = [{ type: "text", text: former.systemPrompt }];
  const field = (name: string) => ({
    get() {
      if (opening && messages[0] === opening) messages.shift();
      return former[name];
    },
  });
  return Object.defineProperties(
    { messages },
    { systemPrompt: field("systemPrompt"), tools: field("tools") },
  );
}

function failure(message: Json, model: Json): ProviderError {
  const text = message.errorMessage ?? "The provider failed.";
  const retryable = piAi.isRetryableAssistantError(message);
  return new ProviderError(text, {
    retryable,
    contextOverflow: piAi.isContextOverflow(message, model.contextWindow),
  });
}

async function* generate(
  offer: Offer,
  request: t.ProviderRequest,
  ctx: Context,
): AsyncIterable<Init<t.Chunk>> {
  const listed = offer.models.find(({ id }) => id === request.model);
  if (!listed) throw new ProviderError(`It has no model named ${request.model}.`);
  const { baseUrl = listed.baseUrl, ...auth } = await offer.auth(listed);
  const model = { ...listed, baseUrl };
  const { maxOutputTokens: maxTokens, temperature, thinking } = request.settings ?? {};
  const reasoning = piThinking(thinking) === "off" ? undefined : thinking;
  const options = {
    ...{ ...request.options, ...auth, maxTokens, temperature, reasoning, signal: ctx.signal },
    onProviderStreamEvent: (data: unknown) =>
      fire("provider_stream_event", { provider: model.provider, api: model.api, model: model.id, data }),
    ...{ sessionId: request.conversation, maxRetries: 0, ...(!request.cache && { cacheRetention: "none" }) },
  };
  let streamed = false;
  for await (const event of await offer.stream(model, contextOf(request, model), options)) {
    streamed ||= event.type === "text_delta";
    if (event.type === "text_delta") yield { text: event.delta };
    // A call is sent whole. Until then, this shows the host that the reply is alive.
    else if (event.type === "toolcall_delta") yield { text: "" };
    else if (event.type === "thinking_delta") yield { reasoning: event.delta };
    else if (event.type === "error") throw failure(event.error, model);
    else if (event.type === "thinking_end") {
      const reasoningData = hostContent([event.partial.content[event.contentIndex]])[0]?.reasoning
        ?.providerData;
      if (reasoningData) yield { reasoningData };
    } else if (event.type === "done") {
      for (const { text, toolCall } of hostContent(event.message.content)) {
        if (toolCall) yield { toolCall };
        else if (text && !streamed) yield { text };
      }
      // Without a cost, the host works it out from the prices.
      const usage = hostUsage(event.message.usage);
      if (usage) yield { usage: { ...usage, cost: usage.cost || undefined } };
      if (event.reason === "length") yield { stopReason: "length" };
      return;
    }
  }
  throw new ProviderError("Its stream ended before the reply did.");
}

function announce(name: string, offer: Offer): void {
  const price = (dollars?: number) => (dollars === undefined ? undefined : dollars / 1e6);
  const models = offer.models.map(({ id, contextWindow, maxTokens, cost = {}, input, reasoning }) => ({
    ...{
      id,
      reasoning,
      contextTokens: contextWindow,
      maxOutputTokens: maxTokens,
      images: input?.includes("image"),
    },
    ...{ inputCost: price(cost.input), outputCost: price(cost.output) },
    ...{ cacheReadCost: price(cost.cacheRead), cacheWriteCost: price(cost.cacheWrite) },
  }));
  offer.handle?.dispose();
  offer.handle = extension.provider({
    name,
    models,
    generate: (request, ctx) => generate(offer, request, ctx),
  });
}

export const providers = {
  registerProvider(first: Json, config?: Json): void {
    const name = typeof first === "string" ? first : first.id;
    // In Pi, a second registration adds to the first.
    const merged = config && { ...offers.get(name)?.given, ...config };
    if (merged && !merged.models && !merged.refreshModels) {
      const member = "pi.registerProvider without models";
      // Going on would send the user's requests to a place that they meant to avoid.
      if (merged.baseUrl) unsupported(member, "an extension cannot redirect the user's own provider")();
      decline(member, "the user's own providers run in the host, with their keys");
      return;
    }
    const offer = merged ? fromConfig(name, merged) : fromObject(first);
    providers.unregisterProvider(name);
    offers.set(name, offer);
    announce(name, offer);
  },
  unregisterProvider(name: string): void {
    offers.get(name)?.handle?.dispose();
    offers.delete(name);
  },
  getRegisteredProviderIds: () => [...offers.keys()],
  getRegisteredProviderConfig: (name: string) =>
    offers.get(name)?.given.getModels ? undefined : offers.get(name)?.given,
  getRegisteredNativeProvider: (name: string) =>
    offers.get(name)?.given.getModels ? offers.get(name)?.given : undefined,
};
