/** The context that comes with every invocation. */

import type { Call } from "./call.ts";
import type { Channel } from "./channel.ts";
import { fieldsOf } from "./codec.ts";
import { isPlainObject, kindOf } from "./errors.ts";
import type { Services } from "./generated/api.ts";
import { SERVICES } from "./generated/tables.ts";
import type { Awaitable, MethodRow } from "./shapes.ts";

const WithServices = class {} as new () => Services;

/** The session handle that a context carries. Empty for whichever session is current. */
export let handleOf: (ctx: Context) => string;

/** The way to the host. It stays usable after the call that brought it has ended. */
export class Context extends WithServices {
  /** Aborts when the host no longer waits. That also cancels the context calls under way. */
  readonly signal: AbortSignal;
  readonly #channel: Channel;
  readonly #call: Call;
  readonly #handle: string;
  readonly #own: AbortSignal[];

  static {
    handleOf = (ctx) => ctx.#handle;
    for (const [service, methods] of Object.entries(SERVICES)) {
      Object.defineProperty(Context.prototype, service, {
        get(this: Context) {
          const bound =
            (row: MethodRow) =>
            (...values: unknown[]) =>
              this.#request(row, values);
          return Object.fromEntries(Object.entries(methods).map(([name, row]) => [name, bound(row)]));
        },
      });
    }
  }

  constructor(channel: Channel, call: Call, handle: string, own: AbortSignal[] = []) {
    super();
    this.#channel = channel;
    this.#call = call;
    this.#handle = handle;
    this.#own = own;
    this.signal = own.length ? AbortSignal.any([call.signal, ...own]) : call.signal;
  }

  /** This extension's name. */
  get name(): string {
    return this.#channel.welcome.name;
  }

  /** The project's folder, which is readable only with a grant. */
  get workspace(): string {
    return this.#channel.welcome.workspace;
  }

  /** Whether anybody can answer a dialog. */
  get hasUi(): boolean {
    return this.#channel.welcome.hasUi;
  }

  /** tui, print, json, rpc, call and so on. */
  get frontEnd(): string {
    return this.#channel.welcome.frontEnd;
  }

  /** Shows more output from a running tool. Anywhere else it does nothing. */
  readonly progress = (text: string): void => this.#call.progress(String(text));

  /** A context for another session: one just switched to or, with `tasks`, any by its id. */
  forSession(handle: string): Context {
    if (!handle)
      throw new TypeError("The session handle is empty. A switch that a hook blocked returns none.");
    return new Context(this.#channel, this.#call, handle, this.#own);
  }

  /** A context whose calls this signal cancels too, as in `ctx.withSignal(AbortSignal.timeout(5000))`. */
  withSignal(signal: AbortSignal): Context {
    return new Context(this.#channel, this.#call, this.#handle, [...this.#own, signal]);
  }

  /** Runs `work` during a file's turn in the queue that `write` and `edit` use. */
  async withFileLock<T>(path: string, work: () => Awaitable<T>): Promise<T> {
    const turn = await this.tools.lockFile(path);
    try {
      return await work();
    } finally {
      await new Context(this.#channel, this.#call, this.#handle).tools.unlockFile(turn);
    }
  }

  async #request(row: MethodRow, values: unknown[]): Promise<unknown> {
    const { id, signal } = this.#call;
    const keys = { "stockade-session": this.#handle, "stockade-invocation": id ? String(id) : "" };
    // A call that starts after the cancellation is a clean-up, and goes through.
    const signals = signal.aborted ? this.#own : [signal, ...this.#own];
    const answer = await this.#channel.call(row, requestFrom(row, values), keys, signals);
    const [first, second] = fieldsOf(row[2]);
    return second ? answer : first && answer[first[0]];
  }
}

function requestFrom([, type, , positional]: MethodRow, values: unknown[]): unknown {
  const leading = isPlainObject(values[0]) ? [] : fieldsOf(type).slice(0, positional);
  const [more = {}, extra] = values.slice(leading.length);
  if (!isPlainObject(more) || extra !== undefined) {
    const form = [...leading.map(([name]) => name), `{ …fields of ${type} }`].join(", ");
    throw new TypeError(`This call takes (${form}), not (${values.map(kindOf).join(", ")}).`);
  }
  return { ...Object.fromEntries(leading.map(([name], at) => [name, values[at]])), ...more };
}
