/** Module hooks that run TypeScript and find packages. They never await, so they suit both of Node's ways. */

import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

interface Request {
  parentURL?: string;
  conditions: string[];
}

// The packages of the extension, its adapter and the SDK, for a file that has none of that name above it.
const FOLDERS = (process.env.NODE_PATH ?? "").split(delimiter).filter(Boolean);

export function resolve<T>(
  specifier: string,
  request: Request,
  next: (name: string, request: Request) => T,
): T {
  const { parentURL } = request;
  if (
    !parentURL?.startsWith("file:") ||
    [...request.conditions].includes("require") ||
    isBuiltin(specifier)
  ) {
    return next(specifier, request);
  }
  if (/^\.\.?(\/|$)/.test(specifier)) return next(withEnding(specifier, parentURL), request);
  const name = /^(@[^/]+\/)?[^/:]+(?=\/|$)/.exec(specifier)?.[0];
  // A package can name itself from within its own folder.
  if (name === "stockade-sdk") return next(specifier, { ...request, parentURL: import.meta.url });
  const offers = (folder: string) => name && existsSync(join(folder, name, "package.json"));
  // Between installed packages, Node's own search finds the right version.
  const folder = installedAbove(fileURLToPath(parentURL)).some(offers) ? undefined : FOLDERS.find(offers);
  return next(specifier, folder ? { ...request, parentURL: pathToFileURL(folder).href } : request);
}

/** The package folders above a file that the host installed. It links one to each project that has packages. */
function installedAbove(file: string): string[] {
  const folders = [];
  for (let at = dirname(file); at !== "/"; at = dirname(at)) {
    const folder = at.endsWith("/node_modules") ? at : join(at, "node_modules");
    if (at.includes("/node_modules")) folders.push(folder);
    else if (existsSync(folder) && FOLDERS.includes(realpathSync(folder))) return [...folders, folder];
  }
  return folders;
}

/** TypeScript is written with `./a.ts`, `./a.js` or `./a` for the same file. */
function withEnding(specifier: string, parentURL: string): string {
  const endings = [".ts", ".js", "/index.ts", "/index.js"].map((ending) => specifier + ending);
  const candidates = [specifier, specifier.replace(/\.(m?)js$/, ".$1ts"), ...endings];
  const isFile = (name: string) =>
    existsSync(new URL(name, parentURL)) && statSync(new URL(name, parentURL)).isFile();
  return candidates.find(isFile) ?? specifier;
}

export function load<T>(url: string, request: object, next: (url: string, request: object) => T) {
  if (!url.startsWith("file:") || !/\.m?ts$/.test(new URL(url).pathname)) return next(url, request);
  const filePath = fileURLToPath(url);
  const { transform }: typeof import("sucrase") = createRequire(import.meta.url)("sucrase");
  // Sucrase keeps every line where it was, so a stack needs no source map.
  const text = new TextDecoder().decode(readFileSync(filePath));
  try {
    const { code } = transform(text, { transforms: ["typescript"], disableESTransforms: true });
    return { format: "module", source: code, shortCircuit: true };
  } catch (error) {
    throw new SyntaxError(`${filePath}: ${(error as Error).message}`);
  }
}
