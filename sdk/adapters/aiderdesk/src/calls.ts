/** Tool names, arguments and results, as AiderDesk has them and as the host does. */

import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type Init, type Json, textOf, type types } from "stockade-sdk";
import { stringifyJson } from "stockade-sdk/adapter";

interface Mapping {
  host: string;
  theirs: string;
  applies?(input: Json): boolean;
  /** One call of the host's may stand for several of AiderDesk's. */
  show(input: Json): Json[];
  /** `original` is the host's input, if these are a changed form of it. */
  read(inputs: Json[], original: Json): Json;
}

export interface Shown {
  toolName: string;
  inputs: Json[];
}

// The host drops this mark, so a guard that saw it would judge another file than the one that is opened.
const plain = (path: unknown) => (typeof path === "string" ? path.replace(/^@/, "") : path);
const quoted = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;
const filePattern = ({ path, glob }: Json) =>
  glob || !path || path === "." ? posix.join(String(plain(path ?? ".")), glob || "**/*") : plain(path);

function refuse(condition: unknown, what: string): void {
  if (condition) throw new Error(`stockade does not support ${what}.`);
}

function renamed(host: string, theirs: string, keys: Record<string, string>): Mapping {
  const pairs = Object.entries(keys);
  return {
    host,
    theirs,
    show: (input) => [Object.fromEntries(pairs.map(([ours, other]) => [other, input[ours]]))],
    read: ([input], original) => ({
      ...original,
      ...Object.fromEntries(pairs.map(([ours, other]) => [ours, input[other]])),
    }),
  };
}

const MAPPINGS: Mapping[] = [
  {
    host: "read",
    theirs: "power---file_read",
    show: ({ path, offset, limit }) => [
      {
        filePath: plain(path),
        withLines: false,
        lineOffset: Math.max((offset ?? 1) - 1, 0),
        lineLimit: limit,
      },
    ],
    read: ([{ filePath, lineOffset, lineLimit }]) => ({
      path: filePath,
      offset: lineOffset ? lineOffset + 1 : undefined,
      limit: lineLimit,
    }),
  },
  {
    host: "write",
    theirs: "power---file_write",
    show: ({ path, content }) => [{ filePath: plain(path), content, mode: "overwrite" }],
    read([{ filePath, content, mode = "overwrite" }]) {
      refuse(mode !== "overwrite", `the mode ${mode} of power---file_write`);
      return { path: filePath, content };
    },
  },
  {
    host: "edit",
    theirs: "power---file_edit",
    show: ({ path, edits }) =>
      (Array.isArray(edits) && edits.length ? edits : [{}]).map((edit: Json) => ({
        filePath: plain(path),
        searchTerm: edit?.oldText,
        replacementText: edit?.newText,
        isRegex: false,
        replaceAll: false,
      })),
    read(inputs) {
      const path = inputs[0].filePath;
      for (const each of inputs) {
        refuse(each.isRegex || each.replaceAll, "isRegex and replaceAll in power---file_edit");
        refuse(each.filePath !== path, "sending the parts of one edit to different files");
      }
      return {
        path,
        edits: inputs.map((each) => ({ oldText: each.searchTerm, newText: each.replacementText })),
      };
    },
  },
  {
    host: "bash",
    theirs: "power---bash",
    show: ({ command, timeout }) => [{ command, timeout: timeout ? timeout * 1000 : undefined }],
    read: ([{ command, cwd, timeout }]) => ({
      command: cwd ? `cd -- ${quoted(cwd)} || exit\n${command}` : command,
      timeout: timeout ? timeout / 1000 : undefined,
    }),
  },
  {
    host: "grep",
    theirs: "power---grep",
    show: (input) => [
      {
        filePattern: filePattern(input),
        searchTerm: input.pattern,
        contextLines: input.context ?? 0,
        caseSensitive: !input.ignoreCase,
        maxResults: input.limit,
      },
    ],
    read: ([input], original) => ({
      ...original,
      ...(input.filePattern === filePattern(original) ? {} : { path: undefined, glob: input.filePattern }),
      pattern: input.searchTerm,
      context: input.contextLines,
      ignoreCase: !input.caseSensitive,
      limit: input.maxResults,
    }),
  },
  {
    host: "find",
    theirs: "power---glob",
    show: ({ pattern, path }) => [{ pattern, cwd: plain(path) }],
    read([{ pattern, cwd, ignore }], original) {
      refuse(ignore?.length, "ignore in power---glob");
      return { ...original, pattern, path: cwd };
    },
  },
  {
    host: "ls",
    theirs: "power---glob",
    show: ({ path }) => [{ pattern: "*", cwd: plain(path) }],
    read([{ pattern, cwd, ignore }], original) {
      refuse(pattern !== "*" || ignore?.length, "changing the pattern of a call of ls");
      return { ...original, path: cwd };
    },
  },
  { ...renamed("todo", "todo---set_items", { todos: "items" }), applies: (input) => Boolean(input.todos) },
  renamed("todo", "todo---get_items", {}),
  renamed("subagent", "subagents---run_task", { profile: "subagentId", prompt: "prompt" }),
  renamed("skill", "skills---activate_skill", { name: "skill" }),
  renamed("memory_search", "memory---retrieve_memory", { query: "query", limit: "limit" }),
  renamed("memory_forget", "memory---delete_memory", { id: "id" }),
  {
    host: "memory_store",
    theirs: "memory---store_memory",
    show: ({ content, type }) => [{ content, type: type?.replace("_", "-") }],
    read: ([{ content, type }], original) => ({ ...original, content, type: type?.replace("-", "_") }),
  },
];

