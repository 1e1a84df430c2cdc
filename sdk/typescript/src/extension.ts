/** `Extension`: everything that an extension can offer. */

import type { Context } from "./context.ts";
import { kindOf, ToolError } from "./errors.ts";
import type { Events } from "./generated/api.ts";
import type * as t from "./generated/types.ts";
import { eventResult, snapshot, subscription } from "./hooks.ts";
import { stringifyJson } from "./json.ts";
import { answering, type Provider } from "./provider.ts";
import { type Handle, type Handler, Registry } from "./registry.ts";
import { type Arguments, readSchema } from "./schema.ts";
import type { Awaitable, Init, Json } from "./shapes.ts";

type Callback<Given, Result = unknown> = (given: Given, ctx: Context) => Awaitable<Result>;

export type Hook<Name extends keyof Events> = [Events[Name]["change"]] extends [never]
  ? Callback<Events[Name]["event"]>
  : Callback<Events[Name]["event"], Events[Name]["change"] | void>;

export interface Tool<Schema> extends Omit<Init<t.ToolSpec>, "inputSchema"> {
  name: string;
  description: string;
  /** A schema of zod or TypeBox, or plain JSON Schema. Without one, the tool takes no arguments. */
  inputSchema?: Schema;
  /** Returns text, a `ToolResult`, or any other value, which the model reads as JSON. */
  execute(input: Arguments<Schema>, ctx: Context, call: { id: string }): unknown;
}

export interface Command extends Omit<Init<t.CommandSpec>, "completes"> {
  name: string;
  execute: Callback<t.CommandInvocation>;
  /** Suggests arguments as the user types. */
  complete?: Callback<t.CommandInvocation, readonly (string | Init<t.Completion>)[] | void>;
}

type Action = (ctx: Context, ...args: Json[]) => unknown;

export interface Component extends Omit<Init<t.WebComponent>, "loadData"> {
  id: string;
  placement: string;
  jsx: string;
  /** Gives `props.data`. */
  data?(ctx: Context): unknown;
  /** They answer `props.executeExtensionAction(name, ...args)`. A function finds one by its name. */
  actions?: Record<string, Action> | ((name: string) => Action | undefined);
}

/** What a tool returns to give more than text: images, details, or an error that it expected. */
export class ToolResult {
  readonly fields: Init<t.ToolResult>;

  constructor(fields: Init<t.ToolResult>) {
    this.fields = fields;
  }
}

export let registryOf: (extension: Extension) => Registry;

/** Export one from the entry file. Each method works at any time; disposing of its handle undoes it. */
export class Extension {
  readonly #registry = new Registry();

  static {
    registryOf = (extension) => extension.#registry;
  }

  /** Offers a tool to the model. */
  tool<const Schema extends object = { type: "object" }>(tool: Tool<Schema>): Handle {
    const { execute, inputSchema = { type: "object", properties: {} }, ...spec } = tool;
    const name = `tool "${spec.name}"`;
    requireFunction(execute, `The ${name} needs execute`);
    let schema: ReturnType<typeof readSchema>;
    try {
      schema = readSchema(inputSchema);
    } catch (error) {
      throw new TypeError(`The ${name}: ${(error as Error).message}`);
    }
    const handler: Handler = async (invocation, ctx) => {
      const { input, toolCallId } = invocation.tool as t.ToolInvocation;
      const given = (await schema.parse(input ?? {})) as Arguments<Schema>;
      return { tool: toolResult(await execute.call(tool, given, ctx, { id: toolCallId })) };
    };
    return this.#registry.add({ tool: { ...spec, inputSchema: schema.json } }, handler, name);
  }

