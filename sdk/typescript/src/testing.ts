/** The test kit: runs an extension on the real host and sandbox, with a scripted model and user. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { parseJson, stringifyJson } from "./json.ts";
import type { Json } from "./shapes.ts";

type Part = string | { tool: string; input?: object };

export interface TestOptions {
  /** By default, the current folder. */
  source?: string;
  grants?: string[];
  /** The model's replies, in turn. */
  model?: (Part | Part[])[];
  /** The user's answers, in turn; null dismisses. Without this, nobody is there. */
  answers?: (string | null)[];
  files?: Record<string, string>;
  settings?: Record<string, unknown>;
  env?: Record<string, string>;
  flags?: string[];
  runner?: "auto" | "bwrap" | "landlock" | "docker" | "kubernetes";
}

/** Its properties are as of the last method that returned. */
export interface RunningExtension {
  /** Takes a call the whole way, hooks included, as if the model had made it. */
  call(
    tool: string,
    input?: object,
  ): Promise<{ text: string; details: Json; isError: boolean; refused: boolean }>;
  /** Enters a prompt or a /command, waits until the agent is idle, and gives its last answer. */
  prompt(text: string): Promise<string>;
  /** The log, once it holds that text. */
  log(until?: string): Promise<string>;
  readonly workspace: string;
  readonly tools: string[];
  /** What the model was sent. */
  readonly requests: {
    system: string;
    tools: string[];
    messages: { role: string; text: string; toolName: string; isError: boolean }[];
  }[];
  readonly questions: { kind: string; title: string; subject: string; choices: string[] }[];
  readonly notices: string[];
  readonly widgets: Record<string, string[]>;
}

/** Starts an extension, which ends with the test. `stockade` must be on PATH. */
export async function startExtension(
  test: { after(cleanUp: () => Promise<void>): void },
  options: TestOptions = {},
): Promise<RunningExtension> {
  const harness = spawn("stockade", ["ext", "harness"], { stdio: ["pipe", "pipe", "inherit"] });
  await once(harness, "spawn").catch((cause) => {
    throw new Error("Cannot run stockade. Put it on PATH.", { cause });
  });
  const closed = once(harness, "close");
  harness.stdin.on("error", () => {}); // the missing answer reports it
  test.after(async () => {
    harness.stdin.end();
    await closed;
  });
  const lines = createInterface({ input: harness.stdout })[Symbol.asyncIterator]();

  async function ask(request: object): Promise<Json> {
    harness.stdin.write(`${stringifyJson(request)}\n`);
    const line = await lines.next();
    if (line.done) throw new Error("stockade has ended. Its standard error says why.");
    const { result, error, seen } = parseJson(line.value);
    for (const sent of seen?.requests ?? []) sent.messages = sent.messages.map(camelCased);
    Object.assign(ext, seen);
    if (error !== undefined) throw new Error(error);
    return result;
  }

  const ext = {
    call: async (tool, input = {}) => camelCased(await ask({ call: tool, input })),
    prompt: (text) => ask({ prompt: text }),
    log: (until = "") => ask({ log: until }),
  } as RunningExtension;
  await ask({ version: 1, start: { source: ".", ...options } });
  return ext;
}

function camelCased(record: object): Json {
  const renamed = (key: string) => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [renamed(key), value]));
}
