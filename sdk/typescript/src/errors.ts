/** The SDK's errors, and how an extension's own are reported. */

import { inspect } from "node:util";

const SDK = new URL(".", import.meta.url).href;

/** A context call or a registration failed. */
export class HostError extends Error {
  override name = "HostError";
  /** The gRPC status in lower case, such as not_found or invalid_argument. */
  readonly code: string;

  constructor(message: string, code = "unknown") {
    super(message);
    this.code = code;
  }
}

/** The host refused. The message says how the user can grant it. */
export class CapabilityDenied extends HostError {
  override name = "CapabilityDenied";
  /** What was missing. Empty if no grant would allow it. */
  readonly capability: string;

  constructor(message: string, capability = "") {
    super(message, "permission_denied");
    this.capability = capability;
  }
}

/** Throw this for a failure that you expect: the message goes out as it is, and nothing is logged. */
export class ToolError extends Error {
  override name = "ToolError";
}

/** With its causes, since `fetch failed` alone says nothing. */
export function describe(error: unknown, depth = 0): string {
  if (error instanceof HostError || error instanceof ToolError) return error.message;
  if (!(error instanceof Error)) return typeof error === "string" ? error : inspect(error);
  const cause = error.cause !== undefined && depth < 3 ? ` (${describe(error.cause, depth + 1)})` : "";
  return [error.name, error.message].filter(Boolean).join(": ") + cause;
}

/** Shows the extension's own frames, and those of its libraries. */
export function logStack(error: unknown): void {
  const ours = (line: string) =>
    /^\s+at /.test(line) && (line.includes(SDK) || /node:internal|node_modules\/sucrase\//.test(line));
  const lines = inspect(error).split("\n");
  const kept = lines.flatMap((line) => (ours(line) ? (line.endsWith(" {") ? ["{"] : []) : [line]));
  console.error(kept.join("\n"));
}

/** A sentence that helps with a misspelt name. */
export function nearest(name: string, known: readonly string[]): string {
  const pairs = (text: string) => {
    const letters = `^${text.toLowerCase().replaceAll("_", "")}$`;
    return new Set(Array.from(letters.slice(1), (letter, at) => letters[at] + letter));
  };
  const given = pairs(name);
  const likeness = (other: string) => {
    const theirs = pairs(other);
    return (2 * [...theirs].filter((pair) => given.has(pair)).length) / (given.size + theirs.size);
  };
  const [best] = known.toSorted((a, b) => likeness(b) - likeness(a));
  if (best === undefined) return "It has none.";
  return likeness(best) > 0.5 ? `Did you mean "${best}"?` : `Choose from: ${known.toSorted().join(", ")}.`;
}

export function kindOf(value: unknown): string {
  if (value === null || typeof value !== "object") return value === null ? "null" : typeof value;
  return isPlainObject(value) ? "object" : value.constructor.name;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || prototype === Object.prototype;
}