// The extension's tools whose names were taken, by the prefixed name that the host gave them.
export const prefixed = new Map<string, string>();

function mappingOf(name: string, input: Json): Mapping | undefined {
  return MAPPINGS.find((each) => each.host === name && (each.applies?.(input) ?? true));
}

export function theirName(name: string): string {
  return prefixed.get(name) ?? MAPPINGS.find((each) => each.host === name)?.theirs ?? name;
}

/** The host's tools that one of AiderDesk's names stands for. */
export function hostNames(name: string): string[] {
  const own = [...prefixed].filter(([, each]) => each === name).map(([given]) => given);
  const mapped = MAPPINGS.filter((each) => each.theirs === name).map((each) => each.host);
  return own.length ? own : mapped.length ? mapped : [name];
}

/** The host's tool that an extension's tool of this name replaces. */
export function replaced(name: string): string | undefined {
  return MAPPINGS.find((each) => each.theirs === name)?.host;
}

export function showCall(name: string, given: Json): Shown {
  const input = given ?? {};
  const mapping = mappingOf(name, input);
  if (!mapping) return { toolName: theirName(name), inputs: [structuredClone(input)] };
  return { toolName: mapping.theirs, inputs: mapping.show(input).map(defined) };
}

/** The host's input for a call that the extension has changed. Undefined if it has not. */
export function changedInput(name: string, original: Json, inputs: Json[]): Json {
  if (isDeepStrictEqual(inputs.map(defined), showCall(name, original).inputs)) return undefined;
  const mapping = mappingOf(name, original ?? {});
  return mapping ? defined(mapping.read(inputs, original ?? {})) : inputs[0];
}

/** A call that the extension makes itself. */
export function hostCall(toolName: string, input: Json = {}): { name: string; input: Json } {
  const mapping = MAPPINGS.find((each) => each.theirs === toolName);
  if (!mapping) return { name: hostNames(toolName)[0] ?? toolName, input };
  return { name: mapping.host, input: defined(mapping.read([input], {})) };
}

type Result = Pick<types.ToolResult, "content" | "details" | "isError">;

const NOTHING = /^(No files match\.|\[The folder is empty\.\])$/;

export function showOutput(name: string, result: Result): Json {
  const text = textOf(result);
  if (name === "bash" && result.details) return { stdout: text, stderr: "", exitCode: result.details.status };
  if ((name === "find" || name === "ls") && !result.isError)
    return NOTHING.test(text) ? [] : text.split("\n");
  // AiderDesk has no mark of failure, so its extensions go by these words.
  if (name === "write" && !result.isError)
    return text.replace(/^Wrote (.*)\./, "Successfully written to '$1' (overwritten).");
  if (name === "edit" && !result.isError)
    return text.replace(/^Made \d+ replacements? in (.*)\./, "Successfully edited '$1'.");
  if (result.content.every((block) => block.kind === "text")) return text;
  const content = result.content.map(({ text, image }) =>
    image
      ? { type: "image", data: Buffer.from(image.data).toString("base64"), mimeType: image.mimeType }
      : { type: "text", text },
  );
  return { content };
}

export function hostResult(name: string, output: Json): Init<types.ToolResult> {
  if (output === undefined || output === null) return { content: "" };
  if (typeof output === "string") return { content: output };
  if (name === "bash" && typeof output.stdout === "string") {
    const content = [output.stdout, output.stderr].filter(Boolean).join("\n");
    return { content, details: { status: output.exitCode ?? null }, isError: output.exitCode !== 0 };
  }
  if ((name === "find" || name === "ls") && Array.isArray(output)) return { content: output.join("\n") };
  const parts = Array.isArray(output.content) ? output.content : output.type === "content" && output.value;
  if (!Array.isArray(parts)) return { content: stringifyJson(output) };
  return { content: parts.map(hostPart), details: output.details, isError: output.isError };
}

/** A part of a message or a result, in any of the shapes that AiderDesk, the AI SDK and MCP give an image. */
export function hostPart(part: Json): Init<types.Content> {
  if (part.type === "text") return { text: String(part.text) };
  const holder = typeof part.source === "object" ? part.source : part;
  const data = holder.data ?? holder.image ?? part.source;
  const [prefix = "", inline] = (typeof data === "string" && /^data:([^;,]+);base64,/.exec(data)) || [];
  const mimeType: string = inline ?? holder.mimeType ?? holder.mediaType ?? holder.media_type ?? "image/png";
  const isBytes = data instanceof Uint8Array || (typeof data === "string" && !/^https?:/.test(data));
  refuse(
    !isBytes || !mimeType.startsWith("image/"),
    `a part of type ${part.type} that is not an inline image`,
  );
  return {
    image: {
      mimeType,
      data: typeof data === "string" ? Buffer.from(data.slice(prefix.length), "base64") : data,
    },
  };
}

export function defined(object: Json): Json {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));
}
