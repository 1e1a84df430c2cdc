/** `stockade-sdk/adapter`: the layer below `Extension`, for code that runs another system's extensions. */

import { type Extension, registryOf } from "./extension.ts";
import type { Registration } from "./generated/types.ts";
import type { Handle, Handler } from "./registry.ts";
import type { Init } from "./shapes.ts";

export { handleOf } from "./context.ts";
export { logStack } from "./errors.ts";
export { parseJson, stringifyJson } from "./json.ts";
export { serve } from "./serve.ts";
export type { Handler };

/**
 * Registers anything that the protocol has, and answers it in the protocol's terms. Once connected, a
 * registration replaces an earlier one with the same `name`.
 */
export function register(ext: Extension, kind: Init<Registration>, handler?: Handler, name?: string): Handle {
  return registryOf(ext).add(kind, handler, name);
}
