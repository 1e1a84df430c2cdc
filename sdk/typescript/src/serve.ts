/** Answers the host's invocations until the stream ends. */

import { setTimeout as delay } from "node:timers/promises";
import { Call } from "./call.ts";
import { Channel } from "./channel.ts";
import { Context } from "./context.ts";
import { CapabilityDenied, describe, HostError, logStack, ToolError } from "./errors.ts";
import { Extension, registryOf } from "./extension.ts";
import type { Invocation, Reply } from "./generated/types.ts";
import { Mirror } from "./hooks.ts";
import type { Registry } from "./registry.ts";
import type { Init } from "./shapes.ts";

const BACKLOG = 4096;
const DRAIN_MILLISECONDS = 500;
const CLEAN_UP_MILLISECONDS = 5000;
const FAILURE_CHARACTERS = 16_000;

/** Fills an extension in, once the host has answered and before it is told that the extension is ready. */
export type SetUp = (ext: Extension, ctx: Context) => unknown;

/** Returns after the clean-ups, once the host says to go. Throws a HostError if the stream breaks. */
export async function serve(source: Extension | SetUp, socket = process.env.STOCKADE_SOCKET): Promise<void> {
  if (!socket)
    throw new HostError("stockade starts an extension itself. Run: stockade -e PATH", "unavailable");
  const channel = new Channel(socket);
  const extension = source instanceof Extension ? source : new Extension();
  const server = new Server(registryOf(extension), channel);
  try {
    await channel.greet();
    if (!(source instanceof Extension)) await source(extension, new Context(channel, new Call(0), ""));
    await server.run();
  } finally {
    await server.stop();
  }
}

class Server {
  readonly #registry: Registry;
  readonly #channel: Channel;
  readonly #mirror = new Mirror();
  readonly #running = new Map<number | bigint, Call>();
  #backlog: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  #dropping = false;

  constructor(registry: Registry, channel: Channel) {
    this.#registry = registry;
    this.#channel = channel;
  }

  async run(): Promise<void> {
    this.#registry.connect(this.#channel);
    for (;;) {
      const frame = await this.#channel.receive();
      if (!frame || frame.shutdown) return;
      if (frame.invocation) this.#start(frame.invocation);
      else if (frame.cancel) this.#running.get(frame.cancel.id)?.cancel();
      else if (frame.registered) this.#registry.answer(frame.registered);
    }
  }

  async stop(): Promise<void> {
    for (const call of this.#running.values()) call.cancel();
    await within(DRAIN_MILLISECONDS, this.#backlog);
    await within(CLEAN_UP_MILLISECONDS, this.#cleanUp());
  }

  #start(invocation: Invocation): void {
    if (invocation.event) this.#mirror.complete(invocation.event);
    if (invocation.generate) invocation.generate.messages = this.#mirror.whole(invocation.generate.messages);
    if (invocation.id) {
      void this.#answer(invocation);
    } else if (this.#waiting < BACKLOG) {
      this.#waiting += 1;
      this.#backlog = this.#backlog.then(async () => {
        await this.#invoke(invocation, new Call(0));
        this.#waiting -= 1;
        this.#dropping &&= this.#waiting > 0;
      });
    } else if (!this.#dropping) {
      this.#dropping = true;
      console.error(`More than ${BACKLOG} events are waiting for a slow hook, so new ones are dropped.`);
    }
  }

  async #answer(invocation: Invocation): Promise<void> {
    const { id } = invocation;
    const call = new Call(id, invocation.tool && this.#channel);
    this.#running.set(id, call);
    const reply = await this.#invoke(invocation, call);
    this.#running.delete(id);
    if (call.signal.aborted) return;
    call.finish();
    try {
      this.#channel.send({ reply: { ...reply, id } });
    } catch (error) {
      this.#channel.send({ reply: { ...failed(error), id } });
    }
  }

  async #invoke(invocation: Invocation, call: Call): Promise<Init<Reply>> {
    const handler = this.#registry.handler(invocation.registrationId);
    if (!handler) {
      // It was removed while this invocation was on its way. A hook that is gone has no objection.
      return invocation.event ? {} : { failure: { message: "The extension no longer offers this." } };
    }
    try {
      const ctx = new Context(this.#channel, call, invocation.session);
      return (await handler(invocation, ctx, (frame) => this.#channel.send(frame))) ?? {};
    } catch (error) {
      const foreseen = call.id && (error instanceof ToolError || error instanceof HostError);
      if (!foreseen && !call.signal.aborted) logStack(error);
      return failed(error);
    }
  }

  async #cleanUp(): Promise<void> {
    while (this.#registry.cleanUps.length) {
      try {
        await this.#registry.cleanUps.pop()?.();
      } catch (error) {
        logStack(error);
      }
    }
  }
}

function within(milliseconds: number, work: Promise<unknown>): Promise<unknown> {
  return Promise.race([work, delay(milliseconds)]);
}

function failed(error: unknown): Init<Reply> {
  const capability = error instanceof CapabilityDenied ? error.capability : "";
  return { failure: { message: describe(error).slice(0, FAILURE_CHARACTERS), capability } };
}
