import type { Content } from "./generated/types.ts";

/** The text blocks of a message or a result, joined by newlines. */
export function textOf({ content }: { content: readonly Content[] }): string {
  return content.flatMap((block) => (block.kind === "text" ? [block.text] : [])).join("\n");
}
