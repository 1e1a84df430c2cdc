/** Loads an extension as Pi does, with jiti, and serves its imports from Pi's own packages. */

import { readFileSync } from "node:fs";
import module, { createRequire, isBuiltin } from "node:module";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { Json } from "stockade-sdk";
import { transpiler } from "./transpile.ts";

const require = createRequire(import.meta.url);
const fileOf = (specifier: string) => fileURLToPath(import.meta.resolve(specifier));

export const AGENT = dirname(fileOf("@earendil-works/pi-coding-agent"));
export const AI = dirname(fileOf("@earendil-works/pi-ai"));
const TUI = dirname(fileOf("@earendil-works/pi-tui"));
const TYPEBOX = fileOf("typebox");
const PACKAGES = pathToFileURL(join(AGENT, "../../..")).href;
const BARRELS = [join(AGENT, "index.js"), join(AI, "compat.js"), join(TUI, "index.js")];
const SERVED =
  /^(@(earendil-works|mariozechner)\/pi-(coding-agent|agent-core|ai|tui)|(@sinclair\/)?typebox)(\/|$)/;
const DEFERRED = ["typebox", "typebox/compile", "highlight.js/lib/index.js"];
const PATCHES = Symbol.for("stockade.pi.patches");

const patches = new Map<string, { line: string; apply: (...values: Json[]) => unknown }>();
const sources = new Map<string, string>();
const missing = new Set<string>();
const namespaces = new Map<string, Json>();

/** The file that serves one of Pi's packages, under its name of today or an older one. */
function served(specifier: string): string | undefined {
  if (!SERVED.test(specifier)) return undefined;
  const name = specifier
    .replace("@mariozechner/", "@earendil-works/")
    .replace("@sinclair/typebox", "typebox")
    .replace("typebox/compiler", "typebox/compile")
    .replace(/\/pi-ai$/, "/pi-ai/compat");
  return fileOf(name);
}

/** The file that defines what a barrel exports. Loading that alone saves up to two seconds. */
function origin(file: string, name: string): string | undefined {
  const text = sources.get(file) ?? readFileSync(file, "utf8").replace(/^\s*\/\/.*$/gm, "");
  sources.set(file, text);
  const beside = (path = "") => (path.startsWith(".") ? join(dirname(file), path) : fileOf(path));
  const lists = (keyword: string) =>
    [...text.matchAll(new RegExp(`^${keyword} \\{([^}]*)\\}(?: from ["']([^"']+))?`, "gm"))].find(([, names]) =>
      names?.split(",").some((each) => each.trim() === name),
    );
  const listed = lists("export");
  const from = listed?.[2] ?? (listed && lists("import")?.[2]);
  if (from) return origin(beside(from), name) ?? beside(from);
  const defines = new RegExp(`^export (?:(?:async )?function\\*?|const|let|var|class|.* as) ${name}\\b`, "m");
  if (listed || defines.test(text)) return file;
  for (const [, path] of text.matchAll(/^export \* from ["']([^"']+)/gm)) {
    const found = origin(beside(path), name);
    if (found) return found;
  }
  return undefined;
}

/** Stands for a package, and loads each of its exports when it is first used. */
function lazy(barrel: string, given: object = {}): Json {
  const known = new Map<string | symbol, unknown>(Object.entries({ __esModule: true, ...given }));
  const get = (name: string | symbol) => {
    if (!known.has(name)) {
      const file = typeof name === "string" && /^\w+$/.test(name) && origin(barrel, name);
      known.set(name, file ? (file === barrel ? require(file) : namespace(file))[name] : undefined);
      if (file === undefined) missing.add(String(name));
    }
    return known.get(name);
  };
  return new Proxy(
    {},
    {
      get: (_, name) => get(name),
      has: (_, name) => get(name) !== undefined,
      ownKeys: () => Object.keys(require(barrel)),
      getOwnPropertyDescriptor: (_, name) =>
        get(name) === undefined ? undefined : { value: get(name), enumerable: true, configurable: true },
    },
  );
}

function namespace(file: string): Json {
  if (!namespaces.has(file)) namespaces.set(file, BARRELS.includes(file) ? lazy(file) : require(file));
  return namespaces.get(file);
}

const Type = lazy(join(dirname(TYPEBOX), "typebox.mjs"));
namespaces.set(TYPEBOX, lazy(TYPEBOX, { Type, default: Type }));

/** Pi's packages, for the adapter's own use. */
export const [piAgent, piAi, piTui, typebox] = [...BARRELS, TYPEBOX].map(namespace);

/** An error's message, and its cause if that is an import which this version of Pi lacks. */
export function explain(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  const name = [...message.matchAll(/\.(\w+)/g)]
    .map(([, each]) => each)
    .find((each) => missing.has(each ?? ""));
  if (!name) return message;
  return `${message}. Pi ${piAgent.VERSION} has no ${name}: use a version of the extension that is made for it.`;
}

export function piFile(path: string): Json {
  return require(path);
}

/** Runs `line` at the end of one of Pi's modules, if it is ever loaded. In it, `$` calls `apply`. */
export function patch(file: string, line: string, apply: (...values: Json[]) => unknown): void {
  patches.set(pathToFileURL(file).href, { line, apply });
}

/** jiti leaves plain JavaScript to Node, which must then find the same packages. */
function installHooks(): void {
  Object.assign(globalThis, { [PATCHES]: patches });
  (module as Json).registerHooks({
    resolve(specifier: string, request: { parentURL?: string }, next: Json) {
      if (request.parentURL?.startsWith(`${PACKAGES}/@earendil-works/`) && DEFERRED.includes(specifier)) {
        return { url: new URL("./deferred.ts", import.meta.url).href, shortCircuit: true };
      }
      const ours = request.parentURL === import.meta.url || request.parentURL?.startsWith(PACKAGES);
      const file = ours ? undefined : served(specifier);
      return file ? { url: pathToFileURL(file).href, shortCircuit: true } : next(specifier, request);
    },
    load(url: string, request: object, next: Json) {
      const loaded = next(url, request);
      const line = patches.get(url)?.line;
      if (!line) return loaded;
      const apply = `globalThis[Symbol.for("${PATCHES.description}")].get(import.meta.url).apply`;
      return { ...loaded, source: `${Buffer.from(loaded.source)}\n{ const $ = ${apply}; ${line}; }` };
    },
  });
}

/** The extension's packages lie elsewhere, where jiti finds only those that `require` can. */
function isImportOnly(specifier: string): boolean {
  if (isBuiltin(specifier) || !/^[@\w]/.test(specifier)) return false;
  try {
    return !require.resolve(specifier);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ERR_PACKAGE_PATH_NOT_EXPORTED";
  }
}

/** Gives the function that loads a file's default export. */
export function loader(): (file: string) => Promise<unknown> {
  installHooks();
  const virtualModules = new Proxy(
    {},
    {
      has: (_, name: string) => SERVED.test(name) || isImportOnly(name),
      get(_, name: string): unknown {
        const file = served(name);
        return file ? namespace(file) : jiti(fileURLToPath(jiti.esmResolve(name)));
      },
    },
  );
  const [packages = ""] = (process.env.NODE_PATH ?? "").split(delimiter);
  const { createJiti }: typeof import("jiti") = require("jiti");
  const parent = join(dirname(packages), "index.js");
  const jiti = createJiti(parent, {
    virtualModules,
    transform: transpiler(createJiti(parent, { fsCache: false }), (name) => SERVED.test(name)),
    fsCache: join(homedir(), ".cache/jiti"),
  });
  return (file) => jiti.import(file, { default: true });
}
