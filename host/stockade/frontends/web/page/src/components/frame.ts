/** One sandboxed frame, and the private port to it. The port is the frame's identity. */
import { type FromFrame, isFromFrame, type ToFrame } from "./bridge.ts";
import { invite, watchFocus } from "./focus.ts";

const MESSAGES_A_SECOND = 5000;

export interface Listener {
  /** How many spots the frame has been given, ever. */
  given(): number;
  receive(message: FromFrame): void;
  stopped(why: string): void;
}

export class Frame {
  /** The frame is in its shadow tree, where other frames cannot find it in `parent.frames` and message it. */
  readonly holder = document.createElement("div");
  readonly element = document.createElement("iframe");
  readonly #port: MessagePort;
  readonly #listener: Listener;
  readonly #unwatch: () => void;
  #second = { start: 0, messages: 0 };

  constructor(extension: string, listener: Listener) {
    const { port1, port2 } = new MessageChannel();
    const witness = new MessageChannel();
    this.#unwatch = watchFocus(this, witness.port1);
    this.#port = port1;
    this.#listener = listener;
    port1.onmessage = ({ data }) => this.#receive(data);
    const { element } = this;
    // Forms are for `onSubmit`; the frame's content security policy lets none be sent.
    element.sandbox.add("allow-scripts", "allow-forms");
    element.allow = "focus-without-user-activation 'none'";
    element.title = `Components of ${extension}`;
    element.src = "/frame/index.html";
    element.style.cssText = "display: block; width: 100%; height: 100%; border: 0";
    element.onload = () => {
      element.onload = () => this.stop("It tried to navigate its frame.");
      element.contentWindow?.postMessage("port", "*", [port2, witness.port2]);
    };
    // Just after a frame has appeared or moved, the browser can give its clicks to the page.
    element.onpointerdown = () => invite(this);
    this.holder.className = "component-frame";
    this.holder.attachShadow({ mode: "open" }).append(element, document.createElement("slot"));
  }

  get focused(): boolean {
    return this.holder.shadowRoot?.activeElement === this.element;
  }

  /**
   * It goes through the frame's window. After `element.focus()`, the page would go on naming this element as
   * the active one even when another frame has taken the focus from it.
   */
  focus(): void {
    invite(this);
    this.element.contentWindow?.focus();
  }

  send(message: ToFrame): void {
    this.#port.postMessage(message);
  }

  close(): void {
    this.#unwatch();
    this.#port.close();
    this.holder.remove();
  }

  #receive(data: unknown): void {
    const now = performance.now();
    if (now - this.#second.start > 1000) this.#second = { start: now, messages: 0 };
    if (++this.#second.messages > MESSAGES_A_SECOND) this.stop("It sent the page too many messages.");
    else if (isFromFrame(data, this.#listener.given())) this.#listener.receive(data);
    else this.stop("It sent the page a malformed message.");
  }

  stop(why: string): void {
    this.close();
    this.#listener.stopped(why);
  }
}
