/** The state of one invocation, which its contexts share. */

import { setMaxListeners } from "node:events";
import type { Channel } from "./channel.ts";

// The host stops an extension that floods it with frames.
const MILLISECONDS_APART = 50;
const MOST_CHARACTERS = 65_536;

export class Call {
  readonly id: number | bigint;
  readonly signal: AbortSignal;
  readonly #controller = new AbortController();
  #output: Channel | undefined;
  #unsent = "";
  #pause: NodeJS.Timeout | undefined;

  /** Progress goes to `output`, which only a tool's call has. */
  constructor(id: number | bigint, output?: Channel) {
    this.id = id;
    this.signal = this.#controller.signal;
    this.#output = output;
    setMaxListeners(0, this.signal);
  }

  progress(text: string): void {
    if (!this.#output) return;
    this.#unsent = (this.#unsent + text).slice(-MOST_CHARACTERS);
    if (!this.#pause) this.#flush();
  }

  finish(): void {
    clearTimeout(this.#pause);
    this.#flush();
    this.#output = undefined;
  }

  cancel(): void {
    this.#output = undefined;
    this.#controller.abort();
  }

  #flush(): void {
    this.#pause = undefined;
    if (!this.#unsent || !this.#output) return;
    this.#output.send({ progress: { id: this.id, text: this.#unsent } });
    this.#unsent = "";
    this.#pause = setTimeout(() => this.#flush(), MILLISECONDS_APART);
  }
}
