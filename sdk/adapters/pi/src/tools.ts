/** The tools of one instance, and the members of `pi` and `ctx` that concern tools. */

import type { types as t } from "stockade-sdk";
import {
  CapabilityDenied,
  type Context,
  type Extension,
  type Handle,
  type Json,
  ToolResult,
} from "stockade-sdk";
import { lacking } from "stockade-sdk/access";
import { logStack } from "stockade-sdk/adapter";
import { ask, flushed, invoked, write } from "stockade-sdk/scope";
import { context } from "./context.ts";
import { hostContent, piContent, plain, textAndImages } from "./messages.ts";
import { handle, listTools, mirror, refresh, toolAdded, want } from "./mirror.ts";
import { explain } from "./modules.ts";
import { swapTool } from "./names.ts";
import { renderTool } from "./renderers.ts";

type Keep = (register: () => Handle, key?: unknown) => unknown;

const BUILT_IN_TOOLS = ["read", "write", "edit", "bash", "grep", "find", "ls"];
const EXPOSURES: Json = {
  "model-only": "model_only",
  codemode: "codemode",
  deferred: "deferred",
  hidden: "hidden",
};

export function sourceInfo(extension: string): Json {
  const source = extension ? "local" : "builtin";
  return { path: extension || "<builtin>", source, scope: "temporary", origin: "top-level" };
}

/** `ctx.executeTool`. As in Pi, a failure is a result. */
async function executeTool(name: string, input: Json, { signal }: Json = {}): Promise<Json> {
  const toolCall = { type: "toolCall", id: "", name, arguments: input };
  const began = performance.now();
  try {
    const request = { name: swapTool(name), input: plain(input) };
    const { content, details, structured, isError } = await ask((ctx) =>
      (signal ? ctx.withSignal(signal) : ctx).tools.call(request),
    );
    const result = { content: piContent(content), details, structuredContent: structured, isError };
    return { toolCall, result, isError, durationMs: performance.now() - began };
  } catch (error) {
    return {
      toolCall,
      result: { content: [{ type: "text", text: explain(error) }], details: {} },
      isError: true,
    };
  }
}

export class Tools {
  readonly #ext: Extension;
  readonly #keep: Keep;
  readonly #own = new Map<string, Json>();
  readonly #resolvers: Json[] = [];
  readonly #drawn = new Set<string>();
  readonly #pending = new Map<string, Json>();

  constructor(ext: Extension, keep: Keep) {
    this.#ext = ext;
    this.#keep = keep;
  }

