/** Model providers. */

import type { Context } from "./context.ts";
import type * as t from "./generated/types.ts";
import type { Handler } from "./registry.ts";
import type { Init } from "./shapes.ts";

export interface Provider extends Init<t.ProviderSpec> {
  name: string;
  /** Yields one reply; a string is text. Give `ctx.signal` to `fetch`, so that an interrupt ends it. */
  generate(request: t.ProviderRequest, ctx: Context): AsyncIterable<string | Init<t.Chunk>>;
}

type Advice = Omit<Init<t.ProviderFailure>, "message">;

/** Throw this from `generate` to say why the reply failed, and whether trying again may help. */
export class ProviderError extends Error {
  override name = "ProviderError";
  readonly advice: Advice;

  constructor(message: string, advice: Advice = {}) {
    super(message);
    this.advice = advice;
  }
}

export function answering(generate: Provider["generate"]): Handler {
  return async ({ id, generate: request }, ctx, send) => {
    try {
      for await (const chunk of generate(request as t.ProviderRequest, ctx)) {
        if (ctx.signal.aborted) break;
        send({ streamed: { id, chunk: typeof chunk === "string" ? { text: chunk } : chunk } });
      }
    } catch (error) {
      if (!(error instanceof ProviderError)) throw error;
      return { providerFailure: { ...error.advice, message: error.message } };
    }
    return {};
  };
}
