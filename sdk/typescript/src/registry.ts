/** What an extension has registered, and which registrations the host has yet to answer. */

import type { Channel } from "./channel.ts";
import { encode } from "./codec.ts";
import type { Context } from "./context.ts";
import { CapabilityDenied, HostError } from "./errors.ts";
import type { AttachRequest, Invocation, Registered, Registration, Reply } from "./generated/types.ts";
import type { Awaitable, Init } from "./shapes.ts";

/** Answers an invocation in the protocol's own terms. `send` is for the frames that precede the reply. */
export type Handler = (
  invocation: Invocation,
  ctx: Context,
  send: (frame: Init<AttachRequest>) => void,
) => Awaitable<Init<Reply> | void>;

/** Disposing of it withdraws what it stands for. */
export interface Handle extends Disposable {
  dispose(): void;
}

type Answer = Promise<HostError | undefined>;
type Numbered = Init<Registration> & { id: number };

export class Registry {
  readonly cleanUps: (() => unknown)[] = [];
  readonly #entries = new Map<number, { registration: Numbered; handler?: Handler }>();
  readonly #named = new Map<string, number>();
  readonly #unanswered = new Map<number, ((error?: HostError) => void)[]>();
  readonly #late = new Set<Answer>();
  #lastId = 0;
  #channel: Channel | undefined;

  /** Once connected, registering a name again replaces it. */
  add(kind: Init<Registration>, handler?: Handler, name = ""): Handle {
    const taken = this.#named.get(name);
    if (taken && !this.#channel) throw new TypeError(`The ${name} is registered twice. Rename one of them.`);
    const id = taken ?? ++this.#lastId;
    const entry = { registration: { ...kind, id }, handler };
    // A mistake is thrown here, where the stack shows the extension's own line.
    encode("Registration", entry.registration);
    this.#announce(entry.registration);
    this.#entries.set(id, entry);
    if (name) this.#named.set(name, id);
    const dispose = () => {
      if (this.#entries.get(id) !== entry) return;
      this.#entries.delete(id);
      this.#named.delete(name);
      this.#announce({ id });
    };
    return { dispose, [Symbol.dispose]: dispose };
  }

  handler(id: number): Handler | undefined {
    return this.#entries.get(id)?.handler;
  }

  connect(channel: Channel): void {
    this.#channel = channel;
    for (const { registration } of this.#entries.values()) this.#announce(registration);
    this.#late.clear();
    channel.send({ ready: {} });
  }

  answer({ id, failure }: Registered): void {
    let error: HostError | undefined;
    if (failure) {
      const { message, capability } = failure;
      console.error(`A registration was refused: ${message}`);
      error = capability
        ? new CapabilityDenied(message, capability)
        : new HostError(message, "invalid_argument");
    }
    const waiting = this.#unanswered.get(id);
    waiting?.shift()?.(error);
    if (!waiting?.length) this.#unanswered.delete(id);
  }

  async settled(): Promise<void> {
    const late = [...this.#late];
    const errors = await Promise.all(late);
    for (const answer of late) this.#late.delete(answer);
    const error = errors.find(Boolean);
    if (error) throw error;
  }

  #announce(registration: Numbered): void {
    if (!this.#channel) return;
    this.#channel.send({ registration });
    const answer: Answer = new Promise((resolve) => {
      const answered = (error?: HostError) => {
        if (!error) this.#late.delete(answer);
        resolve(error);
      };
      this.#unanswered.set(registration.id, [...(this.#unanswered.get(registration.id) ?? []), answered]);
    });
    this.#late.add(answer);
  }
}
