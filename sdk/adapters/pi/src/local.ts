/** Pi's events that arise inside this process, and never reach the host. */

import type { Handle, Json } from "stockade-sdk";
import { report } from "stockade-sdk/scope";

const listeners = new Set<{ type: string; run(event: Json): Promise<unknown> }>();

export function listen(type: string, run: (event: Json) => Promise<unknown>): Handle {
  const listener = { type, run };
  listeners.add(listener);
  const dispose = () => void listeners.delete(listener);
  return { dispose, [Symbol.dispose]: dispose };
}

export function isHeard(type: string): boolean {
  return [...listeners].some((listener) => listener.type === type);
}

export async function fire(type: string, event: Json): Promise<void> {
  for (const listener of [...listeners].filter((each) => each.type === type)) {
    await listener.run(event).catch((error) => report(`Its ${type} handler failed`, error));
  }
}
