/** What a hook is given, and what it may return. */

import { isDeepStrictEqual } from "node:util";
import { encode, fieldOf, fieldsOf } from "./codec.ts";
import { isPlainObject, kindOf, nearest } from "./errors.ts";
import { EVENTS } from "./generated/tables.ts";
import type { Event, EventResult, Message, RuleFile, Subscription } from "./generated/types.ts";
import type { Init, Json } from "./shapes.ts";

function typeOf(union: "Event" | "EventResult", member: string | undefined): string | undefined {
  return fieldOf(union, member)?.[2];
}

export function subscription(event: string, tools: readonly string[] = []): Init<Subscription> {
  const type = typeOf("Event", EVENTS[event]);
  if (!type)
    throw new TypeError(`There is no event "${event}". ${nearest(String(event), Object.keys(EVENTS))}`);
  if (tools.length && !fieldOf(type, "toolName")) {
    throw new TypeError(`The event "${event}" names no tool, so \`tools\` cannot filter it.`);
  }
  return { event, toolNames: tools };
}

/** The conversation, which the host sends as changes to the last one that it sent. */
export class Mirror {
  #messages: readonly Message[] = [];

  /** Takes every event in stream order, and puts the whole conversation in place of the change. */
  complete(event: Event): void {
    const type = typeOf("Event", event.kind);
    const [name] = (type && fieldsOf(type).find(([, , each]) => each === "History")) || [];
    if (!name) return;
    const body: Json = event[event.kind];
    body[name] = this.whole(body[name]);
  }

  /** Takes every History in stream order. */
  whole(change: Json): Message[] {
    if (!change) return [];
    this.#messages = [...this.#messages.slice(0, change.keep), ...change.append.map(frozen)];
    return [...this.#messages];
  }
}

/** Every later event shares these messages, so an edit in place would corrupt them all. */
function frozen<T>(value: T): T {
  if (Array.isArray(value) || isPlainObject(value)) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

/** The event as it was before the hook could edit its lists. */
export function snapshot(event: object): Json {
  const entries = Object.entries(event);
  return Object.fromEntries(
    entries.map(([name, value]) => [name, Array.isArray(value) ? [...value] : value]),
  );
}

/** Undefined for no change. Throws a TypeError for a result of the wrong shape. */
export function eventResult(name: string, event: Json, result: unknown): Init<EventResult> | undefined {
  if (result === undefined || result === null) return undefined;
  const member = EVENTS[name] as string;
  const type = typeOf("EventResult", member);
  const returned = `A ${name} hook returned ${kindOf(result)}`;
  if (!type) {
    // An arrow function returns its last value whether it means to or not, but an object is an attempt.
    if (!isPlainObject(result)) return undefined;
    throw new TypeError(`${returned}; expected nothing, because that event can only be observed.`);
  }
  const fields = fieldsOf(type);
  if (!isPlainObject(result)) {
    const names = fields.map(([each]) => each).join(", ");
    throw new TypeError(`${returned}; expected nothing, or an object with any of: ${names}.`);
  }
  const change = { ...result };
  for (const [key, , fieldType, shape, effect] of fields) {
    const value = change[key];
    if (effect === "block" && value === "") {
      change[key] = "no reason given";
    } else if (fieldType === "History" && value !== undefined) {
      change[key] = difference(event[key], value);
    } else if (
      shape === "list" &&
      effect !== "append" &&
      isDeepStrictEqual(value, []) &&
      event[key]?.length
    ) {
      Object.assign(change, emptied(name, key, event, change));
    }
  }
  return encode(type, change).length ? { [member]: change } : undefined;
}

function difference(before: readonly Message[], after: unknown): object | undefined {
  if (!Array.isArray(after)) throw new TypeError(`messages: expected an array, not ${kindOf(after)}.`);
  const changed = before.findIndex((message, at) => !isDeepStrictEqual(message, after[at]));
  if (changed < 0 && after.length === before.length) return undefined;
  const keep = changed < 0 ? before.length : changed;
  return { keep, append: after.slice(keep) };
}

/** On the wire an empty list means no change, so it has to be said in another way. */
function emptied(name: string, key: string, event: Json, change: Json): object {
  if (key === "content") return { content: "" };
  if (name === "rule_files") {
    return { remove: [...(change.remove ?? []), ...event.files.map((file: RuleFile) => file.path)] };
  }
  if (key === "files") return { block: change.block || "no files are left" };
  throw new TypeError(`A ${name} hook cannot empty \`${key}\`. Leave an item in it, or return { block }.`);
}
