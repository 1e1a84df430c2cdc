/** The connection to the host. Nothing else in the SDK knows gRPC. */

import grpc from "@grpc/grpc-js";
import { decode, encode } from "./codec.ts";
import { CapabilityDenied, HostError } from "./errors.ts";
import type { AttachRequest, AttachResponse, Welcome } from "./generated/types.ts";
import type { Init, Json, MethodRow } from "./shapes.ts";

const OPTIONS = {
  "grpc.default_authority": "localhost",
  "grpc.enable_channelz": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  "grpc.max_receive_message_length": -1,
  "grpc.max_send_message_length": -1,
};
const same = (data: Buffer) => data;

export class Channel {
  welcome: Welcome = decode("Welcome", new Uint8Array());
  readonly #client: grpc.Client;
  // Only the process that greets the host has these. A child of it makes calls without them.
  #stream?: grpc.ClientDuplexStream<Buffer, Buffer>;
  #frames?: AsyncIterator<Buffer>;

  constructor(socket: string) {
    this.#client = new grpc.Client(`unix:${socket}`, grpc.credentials.createInsecure(), OPTIONS);
  }

  async greet(): Promise<void> {
    this.#stream = this.#client.makeBidiStreamRequest("/stockade.v1.ExtensionService/Attach", same, same);
    this.#frames = this.#stream[Symbol.asyncIterator]();
    this.send({ hello: { protocol: 1, sdk: "stockade-sdk (TypeScript)" } });
    const frame = await this.receive();
    if (!frame?.welcome) throw new HostError("The host did not answer Hello with Welcome.", "unavailable");
    this.welcome = frame.welcome;
  }

  /** Undefined at the end of the stream. */
  async receive(): Promise<AttachResponse | undefined> {
    const next = await this.#frames?.next().catch((error) => Promise.reject(translated(error)));
    return !next || next.done ? undefined : decode("AttachResponse", next.value);
  }

  /** Throws for a frame that is malformed, or so large that it would end the stream. */
  send(frame: Init<AttachRequest>): void {
    const data = this.#encoded("AttachRequest", frame);
    if (this.#stream?.writable) this.#stream.write(data);
  }

  /** Any of the signals cancels the call, which then rejects with that signal's reason. */
  async call(
    [path, request, response]: MethodRow,
    values: unknown,
    keys: Record<string, string>,
    signals: AbortSignal[],
  ): Promise<Json> {
    for (const signal of signals) signal.throwIfAborted();
    const data = this.#encoded(request, values);
    const metadata = new grpc.Metadata();
    for (const [key, value] of Object.entries(keys)) if (value) metadata.set(key, value);
    const [error, answer] = await new Promise<[grpc.ServiceError | null, Buffer?]>((resolve) => {
      const cancel = () => call.cancel();
      const call = this.#client.makeUnaryRequest(path, same, same, data, metadata, (...outcome) => {
        for (const signal of signals) signal.removeEventListener("abort", cancel);
        resolve(outcome);
      });
      for (const signal of signals) signal.addEventListener("abort", cancel);
    });
    if (answer && !error) return decode(response, answer);
    for (const signal of signals) signal.throwIfAborted();
    throw translated(error as grpc.ServiceError);
  }

  #encoded(type: string, message: unknown): Buffer {
    const data = encode(type, message);
    const limit = this.welcome.maxMessageBytes;
    if (limit && data.length > limit) {
      const [size, most] = [data.length, limit].map((bytes) => bytes.toLocaleString("en"));
      const text = `The message is ${size} bytes, and the host's limit is ${most}. Send less at once.`;
      throw new HostError(text, "resource_exhausted");
    }
    return data;
  }
}

function translated(error: grpc.ServiceError): HostError {
  const code = grpc.status[error.code] ?? "UNKNOWN";
  const message = error.details || code;
  if (error.code !== grpc.status.PERMISSION_DENIED) return new HostError(message, code.toLowerCase());
  return new CapabilityDenied(message, error.metadata.get("stockade-capability-bin")[0]?.toString());
}
