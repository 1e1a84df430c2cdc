/** `ctx.model`, `ctx.modelRegistry`, and the way of a direct model call to the host. */

import { join } from "node:path";
import type { Json, types as t } from "stockade-sdk";
import { ask } from "stockade-sdk/scope";
import { decline } from "./limits.ts";
import { HOST_API, hostMessage, piMessage, piUsage, plain } from "./messages.ts";
import { mirror, want } from "./mirror.ts";
import { AGENT, AI, patch, piAi } from "./modules.ts";
import { hostModel, hostThinking, piModelName, swapTool } from "./names.ts";
import { ownModels, providers } from "./providers.ts";
import { virtualModels } from "./virtual.ts";

/** Handed out in place of a key. A call that carries it goes to the host. */
export const STAND_IN_KEY = "stockade-makes-this-call";

export function piModel(name: string): Json {
  const own = ownModels().find((model) => hostModel(model) === name);
  if (own) return own;
  const info: Partial<t.ModelInfo> = mirror.models?.find(({ id }) => id === name) ?? {};
  const { provider, id } = piModelName(name);
  return {
    ...{ provider, id, name: id, api: HOST_API, baseUrl: "" },
    reasoning: info.reasoning ?? false,
    input: info.images ? ["text", "image"] : ["text"],
    cost: {
      input: (info.inputCost ?? 0) * 1e6,
      output: (info.outputCost ?? 0) * 1e6,
      cacheRead: 0,
      cacheWrite: 0,
    },
    contextWindow: info.contextTokens ?? mirror.agent?.contextLimit ?? 0,
    maxTokens: info.maxOutputTokens ?? 0,
  };
}

export function currentModel(): Json {
  const name = want("agent").agent?.selection?.model;
  return name ? piModel(name) : undefined;
}

function names(): string[] {
  const current = mirror.agent?.selection?.model;
  const listed = (want("models").models ?? []).map(({ id }) => id);
  return [...new Set([...listed, ...ownModels().map(hostModel), ...(current ? [current] : [])])];
}

const isSetUp = (provider: string) => names().some((name) => piModelName(name).provider === provider);

export const modelRegistry = {
  async refresh(): Promise<Json> {
    mirror.models = await ask((ctx) => ctx.models.list());
    return { aborted: false, errors: new Map() };
  },
  getError: () => undefined,
  getAll: () => names().map(piModel),
  getAvailable: () => names().map(piModel),
  find(provider: string, id: string): Json {
    const name = hostModel({ provider, id });
    return names().includes(name) ? piModel(name) : undefined;
  },
  hasConfiguredAuth: (model: Json) => isSetUp(model.provider),
  getApiKeyAndHeaders: async (model: Json) =>
    isSetUp(model.provider)
      ? { ok: true, apiKey: STAND_IN_KEY, headers: {} }
      : { ok: false, error: `No API key for ${model.provider} is set up in stockade.` },
  getApiKeyForProvider: async (provider: string) => (isSetUp(provider) ? STAND_IN_KEY : undefined),
  getApiKey: async (model: Json) => (isSetUp(model.provider) ? STAND_IN_KEY : undefined),
  getProviderAuth: async (provider: string) =>
    isSetUp(provider) ? { auth: { apiKey: STAND_IN_KEY } } : undefined,
  getProviderAuthStatus: (provider: string) => ({ configured: isSetUp(provider) }),
  getProviderDisplayName: (provider: string) => provider,
  getProvider: (id: string) =>
    isSetUp(id)
      ? {
          ...{ id, name: id, stream: throughHost, streamSimple: throughHost },
          getModels: () => modelRegistry.getAll().filter((model) => model.provider === id),
        }
      : undefined,
  isUsingOAuth: () => false,
  stream: throughHost,
  streamSimple: throughHost,
  complete: (model: Json, context: Json, options?: Json) => throughHost(model, context, options).result(),
  // The host has chat models only.
  getModelsOfType: ofType,
  getAvailableOfType: async (type: string, provider?: string) => ofType(type, provider),
  findOfType: oneOfType,
  getModelOfType: oneOfType,
  classify: async (model: Json) => ({ ...noSuchModel("modelRegistry.classify", model), answers: {} }),
  generateImages: async (model: Json) => ({
    ...noSuchModel("modelRegistry.generateImages", model),
    output: [],
  }),
  ...providers,
  ...virtualModels,
};

function ofType(type: string, provider?: string): Json[] {
  return type === "chat"
    ? names()
        .map(piModel)
        .filter((each) => !provider || each.provider === provider)
    : [];
}

