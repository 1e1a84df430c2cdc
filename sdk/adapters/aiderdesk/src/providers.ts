/** The extension's provider strategies, as the host's providers. */

import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { type Context, HostError, type Init, type Json, ProviderError, type types } from "stockade-sdk";
import { report, unsupported } from "stockade-sdk/scope";
import { defined, hostCall, showOutput } from "./calls.ts";
import { extensionContext } from "./context.ts";
import { ext, instance } from "./instance.ts";
import { callOptions, chunksOf, hostUsage, partsOf } from "./language-model.ts";
import { holds, project, type Task } from "./mirror.ts";
import type { Offer } from "./offers.ts";
import { showSettings } from "./profiles.ts";

// A list that takes longer is registered at the next prompt, so that a slow server does not fail the start.
const PATIENCE_MILLISECONDS = 4000;
const OVERFLOW = /context (length|window)|maximum context|prompt is too long|too many tokens/i;

const listings = new Map<string, { models: Json[]; done: Promise<unknown> }>();
const authorities = new Map<string, string>();

const tlsRegistrar = {
  setTlsPolicy(origin: string, { rejectUnauthorized, caCertPath }: Json) {
    if (rejectUnauthorized === false)
      unsupported("rejectUnauthorized: false", "give the server's CA in caCertPath")();
    if (caCertPath) authorities.set(new URL(origin).hostname, readFileSync(caCertPath, "utf8"));
  },
  clearTlsPolicy: (origin: string) => void authorities.delete(new URL(origin).hostname),
};

function profileOf({ id, name, provider, headers }: Json, options?: Json): Json {
  return { id, name, provider: { ...provider, ...options }, headers };
}

async function modelsOf(definition: Json): Promise<Json[]> {
  if (!holds("provider")) return [];
  let listing = listings.get(definition.id);
  if (!listing) {
    const models: Json[] = [];
    const load = async () => {
      const answer = await definition.strategy.loadModels(profileOf(definition), {}, tlsRegistrar);
      if (!answer.success) throw new Error(answer.error);
      models.push(...answer.models);
    };
    const loading = load().catch((error) => {
      // It may work at the next prompt, after a login for one.
      listings.delete(definition.id);
      report(`The provider ${definition.id} listed no models`, error);
    });
    listing = { models, done: Promise.race([loading, delay(PATIENCE_MILLISECONDS)]) };
    listings.set(definition.id, listing);
  }
  await listing.done;
  return listing.models;
}

function hostModelInfo(model: Json, provider: Json): Init<types.ModelInfo> {
  // Each level overrides the one before, and switching one flag on switches the other off.
  let [requireStreaming, disableStreaming]: (boolean | undefined)[] = [];
  for (const level of [model, provider, model.providerOverrides ?? {}]) {
    if (level.requireStreaming) [requireStreaming, disableStreaming] = [true, false];
    else if (level.disableStreaming) [requireStreaming, disableStreaming] = [false, true];
    else
      [requireStreaming, disableStreaming] = [
        level.requireStreaming ?? requireStreaming,
        level.disableStreaming ?? disableStreaming,
      ];
  }
  return defined({
    id: model.id,
    contextTokens: model.maxInputTokens,
    maxOutputTokens: model.maxOutputTokensLimit ?? model.maxOutputTokens,
    inputCost: model.inputCostPerToken,
    outputCost: model.outputCostPerToken,
    cacheReadCost: model.cacheReadInputTokenCost,
    cacheWriteCost: model.cacheWriteInputTokenCost,
    requireStreaming,
    disableStreaming,
  });
}

async function toolSet({ tools }: types.ProviderRequest, ctx: Context): Promise<Json> {
  const { z } = await import("zod");
  const entry = ({ name, description, inputSchema }: types.ToolSpec) => ({
    description,
    get inputSchema() {
      return z.fromJSONSchema(inputSchema);
    },
    execute: async (input: Json, options?: Json) =>
      showOutput(name, await ctx.provider.runTool({ name, input, id: options?.toolCallId })),
  });
  return Object.fromEntries(tools.map((tool) => [tool.name, entry(tool)]));
}

