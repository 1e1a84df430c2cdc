/** Pi's own agent, as a child of an extension. It has the extension's grants, and the host's models. */

import type { Context, Json } from "stockade-sdk";
import { connect } from "stockade-sdk/scope";
// First, because it and models.ts import each other and work only in this order.
import "./context.ts";
import { HOST_API } from "./messages.ts";
import { mirror } from "./mirror.ts";
import { piModel, STAND_IN_KEY, throughHost } from "./models.ts";
import { piAgent } from "./modules.ts";

export async function runPi(ctx: Context, words: string[]): Promise<void> {
  await connect(ctx);
  [mirror.agent, mirror.models] = await Promise.all([ctx.agent.state(), ctx.models.list()]);
  const current = mirror.agent.selection?.model ?? "";
  const models = [...new Set([current, ...mirror.models.map(({ id }) => id)])].filter(Boolean).map(piModel);

  const offerModels = (pi: Json) => {
    for (const provider of new Set(models.map((model) => model.provider))) {
      pi.registerProvider(provider, {
        ...{
          api: HOST_API,
          apiKey: STAND_IN_KEY,
          baseUrl: "https://stockade.invalid",
          streamSimple: throughHost,
        },
        models: models
          .filter((model) => model.provider === provider)
          .map(({ baseUrl, ...model }) => ({
            ...model,
            contextWindow: model.contextWindow || 128_000,
            maxTokens: model.maxTokens || 16_384,
          })),
      });
    }
  };
  const chooses = words.includes("--model") || words.includes("--provider") || !current;
  // Pi takes a first word such as `install` for a command of its own.
  const isCommand = /^(install|remove|uninstall|update|list|config|auth|mcp)$/.test(words[0] ?? "");
  const model = chooses || isCommand ? [] : ["--model", `${models[0].provider}/${models[0].id}`];
  Object.assign(process.env, { PI_OFFLINE: "1", PI_TELEMETRY: "0", PI_CODING_AGENT: "true" });
  await piAgent.main([...model, ...words], { extensionFactories: [offerModels] });
}
