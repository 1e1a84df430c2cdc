/** Which invocation the running code belongs to, and the writes that it has yet to send. */

import { AsyncLocalStorage } from "node:async_hooks";
import type { Context } from "../context.ts";
import { CapabilityDenied, logStack } from "../errors.ts";
import type { Json } from "../shapes.ts";

interface Scope {
  ctx: Context;
  // Each invocation has its own, because a write can fire a hook that must not wait for that write.
  writes: Promise<unknown>;
}

const scopes = new AsyncLocalStorage<Scope>();
const reported = new Set<string>();
let root: Scope;
let capabilities: readonly string[] = [];
let handle = "";

export async function connect(ctx: Context): Promise<void> {
  root = { ctx, writes: Promise.resolve() };
  capabilities = (await ctx.host.info()).capabilities;
}

/** An adapter's contexts always mean the current session, however old they are. */
export function followSession(current: string): void {
  handle = current;
}

export function setCapabilities(held: readonly string[]): void {
  capabilities = held;
}

export function held(): readonly string[] {
  return capabilities;
}

function scope(): Scope {
  return scopes.getStore() ?? root;
}

/** The way to the host for the running code. */
export function host(): Context {
  return handle ? scope().ctx.forSession(handle) : scope().ctx;
}

/** Runs what outlives the invocation that starts it. */
export function detached<T>(work: () => T): T {
  return scopes.run(root, work);
}

/** Runs a handler, and returns once the host has all that it wrote. */
export function invoked<T>(ctx: Context, work: () => T): Promise<Awaited<T>> {
  return scopes.run({ ctx, writes: Promise.resolve() }, async (): Promise<Awaited<T>> => {
    try {
      return await work();
    } finally {
      await flushed();
    }
  });
}

export async function flushed(): Promise<void> {
  const own = scope();
  for (let sent: unknown; sent !== own.writes; await sent) sent = own.writes;
}

/** For a member that is synchronous to the extension: sends it in order, and tells the user if it fails. */
export function write(member: string, send: (ctx: Context) => unknown): void {
  const own = scope();
  own.writes = own.writes.then(() => send(host())).catch((error) => report(member, error));
}

/** For a member that the extension awaits: it follows the writes before it. */
export async function ask<T>(send: (ctx: Context) => T): Promise<Awaited<T>> {
  await flushed();
  return await send(host());
}

/** Tells the user, once, of a failure that the extension cannot catch. */
export function report(what: string, error: Json): void {
  const text = `${what}: ${error?.message ?? error}`;
  if (error?.name === "AbortError" || reported.has(text)) return;
  if (reported.size > 1000) reported.clear();
  reported.add(text);
  // The host itself tells the user of a refusal.
  if (error instanceof CapabilityDenied && error.capability) return;
  logStack(error);
  root.ctx.ui.notify({ message: text, level: "warning" }).catch(() => {});
}

/** A member that fails with its name. The user hears of it even if the extension catches the error. */
export function unsupported(member: string, why: string): () => never {
  return () => {
    const error = new Error(`stockade does not support ${member}: ${why}.`);
    report("A call failed", error);
    throw error;
  };
}
