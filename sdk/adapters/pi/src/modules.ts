/** Loads an extension as Pi does, with jiti, and serves its imports from Pi's own packages. */

import { readFileSync } from "node:fs";
import module, { createRequire } from "node:module";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { Json } from "stockade-sdk";
import { SERVED, transpiler } from "./transpile.ts";

const require = createRequire(import.meta.url);
const fileOf = (specifier: string) => fileURLToPath(import.meta.resolve(specifier));

export const AGENT = dirname(fileOf("@earendil-works/pi-coding-agent"));
export const AI = dirname(fileOf("@earendil-works/pi-ai"));
const TUI = dirname(fileOf("@earendil-works/pi-tui"));
const TYPEBOX = fileOf("typebox");
const PACKAGES = pathToFileURL(join(AGENT, "../../..")).href;
const CORE = fileOf("@earendil-works/pi-agent-core");
const BARRELS = [join(AGENT, "index.js"), join(AI, "compat.js"), join(TUI, "index.js"), CORE];
// Where the exports that Pi has dropped since 0.82 come from.
const FORMER = new Map([
  [CORE, fileOf("former-pi-agent-core")],
  [join(TUI, "index.js"), fileOf("former-pi-tui")],
]);
const DEFERRED = ["typebox", "typebox/compile"];
const BRIDGE = Symbol.for("stockade.pi");
const BRIDGED = `globalThis[Symbol.for("${BRIDGE.description}")]`;
const WANTED = "?stockade-imports=";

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
    .replace(/\/pi-ai$/, "/pi-ai/compat")
    .replace("@earendil-works/pi-agent-core/node", "former-pi-agent-core/node");
  return fileOf(name);
}