  api() {
    return {
      registerTool: (tool: Json) => this.#register(tool),
      registerToolRenderer: (resolver: Json) => this.#addResolver(resolver),
      getActiveTools: () =>
        want("tools").tools.flatMap(({ spec, active }) => (active ? [swapTool(spec.name)] : [])),
      getAllTools: () => want("tools").tools.map((each) => this.#described(each)),
      setActiveTools: (names: string[]) => this.#setActive(names),
      registerPendingNamespace: (namespace: Json, given: Promise<unknown>) => {
        const pending = { namespace, ready: given.then(() => {}) };
        const settle = () =>
          this.#pending.get(namespace.name) === pending && this.#pending.delete(namespace.name);
        this.#pending.set(namespace.name, pending);
        pending.ready.then(settle, settle);
      },
      getPendingNamespaces: () => [...this.#pending.values()],
    };
  }

  #described({ spec, extension }: Required<t.ToolInfo>): Json {
    const name = swapTool(spec.name);
    const {
      parameters = spec.inputSchema,
      label = name,
      namespace,
      annotations,
      reachesTools,
    } = this.#own.get(name) ?? {};
    return {
      ...{ name, label, parameters, namespace, annotations, reachesTools, sourceInfo: sourceInfo(extension) },
      ...{
        description: spec.description,
        outputSchema: spec.outputSchema,
        promptGuidelines: spec.promptGuidelines,
      },
      exposure: spec.exposure?.replace("_", "-") ?? "direct",
    };
  }

  #listed(wanted: (tool: Required<t.ToolInfo>) => boolean): Json[] {
    return want("tools")
      .tools.filter(wanted)
      .map((each) => this.#described(each));
  }

  #register(tool: Json): void {
    const { name, description = "", promptSnippet, promptGuidelines } = tool;
    const spec = {
      ...{ name, description, promptSnippet, promptGuidelines, exposure: EXPOSURES[tool.exposure] },
      ...{
        inputSchema: { type: "object", ...plain(tool.parameters) },
        outputSchema: plain(tool.outputSchema),
      },
      ...{ inactive: tool.defaultActive === false, sequential: tool.executionMode === "sequential" },
      override: BUILT_IN_TOOLS.includes(name),
    };
    const execute = (input: Json, ctx: Context, { id }: { id: string }) =>
      handle(ctx, () => this.#run(tool, id, input, ctx));
    this.#keep(() => this.#ext.tool({ ...spec, execute }), `tool ${name}`);
    this.#own.set(name, tool);
    toolAdded(name, () => this.#offerRenderer(name));
    if (tool.prepareLoadout)
      this.#keep(() => this.#ext.on("toolset", (_, ctx) => this.#loadout(ctx)), "loadout");
    const direct = !spec.exposure || spec.exposure === "model_only";
    const known = {
      spec: { ...spec, name: swapTool(name) },
      extension: "self",
      active: direct && !spec.inactive,
    } as Json;
    if (!mirror.tools.some((each) => each.spec.name === known.spec.name)) mirror.tools.push(known);
  }

  async #run(tool: Json, id: string, input: Json, ctx: Context): Promise<ToolResult> {
    let shown = "";
    // Pi's updates each hold all the output so far.
    const onUpdate = (partial: Json) => {
      const { text } = textAndImages(partial?.content);
      ctx.progress(text.startsWith(shown) ? text.slice(shown.length) : `\n${text}`);
      shown = text;
    };
    const callable = () => this.#listed((each) => each.callable);
    const given = context({
      executeTool,
      get tools() {
        return callable();
      },
    });
    try {
      const prepared = tool.prepareArguments ? tool.prepareArguments(input) : input;
      const { content, details, structuredContent, terminate, isError } = await tool.execute(
        id,
        prepared,
        ctx.signal,
        onUpdate,
        given,
      );
      if (isError) await flushed();
      return new ToolResult({
        content: [...hostContent(content), ...(isError ? lacking().map((text) => ({ text })) : [])],
        ...{
          details: plain(details),
          structured: plain(structuredContent),
          terminate,
          isError: Boolean(isError),
        },
      });
    } catch (error) {
      if (error instanceof CapabilityDenied) throw error;
      logStack(error);
      await flushed();
      return new ToolResult({ content: [explain(error), ...lacking()].join("\n"), isError: true });
    }
  }

  /** Asks each active tool's `prepareLoadout` how the model should see the tools. */
  #loadout(ctx: Context): Promise<Json> {
    return invoked(ctx, async () => {
      want("tools");
      await refresh();
      const [declared, registered] = [this.#listed((each) => each.active), this.#listed(() => true)];
      const named = (name: string) => registered.find((each) => each.name === name);
      const loadout = {
        ...{ declared, registered, callable: this.#listed((each) => each.callable) },
        getExposure: (name: string) => named(name)?.exposure ?? "direct",
        getNamespace: (name: string) => named(name)?.namespace,
        getPromptGuidelines: (name: string) => named(name)?.promptGuidelines ?? [],
      };
      const changes = declared.flatMap(({ name }) => this.#own.get(name)?.prepareLoadout?.(loadout) ?? []);
      const descriptions = changes.flatMap((each) => Object.entries<string>(each.descriptions ?? {}));
      const remove = changes.flatMap((each) => each.hiddenDeclarations ?? []).map(swapTool);
      if (!descriptions.length && !remove.length) return undefined;
      return {
        remove,
        descriptions: Object.fromEntries(descriptions.map(([name, text]) => [swapTool(name), text])),
      };
    });
  }

  #setActive(given: string[]): void {
    const names = given.map(swapTool);
    const wanted = (spec: t.ToolSpec) => names.includes(spec.name) && spec.exposure !== "hidden";
    for (const tool of want("tools").tools) tool.active = wanted(tool.spec);
    write("pi.setActiveTools", async (ctx) => {
      // A tool that was registered just now has to be there first. Pi ignores a name that is not.
      await this.#ext.registered().catch(() => {});
      const tools = await listTools(ctx);
      const differs = tools.some(({ spec, active }) => active !== wanted(spec));
      if (differs)
        await ctx.tools.setActive({ names: tools.flatMap(({ spec }) => (wanted(spec) ? [spec.name] : [])) });
    });
  }

  #renderers(name: string, at = 0): Json {
    const resolver = this.#resolvers[at];
    return resolver ? resolver(name, () => this.#renderers(name, at + 1)) : this.#own.get(name);
  }

  #offerRenderer(name: string): void {
    const found = this.#renderers(name);
    if (this.#drawn.has(name) || !(found?.renderCall || found?.renderResult)) return;
    this.#drawn.add(name);
    this.#keep(() => renderTool(name, () => this.#renderers(name)));
  }

  /** The host has a renderer for each tool, so the resolvers are asked about each one as it appears. */
  #addResolver(resolver: Json): void {
    this.#resolvers.push(resolver);
    const offer = (names: string[]) => {
      for (const name of names) this.#offerRenderer(swapTool(name));
    };
    offer(BUILT_IN_TOOLS);
    this.#keep(() => this.#ext.on("toolset", ({ toolNames }) => offer(toolNames)), "resolvers");
  }
}
