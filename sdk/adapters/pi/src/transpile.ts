/** Babel, which jiti transpiles with, takes a second to start. Sucrase does a plain file in a fifth of that. */

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { compileFunction } from "node:vm";
import type { Jiti, TransformOptions, TransformResult } from "jiti";

/** The packages that the adapter serves, whichever version an extension asks for. */
export const SERVED =
  /^(@(earendil-works|mariozechner)\/pi-(coding-agent|agent-core|ai|tui)|(@sinclair\/)?typebox)(\/|$)/;
// Sucrase would drop a namespace without a word, and turn `import()` into `require`.
const NEEDS_BABEL = /^\s*(export\s+)?(namespace|module)\s+[\w.]+\s*\{|\bimport\s*\(/m;

function quickly({ source, ts, jsx }: TransformOptions) {
  if (!ts || jsx || NEEDS_BABEL.test(source)) return undefined;
  const { transform } = createRequire(import.meta.resolve("stockade-sdk"))("sucrase");
  try {
    const { code } = transform(source, { transforms: ["typescript", "imports"], disableESTransforms: true });
    // This throws for `import.meta`, a decorator or an `await` at the top.
    compileFunction(code);
    // Any other module might await at its top, which `require` cannot wait for.
    const imports = [...code.matchAll(/\brequire\(['"]([^'"]+)/g)].map(([, name]) => name);
    return imports.every((name) => isBuiltin(name) || SERVED.test(name)) ? (code as string) : undefined;
  } catch {
    return undefined;
  }
}

/** Names one file's compiled form. The result depends on the path, because `import.meta.url` is written in. */
export function keyOf({ filename, async, source }: TransformOptions): string {
  return createHash("sha256")
    .update(`${filename}\0${Boolean(async)}\0${source}`)
    .digest("base64");
}

/** Takes what compile.ts made at installation, and compiles any other file now. */
export function transpiler(babel: Jiti) {
  const file = process.env.STOCKADE_PI_COMPILED;
  const ahead: Record<string, string> = file
    ? JSON.parse(readFileSync(file, "utf8").split("\n", 1)[0] ?? "")
    : {};
  return (options: TransformOptions): TransformResult => ({
    code: ahead[keyOf(options)] ?? quickly(options) ?? babel.transform(options),
  });
}