/** The file that defines what a barrel exports. Loading that alone saves up to two seconds. */
function origin(file: string, name: string): string | undefined {
  const text = sources.get(file) ?? readFileSync(file, "utf8").replace(/^\s*\/\/.*$/gm, "");
  sources.set(file, text);
  const beside = (path = "") => (path.startsWith(".") ? join(dirname(file), path) : fileOf(path));
  const lists = (keyword: string) =>
    [...text.matchAll(new RegExp(`^${keyword} \\{([^}]*)\\}(?: from ["']([^"']+))?`, "gm"))].find(
      ([, names]) => names?.split(",").some((each) => each.trim() === name),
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

/** Stands for `whole()`, and gets each of its members from `find` when it is first used. */
function lazy(whole: () => object, find: (name: string) => unknown): Json {
  const known = new Map<string | symbol, unknown>([["__esModule", true]]);
  const get = (name: string | symbol) => {
    if (!known.has(name))
      known.set(name, typeof name === "string" && /^\w+$/.test(name) ? find(name) : undefined);
    return known.get(name);
  };
  return new Proxy(
    {},
    {
      get: (_, name) => get(name),
      has: (_, name) => get(name) !== undefined,
      ownKeys: () => Object.keys(whole()),
      getOwnPropertyDescriptor: (_, name) =>
        get(name) === undefined ? undefined : { value: get(name), enumerable: true, configurable: true },
    },
  );
}

function exported(barrel: string, name: string): unknown {
  if (barrel === BARRELS[1] && name === "Type") return Type;
  const former = FORMER.get(barrel);
  const file = origin(barrel, name) ?? (former && origin(former, name));
  if (!file) return void missing.add(name);
  return (file === barrel ? require(file) : namespace(file))[name];
}

function namespace(file: string): Json {
  const whole = () => require(file);
  if (!namespaces.has(file)) {
    namespaces.set(file, BARRELS.includes(file) ? lazy(whole, (name) => exported(file, name)) : whole());
  }
  return namespaces.get(file);
}

// These take 20 of TypeBox's 360 files. The others import each other, and work only in the package's own order.
const SIMPLE_TYPES =
  /^(Any|Array|Boolean|Integer|Literal|Null|Number|Object|Optional|String|Union|Unknown|Unsafe)$/;
const Type = lazy(
  () => require(TYPEBOX).Type,
  (name) =>
    SIMPLE_TYPES.test(name)
      ? exported(join(dirname(TYPEBOX), "typebox.mjs"), name)
      : require(TYPEBOX).Type[name],
);
namespaces.set(
  TYPEBOX,
  lazy(
    () => require(TYPEBOX),
    (name) =>
      name === "Type" || name === "default" ? Type : name === "then" ? undefined : require(TYPEBOX)[name],
  ),
);

/** Pi's packages, for the adapter's own use. */
export const [typebox, piAgent, piAi, piTui] = [TYPEBOX, ...BARRELS].map(namespace);

/** An error's message, and its cause if that is an import which this version of Pi lacks. */
export function explain(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  const words = error instanceof TypeError ? message.split(/\W+/) : [];
  // Whatever awaits or unwraps a module asks it for these two.
  const name = words.find((each) => missing.has(each) && each !== "then" && each !== "default");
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

/** The names that a module imports from a package, with `*` if it takes more than it names. */
function imported(parentURL: string, specifier: string): string[] {
  const text = parentURL.startsWith("file:") ? readFileSync(new URL(parentURL), "utf8") : "";
  const lists = [...text.matchAll(/\b(?:import|export)\s*\{([\w$\s,]*)\}\s*from\s*["']([^"']+)/g)]
    .filter(([, , from]) => from === specifier)
    .map(([, names = ""]) => names.split(",").flatMap((each) => /[\w$]+/.exec(each) ?? []));
  const uses = [...text.matchAll(/\b(?:from|import\s*\()\s*["'`]([^"'`\n]+)/g)].filter(
    ([, from]) => from === specifier,
  );
  return [...lists.flat(), ...(lists.length && lists.length === uses.length ? [] : ["*"])];
}

/** A module of just those names. As under jiti, one that Pi lacks is undefined, and the rest still loads. */
function standIn(file: string, wanted: string[]): string {
  const names = new Set(wanted.flatMap((name) => (name === "*" ? Object.keys(namespace(file)) : name)));
  const lines = [...names].map((name, at) => `const $${at} = all.${name}; export { $${at} as ${name} };`);
  return [`const all = ${BRIDGED}.namespace(${JSON.stringify(file)});`, ...lines].join("\n");
}

/** jiti leaves plain JavaScript to Node, which must then find the same packages. */
function installHooks(): void {
  Object.assign(globalThis, { [BRIDGE]: { patches, namespace } });
  (module as Json).registerHooks({
    resolve(specifier: string, request: { parentURL?: string; conditions: string[] }, next: Json) {
      if (request.parentURL?.startsWith(`${PACKAGES}/@earendil-works/`) && DEFERRED.includes(specifier)) {
        return { url: new URL("./deferred.ts", import.meta.url).href, shortCircuit: true };
      }
      const ours = request.parentURL === import.meta.url || request.parentURL?.startsWith(PACKAGES);
      const file = ours ? undefined : served(specifier);
      if (!file) return next(specifier, request);
      const required = [...request.conditions].includes("require");
      const query = required ? "" : WANTED + imported(request.parentURL ?? "", specifier).join();
      return { url: pathToFileURL(file).href + query, shortCircuit: true };
    },
    load(url: string, request: object, next: Json) {
      const names = url.split(WANTED)[1]?.split(",").filter(Boolean);
      if (names) return { format: "module", source: standIn(fileURLToPath(url), names), shortCircuit: true };
      const loaded = next(url, request);
      const line = patches.get(url)?.line;
      if (!line) return loaded;
      const apply = `${BRIDGED}.patches.get(import.meta.url).apply`;
      return { ...loaded, source: `${Buffer.from(loaded.source)}\n{ const $ = ${apply}; ${line}; }` };
    },
  });
}

/** Gives the function that loads a file's default export. */
export function loader(): (file: string) => Promise<unknown> {
  installHooks();
  const virtualModules = new Proxy(
    {},
    {
      has: (_, name: string) => SERVED.test(name),
      get: (_, name: string) => namespace(served(name) as string),
    },
  );
  const { createJiti }: typeof import("jiti") = require("jiti");
  const jiti = createJiti(import.meta.url, {
    virtualModules,
    transform: transpiler(createJiti(import.meta.url, { fsCache: false })),
    // What was compiled ahead is not copied there.
    fsCache: !process.env.STOCKADE_PI_COMPILED && join(homedir(), ".cache/jiti"),
  });
  return (file) => jiti.import(file, { default: true });
}
