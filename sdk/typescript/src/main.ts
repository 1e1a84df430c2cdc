/** `node main.js ENTRY [ARGUMENT…]`: how the host starts an extension, inside its sandbox. */

import { basename } from "node:path";
import { pathToFileURL } from "node:url";
import { HostError, logStack } from "./errors.ts";
import { Extension } from "./extension.ts";
import { prepareProcess } from "./process.ts";
import { type SetUp, serve } from "./serve.ts";

async function load(entry: string): Promise<Extension | SetUp> {
  const exported = await import(pathToFileURL(entry).href);
  const found = new Set(Object.values(exported).filter((value) => value instanceof Extension));
  const [only] = found;
  if (only && found.size === 1) return only;
  if (!only && typeof exported.default === "function") return exported.default;
  throw new TypeError(
    `${basename(entry)} must export one Extension, not ${found.size}. End it with: export default ext;`,
  );
}

async function main(entry: string | undefined): Promise<number> {
  if (!entry || !process.env.STOCKADE_SOCKET) {
    console.error("stockade starts this itself. To run an extension: stockade -e PATH");
    return 2;
  }
  // A timer or a forgotten promise that fails costs only its own work.
  process.on("uncaughtException", logStack);
  process.on("unhandledRejection", logStack);
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  prepareProcess();
  try {
    await serve(await load(entry));
    return 0;
  } catch (error) {
    if (error instanceof HostError) console.error(`The extension cannot go on: ${error.message}`);
    else logStack(error);
    if (/^Cannot find package/.test((error as Error)?.message)) {
      console.error("List it under dependencies in the extension's package.json.");
    }
    return 1;
  }
}

// The entry sees the command line as if Node had started it directly.
process.argv.splice(1, 1);
const status = await main(process.argv[1]);
// An ordinary exit would wait for the extension's timers and sockets.
process.stdout.write("", () => process.stderr.write("", () => process.exit(status)));
