/**
 * `node compile.js ENTRY…`: compiles each file that an extension's entries import and Node cannot run as it is.
 * The host runs this once, in a sandbox, and keeps what it prints. None of the extension's code runs.
 */

import { existsSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { createJiti } from "jiti";
import { keyOf, SERVED } from "./transpile.ts";

const IMPORT = /\b(jitiImport|require)\(\s*["'`]([^"'`\n$]+)["'`]/g;
const TYPESCRIPT = /\.[cm]?tsx?$/;
const MODULE_SYNTAX = /^\s*(import\s*[\w{*"']|export\s)/m;

const jiti = createJiti(import.meta.url, { fsCache: false });
const compiled: Record<string, string> = {};
const waiting = new Map(process.argv.slice(2).map((file) => [`true ${file}`, { file, async: true }]));

function resolved(specifier: string, from: string): string | undefined {
  if (isBuiltin(specifier) || SERVED.test(specifier)) return undefined;
  try {
    const url = jiti.esmResolve(specifier, { parentURL: pathToFileURL(from).href, try: true });
    return url && fileURLToPath(url);
  } catch {
    return undefined;
  }
}

/** jiti gives such a file to Node as it is. */
function isModule(file: string): boolean {
  for (let folder = dirname(file); folder !== "/"; folder = dirname(folder)) {
    const manifest = join(folder, "package.json");
    if (existsSync(manifest)) return /"type"\s*:\s*"module"/.test(readFileSync(manifest, "utf8"));
  }
  return false;
}

// A Map's iterator also visits what is added on the way.
for (const { file, async } of waiting.values()) {
  const ts = TYPESCRIPT.test(file);
  if (!ts && (!file.endsWith(".js") || (async && isModule(file)))) continue;
  const source = readFileSync(file, "utf8");
  if (!ts && !MODULE_SYNTAX.test(source)) continue;
  const options = { filename: file, source, ts, async, jsx: false };
  let code: string;
  try {
    code = jiti.transform(options);
  } catch {
    // The same error comes at the start, if the file is really loaded.
    continue;
  }
  compiled[keyOf(options)] = code;
  for (const [, how, specifier = ""] of code.matchAll(IMPORT)) {
    const next = { file: resolved(specifier, file) ?? "", async: how === "jitiImport" };
    if (next.file && !waiting.has(`${next.async} ${next.file}`))
      waiting.set(`${next.async} ${next.file}`, next);
  }
}

process.stdout.write(`\nstockade-compiled:${JSON.stringify(compiled)}\n`);
