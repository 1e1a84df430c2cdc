/** JSON that keeps 64-bit integers. */

import { randomUUID } from "node:crypto";
import type { Json } from "./shapes.ts";

// Node 20 gives a reviver no source text and has no JSON.rawJSON, so these integers cross as marked strings.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");

/** An integer that a number cannot hold exactly becomes a bigint. */
export function parseJson(text: string): Json {
  const plain = JSON.parse(text);
  if (!/\d{16}/.test(text)) return plain;
  let inString = false;
  const marked = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    const inexact = !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return inexact ? `"${MARK}${token}"` : token;
  });
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** Writes a bigint as an integer, and refuses what JSON.stringify would quietly lose. */
export function stringifyJson(value: unknown): string {
  const text = JSON.stringify(value, (_, item) => {
    if (typeof item === "bigint") return `${MARK}${item}`;
    if (typeof item === "string") return wellFormed(item);
    if (typeof item === "number" && !Number.isFinite(item)) {
      throw new TypeError(`${item} cannot be written as JSON`);
    }
    if (item instanceof Promise) throw new TypeError("a Promise cannot be written as JSON; await it first");
    if (item instanceof Set) return [...item];
    return item instanceof Map ? Object.fromEntries(item) : item;
  });
  if (text === undefined) throw new TypeError(`${typeof value} cannot be written as JSON`);
  return text.replace(MARKED, "$1");
}

/** Replaces lone surrogates, which slicing a string can leave and protobuf cannot hold. */
export function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\ufffd");
}
