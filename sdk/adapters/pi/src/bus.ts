/** `pi.events`. Within a package it passes any value, at once. Between extensions it passes JSON, under `bus`. */

import type { Extension, Handle, Json } from "stockade-sdk";
import { logStack } from "stockade-sdk/adapter";
import { held, invoked, write } from "stockade-sdk/scope";
import { plain } from "./messages.ts";

interface Listener {
  channel: string;
  handler(data: unknown): unknown;
}

const listeners = new Set<Listener>();
let refused = false;

async function deliver({ handler }: Listener, data: unknown): Promise<void> {
  try {
    await handler(data);
  } catch (error) {
    logStack(error);
  }
}

function forward(channel: string, value: unknown): void {
  let data: Json;
  try {
    data = plain(value);
  } catch {
    console.error(`What was emitted on ${channel} is not JSON, so it stays within this extension.`);
    return;
  }
  write("pi.events.emit", (ctx) => ctx.bus.emit({ channel, data }));
}

/** `keep` takes each subscription, to end it with the instance. */
export function bus(ext: Extension, keep: (subscription: Handle) => void): Json {
  return {
    emit(channel: string, data: unknown): void {
      const local = [...listeners].filter((listener) => listener.channel === channel);
      for (const listener of local) void deliver(listener, data);
      const granted = held().includes("bus");
      // What nobody here listens for was meant for another extension, so the user hears of the grant, once.
      if (granted || (!local.length && !refused)) forward(channel, data);
      refused ||= !granted && !local.length;
    },
    on(channel: string, handler: Listener["handler"]): () => void {
      const listener = { channel, handler };
      listeners.add(listener);
      const remote =
        held().includes("bus") &&
        ext.onBus(
          channel,
          ({ data, sender }, ctx) => sender !== ctx.name && invoked(ctx, () => deliver(listener, data)),
        );
      const dispose = () => {
        listeners.delete(listener);
        if (remote) remote.dispose();
      };
      keep({ dispose, [Symbol.dispose]: dispose });
      return dispose;
    },
  };
}
