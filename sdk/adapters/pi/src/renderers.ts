/** Draws tool calls, messages and entries with the extension's components. */

import type { Extension, Handle, Json, types as t } from "stockade-sdk";
import { host } from "stockade-sdk/scope";
import { linesOf } from "./components.ts";
import { piContent, piEntry, piMessage, plain, undisplayed } from "./messages.ts";
import { piAgent } from "./modules.ts";
import { swapTool } from "./names.ts";
import { theme } from "./theme.ts";

type Kind = "message" | "entry";

const hints = {
  keyText: (binding: string) => piAgent.keyText(binding),
  keyHint: (binding: string, description: string) => piAgent.keyHint(binding, description),
};
const renderers = new Map<string, Partial<Record<Kind, Json>>>();
let extension: Extension;

export function offerRenderers(ext: Extension): void {
  extension = ext;
}

function draw(customType: string, { entry, expanded, width }: t.RenderInvocation): string[] | undefined {
  if (entry?.message && undisplayed.has(customType)) return [];
  const own = renderers.get(customType);
  const component = entry?.message
    ? own?.message?.(
        piMessage(entry.message, entry.created * 1000),
        { ...hints, expanded, outputPad: 1 },
        theme,
      )
    : entry && own?.entry?.(piEntry(entry), { ...hints, expanded }, theme);
  return component && linesOf(component, width);
}

/** The host has one renderer for a custom type, where Pi has one for messages and one for entries. */
export function setRenderer(customType: string, kind?: Kind, renderer?: Json): void {
  if (!renderers.has(customType)) extension.renderer({ customType }, (request) => draw(customType, request));
  renderers.set(customType, { ...renderers.get(customType), ...(kind && { [kind]: renderer }) });
}

export function hideMessages(customType: string): void {
  undisplayed.add(customType);
  setRenderer(customType);
}

/** `resolve` gives the tool's renderers as they are at the time, or nothing for the host's own drawing. */
export function renderTool(name: string, resolve: () => Json): Handle {
  return extension.renderer({ toolName: swapTool(name) }, ({ input, result, expanded, width }) => {
    const tool = resolve();
    if (!tool?.renderCall && !tool?.renderResult) return undefined;
    const args = plain(input) ?? {};
    const context = {
      ...{ args, expanded, toolCallId: "", cwd: host().workspace, state: {}, invalidate() {} },
      ...{ executionStarted: true, argsComplete: true, showImages: false, outputPad: 1, ...hints },
      ...{ isPartial: !result, isError: Boolean(result?.isError) },
    };
    const call = tool.renderCall?.(args, theme, context);
    const lines = call ? linesOf(call, width) : [theme.fg("toolTitle", theme.bold(tool.label ?? name))];
    if (!result) return lines;
    const content = piContent(result.content);
    const options = { expanded, isPartial: false };
    const drawn = tool.renderResult?.({ content, details: plain(result.details) }, options, theme, context);
    if (drawn) return [...lines, ...linesOf(drawn, width)];
    const text = content.flatMap((block) => block.text?.split("\n") ?? []);
    return [...lines, ...(expanded ? text : text.slice(0, 10))];
  });
}
