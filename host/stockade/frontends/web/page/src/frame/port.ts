/** The frame's end of the bridge. Nothing here is trusted by the page. */
import type { FromFrame, ToFrame } from "../components/bridge.ts";
import { witness } from "./witness.ts";

const waiting = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
let port: MessagePort | undefined;
let lastId = 0;

export function send(message: FromFrame): void {
  port?.postMessage(message);
}

export function act(key: number, action: string, args: unknown[]): Promise<unknown> {
  return new Promise((resolve, reject) => {
    // `onClick={execute}` passes an event, which is not worth failing for.
    const text = JSON.stringify(args, (_, value) => (value?.nativeEvent instanceof Event ? null : value));
    waiting.set(++lastId, { resolve, reject });
    send({ type: "action", key, id: lastId, action: String(action), args: text });
  });
}

/**
 * Only the page can hand over a port, and only once. A frame that a component nests in this one could
 * otherwise be given code, and so a fresh set of globals.
 */
export function listen(receive: (message: Exclude<ToFrame, { type: "reply" }>) => void): void {
  addEventListener("message", ({ source, ports }) => {
    if (port || source !== top || parent !== top || !ports[0] || !ports[1]) return;
    witness(ports[1]);
    port = ports[0];
    port.onmessage = ({ data }: MessageEvent<ToFrame>) => {
      if (data.type !== "reply") return receive(data);
      const caller = waiting.get(data.id);
      waiting.delete(data.id);
      if (data.error === undefined) caller?.resolve(data.result);
      else caller?.reject(new Error(data.error));
    };
  });
}