function oneOfType(type: string, provider: string, id: string): Json {
  return ofType(type, provider).find((each) => each.id === id);
}

/** As in Pi, these calls report a failure in their result. */
function noSuchModel(member: string, model: Json): Json {
  const errorMessage = decline(member, "an extension holds no key, and the host calls only chat models");
  return { provider: model?.provider, model: model?.id, stopReason: "error", errorMessage };
}

async function generate(model: Json, context: Json, options: Json): Promise<Json> {
  const transcript: Json[] = piAi.normalizeContext(context).messages;
  const [systemPrompt, tools] = [piAi.getCurrentSystemPrompt(transcript), piAi.getCurrentTools(transcript)];
  const messages = transcript.filter(({ role }) => role !== "system");
  const thinking = options.reasoning ?? options.reasoningEffort;
  const settings = {
    maxOutputTokens: Math.floor(options.maxTokens) || undefined,
    temperature: options.temperature,
    thinking: typeof thinking === "string" ? hostThinking(thinking) : undefined,
  };
  const request = {
    model: hostModel(model),
    system: systemPrompt,
    messages: messages.map(hostMessage),
    tools: tools?.map(({ name, description, parameters }: Json) => ({
      name: swapTool(name),
      description,
      inputSchema: { type: "object", ...plain(parameters) },
    })),
    settings,
  };
  const answer = await ask((ctx) =>
    (options.signal ? ctx.withSignal(options.signal) : ctx).models.generate(request),
  );
  return piMessage(answer.message as t.Message);
}

/** Like Pi's streams, it reports a failure as its last event. The whole reply comes at once. */
export function throughHost(model: Json, context: Json, options: Json = {}): Json {
  const stream = piAi.createAssistantMessageEventStream();
  const succeed = (partial: Json) => {
    stream.push({ type: "start", partial });
    for (const [contentIndex, block] of partial.content.entries()) {
      const kind = block.type.toLowerCase();
      const text = block.text ?? block.thinking ?? JSON.stringify(block.arguments);
      const whole = kind === "toolcall" ? { toolCall: block } : { content: text };
      stream.push({ type: `${kind}_start`, contentIndex, partial });
      stream.push({ type: `${kind}_delta`, contentIndex, delta: text, partial });
      stream.push({ type: `${kind}_end`, contentIndex, ...whole, partial });
    }
    stream.push({ type: "done", reason: partial.stopReason, message: partial });
  };
  const fail = ({ message }: Error) => {
    const reason = options.signal?.aborted ? "aborted" : "error";
    const about = { role: "assistant", api: model.api, provider: model.provider, model: model.id };
    const error = {
      ...about,
      content: [],
      usage: piUsage(undefined),
      stopReason: reason,
      errorMessage: message,
    };
    stream.push({ type: "error", reason, error: { ...error, timestamp: Date.now() } });
  };
  generate(model, context, options).then(succeed, fail);
  return stream;
}

/** An agent that the extension runs itself, as with `createAgentSession`, asks this class for its model. */
function routeRuntime({ prototype }: Json): void {
  const { hasConfiguredAuth, getAuth, prepareRequest } = prototype;
  Object.assign(prototype, {
    hasConfiguredAuth(provider: string) {
      return hasConfiguredAuth.call(this, provider) || isSetUp(provider);
    },
    async getAuth(model: Json, overrides: Json) {
      const own = await getAuth.call(this, model, overrides);
      return own ?? modelRegistry.getProviderAuth(model.provider ?? model);
    },
    async prepareRequest(model: Json, options: Json) {
      const own = model.api === HOST_API ? undefined : await prepareRequest.call(this, model, options);
      if (own && own.options.apiKey !== STAND_IN_KEY) return own;
      return { model, options, provider: { stream: throughHost, streamSimple: throughHost } };
    },
  });
}

/** Every call that is made with pi-ai goes to the host, unless it brings a key of the extension's own. */
export function routeModelCalls(): void {
  patch(join(AGENT, "core/model-runtime.js"), "$(ModelRuntime)", routeRuntime);
  patch(join(AI, "compat.js"), "$(getApiProviders(), registerApiProvider)", (builtIn, register) => {
    const routed = (direct: Json) => (model: Json, context: Json, options: Json) =>
      (options?.apiKey && options.apiKey !== STAND_IN_KEY ? direct : throughHost)(model, context, options);
    for (const { api, stream, streamSimple } of builtIn) {
      register({ api, stream: routed(stream), streamSimple: routed(streamSimple) });
    }
    register({ api: HOST_API, stream: throughHost, streamSimple: throughHost });
  });
}
