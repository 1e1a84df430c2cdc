/** How the user hears of a part of Pi that stockade leaves out, when the extension can go on without it. */

import { report } from "stockade-sdk/scope";

/** Tells the user once, and gives the sentence. */
export function decline(member: string, why: string): string {
  const sentence = `stockade does not support ${member}: ${why}.`;
  report("A call failed", sentence);
  return sentence;
}

/** A member that only says so. It gives a function, since some of these return a way to unsubscribe. */
export function declined(member: string, why: string): () => () => void {
  return () => {
    decline(member, why);
    return () => {};
  };
}

export function ignored(part: string): void {
  report("Part of a result was left out", `stockade does not support ${part}.`);
}
