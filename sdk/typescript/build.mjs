// `node build.mjs FOLDER`: turns the TypeScript in a copy of a project into JavaScript, line for line.
// The host runs it once, on its own code only, with the SDK's packages on NODE_PATH.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const { transform } = createRequire(import.meta.url)("sucrase");
const folder = process.argv[2];
const renamed = (text) => text.replace(/("\.\.?\/[^"\n]*)\.ts"/g, '$1.js"');

for (const name of readdirSync(folder, { recursive: true })) {
  const path = join(folder, name);
  if (name === "package.json") {
    writeFileSync(path, renamed(readFileSync(path, "utf8")));
  } else if (name.endsWith(".ts") && !name.endsWith(".d.ts")) {
    const options = { transforms: ["typescript"], disableESTransforms: true, filePath: name };
    writeFileSync(path.replace(/ts$/, "js"), renamed(transform(readFileSync(path, "utf8"), options).code));
    rmSync(path);
  }
}
