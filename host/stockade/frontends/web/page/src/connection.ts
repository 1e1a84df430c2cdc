/** The one WebSocket. Each new connection is sent the whole state, and after that what changes. */
import { getState, type Item, type State, setState } from "./store.ts";

type Incoming =
  { state: Partial<State>; keep: number; append: Item[] } | { id: number; result?: unknown; error?: string };

const PROTOCOL = "stockade.1";
const RETRY_MS = 500;
const MAX_REQUEST_BYTES = 32 << 20;
const waiting = new Map<number, { resolve(result: never): void; reject(error: Error): void }>();
let socket: WebSocket | undefined;
let lastId = 0;

/** The request was sent, and then the connection was lost. */
export class Unanswered extends Error {}

/** Rejects with the host's own words. */
export function request<T = void>(name: string, fields: object = {}): Promise<T> {
  return new Promise((resolve, reject) => {
    if (socket?.readyState !== WebSocket.OPEN) throw new Error("stockade is not connected.");
    const text = JSON.stringify({ id: ++lastId, name, fields });
    if (new Blob([text]).size > MAX_REQUEST_BYTES) throw new Error("That is over 32 MiB. Send less at once.");
    waiting.set(lastId, { resolve, reject });
    socket.send(text);
  });
}

export function connect(): void {
  const token = takeToken();
  if (!token) {
    setState({ connection: "refused" });
    return;
  }
  const session = encodeURIComponent(sessionStorage.getItem("session") ?? "");
  socket = new WebSocket(`ws://${location.host}/socket?session=${session}`, [PROTOCOL, token]);
  socket.onmessage = (event) => receive(JSON.parse(event.data));
  socket.onclose = (event) => {
    for (const each of waiting.values()) each.reject(new Unanswered("The connection to stockade was lost."));
    waiting.clear();
    setState({ connection: event.code === 1008 ? "refused" : "lost" });
    if (event.code !== 1008) setTimeout(connect, RETRY_MS);
  };
}

/** Out of the address, so that it stays out of bookmarks and screenshots. */
function takeToken(): string | null {
  const given = location.hash.match(/^#token=([\w-]+)$/)?.[1];
  if (given) {
    sessionStorage.setItem("token", given);
    history.replaceState(null, "", "/");
  }
  return sessionStorage.getItem("token");
}

function receive(message: Incoming): void {
  if ("state" in message) {
    const { items } = getState();
    // Each tab comes back to its own session after a reload.
    if (message.state.session) sessionStorage.setItem("session", message.state.session.id);
    const same = message.keep === items.length && !message.append.length;
    const fresh = same ? items : [...items.slice(0, message.keep), ...message.append];
    setState({ ...message.state, items: fresh, connection: "open" });
    return;
  }
  const caller = waiting.get(message.id);
  waiting.delete(message.id);
  if (message.error === undefined) caller?.resolve(message.result as never);
  else caller?.reject(new Error(message.error));
}
