/** Loads an extension's class with jiti, and serves the two packages that AiderDesk provides. */

import { readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { createJiti, type TransformOptions } from "jiti";
import type { Json } from "stockade-sdk";
import { inView } from "./folder.ts";

const ENUMS = {
  OS: { Windows: "windows", Linux: "linux", MacOS: "macos" },
  AutonomyMode: { Manual: "manual", Guided: "guided", Autonomous: "autonomous" },
  ToolApprovalState: { Always: "always", Never: "never", Ask: "ask" },
  InvocationMode: { OnDemand: "on-demand", Automatic: "automatic" },
  ContextMemoryMode: { Off: "off", FullContext: "full-context", LastMessage: "last-message" },
  MemoryEntryType: { Task: "task", UserPreference: "user-preference", CodePattern: "code-pattern" },
};
const API = "@aiderdesk/extensions";
const PACKAGE_IMPORT = /\bjitiImport\((["'])([@\w][^"'\n]*)\1\)/g;
// A cache would lie in the extension's home, where it could put other code for the next start.
const UNCACHED = { fsCache: false };

/** `packages` is the extension's node_modules, which lies apart from its code. */
export async function loadClass(file: string, packages: string | undefined): Promise<new () => Json> {
  const ours = createJiti(import.meta.url, UNCACHED);
  const theirs = packages ? createJiti(join(dirname(packages), "index.js"), UNCACHED) : undefined;

  function located(call: string, _quote: string, name: string): string {
    if (isBuiltin(name) || name === API) return call;
    const url = (/^zod(\/|$)/.test(name) ? ours : theirs)?.esmResolve(name, { try: true });
    return url ? `jitiImport(${JSON.stringify(fileURLToPath(url))})` : call;
  }

  function transform(options: TransformOptions) {
    const filename = inView(options.filename ?? file);
    const code = ours.transform({ ...options, filename }).replace(PACKAGE_IMPORT, located);
    const place = `__filename = ${JSON.stringify(filename)}; __dirname = ${JSON.stringify(dirname(filename))};`;
    return { code: code.replace(/^(\s*["']use strict["'];)?/, (strict) => strict + place) };
  }

  const jiti = createJiti(file, { ...UNCACHED, transform, virtualModules: { [API]: ENUMS } });
  const text = new TextDecoder().decode(readFileSync(file));
  const loaded: Json = await jiti.evalModule(text, { filename: file, async: true, forceTranspile: true });
  const exported = loaded?.default ?? loaded;
  if (typeof exported !== "function" || !exported.prototype) {
    throw new TypeError(
      `${basename(file)} is not an AiderDesk extension: its default export must be a class.`,
    );
  }
  const systems: unknown = exported.metadata?.supportedOS;
  if (Array.isArray(systems) && systems.length && !systems.includes("linux")) {
    throw new Error(`It supports only ${systems.join(" and ")}, and the sandbox is Linux.`);
  }
  return exported;
}
