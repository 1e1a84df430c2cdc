/** Babel, which jiti transpiles with, takes a second to start. Sucrase does a plain file in a fifth of that. */

import { createRequire, isBuiltin } from "node:module";
import { compileFunction } from "node:vm";
import type { Jiti, TransformOptions, TransformResult } from "jiti";

// Sucrase would drop a namespace without a word, and turn `import()` into `require`.
const NEEDS_BABEL = /^\s*(export\s+)?(namespace|module)\s+[\w.]+\s*\{|\bimport\s*\(/m;

function quickly({ source, ts, jsx }: TransformOptions, isServed: (name: string) => boolean) {
  if (!ts || jsx || NEEDS_BABEL.test(source)) return undefined;
  const { transform } = createRequire(import.meta.resolve("stockade-sdk"))("sucrase");
  try {
    const { code } = transform(source, { transforms: ["typescript", "imports"], disableESTransforms: true });
    // This throws for `import.meta`, a decorator or an `await` at the top.
    compileFunction(code);
    // Any other module might await at its top, which `require` cannot wait for.
    const imports = [...code.matchAll(/\brequire\(['"]([^'"]+)/g)].map(([, name]) => name);
    return imports.every((name) => isBuiltin(name) || isServed(name)) ? (code as string) : undefined;
  } catch {
    return undefined;
  }
}

export function transpiler(babel: Jiti, isServed: (name: string) => boolean) {
  return (options: TransformOptions): TransformResult => ({
    code: quickly(options, isServed) ?? babel.transform(options),
  });
}