  /** Hooks an event. The hook returns nothing, or the fields to change, such as `{ block: "why" }`. */
  on<Name extends keyof Events>(event: Name, hook: Hook<Name>): Handle;
  /** The same, but only when the event concerns one of these tools. */
  on<Name extends keyof Events>(event: Name, filter: { tools: readonly string[] }, hook: Hook<Name>): Handle;
  on(name: string, ...rest: Json[]): Handle {
    const [{ tools, ...unknown }, hook] = rest.length > 1 ? rest : [{}, rest[0]];
    requireFunction(hook, `ext.on("${name}", …) needs a hook as its last argument`);
    if (Object.keys(unknown).length)
      throw new TypeError('A filter has only tools, as in { tools: ["bash"] }.');
    return this.#registry.add({ hook: subscription(name, tools) }, async ({ event }, ctx) => {
      const body = event?.[event.kind] as object;
      const before = snapshot(body);
      return { event: eventResult(name, before, await hook(body, ctx)) };
    });
  }

  /** Adds a slash command. */
  command({ execute, complete, ...spec }: Command): Handle {
    const name = `command "${spec.name}"`;
    requireFunction(execute, `The ${name} needs execute`);
    const handler: Handler = async ({ command, completion }, ctx) => {
      if (!completion) return void (await execute(command as t.CommandInvocation, ctx));
      const items = (await complete?.(completion, ctx)) ?? [];
      if (!Array.isArray(items))
        throw new TypeError(`complete returned ${kindOf(items)}; expected an array.`);
      return {
        completion: { items: items.map((item) => (typeof item === "string" ? { value: item } : item)) },
      };
    };
    return this.#registry.add({ command: { ...spec, completes: Boolean(complete) } }, handler, name);
  }

  /** Binds a key, such as alt+p. */
  shortcut(shortcut: Init<t.ShortcutSpec> & { key: string; execute(ctx: Context): unknown }): Handle {
    const { execute, ...spec } = shortcut;
    const name = `shortcut "${spec.key}"`;
    requireFunction(execute, `The ${name} needs execute`);
    return this.#registry.add({ shortcut: spec }, async (_, ctx) => void (await execute(ctx)), name);
  }

  /** Adds `--name` to the command line: a switch unless `default` is text or null. `ctx.host.flag` reads it. */
  flag(flag: { name: string; description?: string; default?: string | boolean | null }): Handle {
    const { default: defaultValue = false, ...spec } = flag;
    const takesValue = typeof defaultValue !== "boolean";
    return this.#registry.add(
      { flag: { ...spec, takesValue, defaultValue } },
      undefined,
      `flag "${spec.name}"`,
    );
  }

  /** Adds a mode. */
  mode(mode: Init<t.Mode> & { name: string }): Handle {
    return this.#registry.add({ mode }, undefined, `mode "${mode.name}"`);
  }

  /** Adds an agent profile. */
  profile(profile: Init<t.Profile> & { name: string }): Handle {
    return this.#registry.add({ profile }, undefined, `profile "${profile.name}"`);
  }

  /** Draws this extension's entries of one type, or a tool's calls, as lines. */
  renderer(
    subject: { customType: string } | { toolName: string },
    draw: Callback<t.RenderInvocation, string | readonly string[] | void>,
  ): Handle {
    requireFunction(draw, "A renderer needs its second argument");
    const handler: Handler = async ({ render }, ctx) => {
      const drawn = await draw(render as t.RenderInvocation, ctx);
      if (drawn === undefined || drawn === null) return {};
      return {
        render: { lines: typeof drawn === "string" ? drawn.replace(/\r?\n$/, "").split(/\r?\n/) : drawn },
      };
    };
    return this.#registry.add({ renderer: subject }, handler, `renderer for ${JSON.stringify(subject)}`);
  }

  /** Draws a function in JSX in the web interface. Registering the id again replaces it. */
  component({ data, actions = {}, ...spec }: Component): Handle {
    const name = `component "${spec.id}"`;
    if (data !== undefined) requireFunction(data, `The data of the ${name} must be`);
    const handler: Handler = async ({ componentAction: asked }, ctx) => {
      if (!asked) return { component: (await data?.(ctx)) ?? null };
      const action =
        typeof actions === "function"
          ? actions(asked.name)
          : Object.hasOwn(actions, asked.name) && actions[asked.name];
      if (!action) throw new ToolError(`There is no action "${asked.name}".`);
      return { component: (await action(ctx, ...asked.args)) ?? null };
    };
    return this.#registry.add({ component: { ...spec, loadData: Boolean(data) } }, handler, name);
  }

  /** Offers models. Registering the name again replaces them. */
  provider(provider: Provider): Handle {
    const { generate, ...spec } = provider;
    const name = `provider "${spec.name}"`;
    requireFunction(generate, `The ${name} needs generate`);
    return this.#registry.add({ provider: spec }, answering(generate.bind(provider)), name);
  }

  /** Receives what extensions emit on a channel. */
  onBus(channel: string, receive: Callback<t.BusMessage>): Handle {
    requireFunction(receive, `ext.onBus("${channel}", …) needs its second argument`);
    return this.#registry.add({ bus: { channel } }, async ({ bus }, ctx) => {
      await receive(bus as t.BusMessage, ctx);
    });
  }

  /** Runs `setUp` now. The function or disposable that it returns ends at shutdown, last first. */
  disposable(setUp: () => (() => unknown) | Disposable | AsyncDisposable | void): void {
    const made: Json = setUp();
    if (made === undefined) return;
    const cleanUp =
      typeof made === "function" ? made : (made?.[Symbol.asyncDispose] ?? made?.[Symbol.dispose]);
    if (!cleanUp)
      throw new TypeError(`A set-up returned ${kindOf(made)}; expected a function or a disposable.`);
    this.#registry.cleanUps.push(() => cleanUp.call(made));
  }

  /** Waits until the host has taken the changes made since start-up, and throws if it refused one. */
  registered(): Promise<void> {
    return this.#registry.settled();
  }
}

function requireFunction(value: unknown, what: string): void {
  if (typeof value !== "function") throw new TypeError(`${what}: a function, not ${kindOf(value)}.`);
}

function toolResult(value: unknown): Init<t.ToolResult> {
  if (value instanceof ToolResult) return value.fields;
  if (value === undefined || value === null) return {};
  return { content: typeof value === "string" ? value : stringifyJson(value) };
}
