/** Virtual models. Each is a provider's model whose reply comes from the model that its router picks. */

import type { Json } from "stockade-sdk";
import { context } from "./context.ts";
import { refresh, want } from "./mirror.ts";
import { piModel, throughHost } from "./models.ts";
import { hostModel } from "./names.ts";
import { providers } from "./providers.ts";
import { appendEntry, branch } from "./session.ts";

const STATE = "pi.virtual-model-state";

const definitions = new Map<string, Map<string, Json>>();
let previous: Json;

async function routed(model: Json, given: Json, options: Json): Promise<Json> {
  for (const part of ["session", "agent", "models"] as const) want(part);
  await refresh();
  const { provider, id: modelId } = model;
  const { state } =
    branch().findLast(
      ({ customType, data }) =>
        customType === STATE && data.provider === provider && data.modelId === modelId,
    )?.data ?? {};
  const request = {
    ...{ model, state, previous, messages: given.messages, signal: options.signal },
    thinkingLevel: options.reasoning ?? "off",
    reason: given.messages.at(-1)?.role === "user" ? "user" : "continuation",
  };
  const route = await definitions.get(provider)?.get(modelId).route(request, context());
  if (route.state !== undefined && route.state !== state) {
    appendEntry(STATE, { provider, modelId, state: route.state });
  }
  previous = { model: piModel(hostModel(route.model)), thinkingLevel: route.thinkingLevel };
  const reasoning = route.thinkingLevel === "off" ? undefined : route.thinkingLevel;
  const stream = throughHost(route.model, given, { ...options, reasoning });
  // The host counts the call that it makes, so the reply must not count it again.
  return (async function* () {
    for await (const event of stream) {
      yield event.type === "done" ? { ...event, message: { ...event.message, usage: undefined } } : event;
    }
  })();
}

function announce(id: string): void {
  const models = [...(definitions.get(id)?.values() ?? [])].map(
    ({ route, thinkingLevels = [], ...rest }) => ({
      ...{ api: "pi-virtual", baseUrl: "", input: ["text", "image"], ...rest },
      reasoning: thinkingLevels.some((level: string) => level !== "off"),
    }),
  );
  const auth = { apiKey: { resolve: async () => ({ auth: {} }) } };
  if (!models.length) providers.unregisterProvider(id);
  else providers.registerProvider({ id, name: id, auth, getModels: () => models, streamSimple: routed });
}

export const virtualModels = {
  registerVirtualModel(definition: Json): void {
    const { provider, id } = definition;
    if (!definitions.has(provider) && providers.getRegisteredProviderIds().includes(provider)) {
      throw new Error(`stockade lists virtual models apart from others. Give ${id} a provider of its own.`);
    }
    definitions.set(provider, (definitions.get(provider) ?? new Map()).set(id, definition));
    announce(provider);
  },
  unregisterVirtualModel(provider: string, id: string): void {
    if (definitions.get(provider)?.delete(id)) announce(provider);
  },
};