async function* reply(
  definition: Json,
  request: types.ProviderRequest,
  ctx: Context,
): AsyncIterable<Init<types.Chunk>> {
  const { strategy } = definition;
  const profile = profileOf(definition, request.options);
  const listed = (await modelsOf(definition)).find(({ id }) => id === request.model);
  const model = listed ?? { id: request.model, providerId: profile.id };
  const approveTool = async (toolName: string, input: Json) => {
    let call: ReturnType<typeof hostCall>;
    try {
      call = hostCall(toolName, input);
    } catch (error) {
      return [false, (error as Error).message];
    }
    const { approved, reason } = await ctx.provider.approveTool(call);
    return [approved, reason || undefined];
  };
  const tools = await toolSet(request, ctx);
  const state = request.state ?? undefined;
  const given = [
    profile,
    model,
    {},
    ctx.workspace,
    tools,
    request.system,
    state,
    tlsRegistrar,
    request.conversation,
  ];
  const llm = await strategy.createLlm(...given, approveTool);
  const { reasoning } = showSettings(request.settings);
  const options = {
    ...callOptions(request, llm ?? {}, request.cache ? strategy.getCacheControl?.(model) : undefined),
    providerOptions: strategy.getProviderOptions?.(model, reasoning),
    ...strategy.getProviderParameters?.(model, reasoning),
    headers: definition.headers,
    abortSignal: ctx.signal,
  };
  for (const [name, { id, args = {} }] of Object.entries<Json>(
    (await strategy.getProviderTools?.(model)) ?? {},
  )) {
    if (!id)
      unsupported(`the provider tool ${name}`, "only a tool that the provider runs can be listed there")();
    const type = llm.specificationVersion === "v2" ? "provider-defined" : "provider";
    options.tools = [...(options.tools ?? []), { type, id, name, args }];
  }

  const signed = {};
  let finished = false;
  for await (const part of partsOf(llm, options, request.stream)) {
    yield* chunksOf(part, signed);
    if (part.type !== "finish") continue;
    finished = true;
    yield { usage: reported(strategy, profile, model, part) };
  }
  if (!finished) throw new ProviderError("The reply ended before it was finished.", { retryable: true });
}

function reported(strategy: Json, profile: Json, model: Json, part: Json): Init<types.Usage> {
  const usage = hostUsage(part.usage);
  const { inputTokens = 0, outputTokens = 0, cacheReadTokens, cacheWriteTokens, reasoningTokens } = usage;
  const shown = {
    inputTokens,
    outputTokens,
    totalTokens: inputTokens + outputTokens,
    cachedInputTokens: cacheReadTokens,
    inputTokenDetails: { cacheReadTokens, cacheWriteTokens },
    outputTokenDetails: { reasoningTokens },
  };
  const task = { task: project.current?.data ?? { agentTotalCost: 0 } };
  const cost = strategy.getUsageReport?.(task, profile, model, shown, part.providerMetadata)?.messageCost;
  return Number.isFinite(cost) ? { ...usage, cost } : usage;
}

function failure(error: Json, strategy: Json): Error {
  if (error instanceof ProviderError || error instanceof HostError) return error;
  const message = [error?.message ?? String(error), error?.cause?.message].filter(Boolean).join(": ");
  const wait = Number(error?.responseHeaders?.["retry-after"]);
  return new ProviderError(message, {
    retryable: Boolean(strategy.isRetryable ? strategy.isRetryable(error) : error?.isRetryable),
    retryAfterSeconds: wait >= 0 ? wait : undefined,
    contextOverflow: OVERFLOW.test(message),
  });
}

export async function listProviders(task: Task | undefined): Promise<Offer[]> {
  const definitions: Json[] = instance.getProviders?.(extensionContext(task)) ?? [];
  const offer = async (definition: Json): Promise<Offer> => {
    const models = (await modelsOf(definition)).map((model) =>
      hostModelInfo(model, definition.provider ?? {}),
    );
    if (definition.strategy.createVoiceSession)
      report(`The provider ${definition.id}`, new Error("stockade does not support createVoiceSession."));
    const spec = {
      name: definition.id,
      models,
      authorities: [...authorities].map(([host, pem]) => ({ host, pem })),
    };
    async function* generate(request: types.ProviderRequest, ctx: Context) {
      try {
        yield* reply(definition, request, ctx);
      } catch (error) {
        throw failure(error, definition.strategy);
      }
    }
    return {
      name: `provider ${spec.name}`,
      identity: spec,
      register: () => ext.provider({ ...spec, generate }),
    };
  };
  return Promise.all(definitions.map(offer));
}
