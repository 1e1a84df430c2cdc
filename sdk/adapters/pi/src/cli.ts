/** The `pi` command inside the sandbox, which packages start for their sub-agents. */

import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const { STOCKADE_SOCKET: socket } = process.env;
if (!socket) {
  console.error("pi reaches its model through stockade, and needs the extension's environment for that.");
  process.exit(1);
}
// As in Pi, because a parent takes whatever is on standard error for the cause of a failure.
process.emitWarning = () => {};
// Only `require` searches NODE_PATH, until the SDK has installed its hooks.
const sdk: typeof import("stockade-sdk/process") = await import(
  pathToFileURL(createRequire(import.meta.url).resolve("stockade-sdk/process")).href
);
sdk.prepareProcess();
await (await import("./child.ts")).runPi(sdk.childContext(socket), process.argv.slice(2));
