/** The one instance of the extension's class, and how its event handlers are run. */

import { isDeepStrictEqual } from "node:util";
import type { Context, Events, Extension, Json } from "stockade-sdk";
import { report } from "stockade-sdk/scope";
import { extensionContext } from "./context.ts";
import { forTask, type Task } from "./mirror.ts";

export let instance: Json;
export let ext: Extension;

export function adopt(made: Json, extension: Extension): void {
  [instance, ext] = [made, extension];
}

export function has(...members: string[]): boolean {
  return members.some((member) => typeof instance[member] === "function");
}

/** Hooks one of the host's events, if the extension has any of the members that depend on it. */
export function hook<Name extends keyof Events>(
  name: Name,
  members: string[],
  handle: (event: Events[Name]["event"], task: Task, ctx: Context) => Promise<Events[Name]["change"] | void>,
  { fresh = true } = {},
): void {
  if (!has(...members)) return;
  const run = (event: Json, ctx: Context) => forTask(ctx, (task) => handle(event, task, ctx), fresh);
  ext.on(name, run as Json);
}

/**
 * Runs a handler, and gives the fields that it changed, by its result or in place. The user is told of a
 * change to any field that is not `accepted`.
 */
export async function fire(
  member: string,
  task: Task | undefined,
  event: Json,
  ...accepted: string[]
): Promise<Json> {
  if (!has(member)) return {};
  const { abortSignal, ...before } = event;
  const given = { ...structuredClone(before), ...(abortSignal && { abortSignal }) };
  const result = await instance[member](given, extensionContext(task));
  const after = Object.entries({ ...given, ...(typeof result === "object" ? result : {}) });
  const changes = after.filter(
    ([key, value]) => value !== undefined && value !== abortSignal && !isDeepStrictEqual(value, before[key]),
  );
  for (const [key, value] of changes) if (value !== false && !accepted.includes(key)) ignored(member, key);
  return Object.fromEntries(changes);
}

export function ignored(member: string, field: string): void {
  report("A change was left out", new Error(`stockade does not support changing ${field} in ${member}.`));
}

export function blockOf(member: string, { blocked }: Json): { block?: string } {
  return blocked ? { block: typeof blocked === "string" ? blocked : `${member} returned blocked` } : {};
}
