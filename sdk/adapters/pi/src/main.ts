/** Runs the Pi extension files that the command line names, all in this one process. */

import { mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Context, type Extension, HostError, type Json } from "stockade-sdk";
import { lacking, watchAccess } from "stockade-sdk/access";
import { logStack } from "stockade-sdk/adapter";
import { connect, flushed, invoked, report } from "stockade-sdk/scope";
import { watchTerminal } from "./components.ts";
import { invalidate } from "./context.ts";
import { watchEditor } from "./editor.ts";
import { shareMutationQueue } from "./exec.ts";
import { Instance } from "./instance.ts";
import { forget, isCurrent, mirror, refresh, watchMirror } from "./mirror.ts";
import { routeModelCalls } from "./models.ts";
import { explain, loader } from "./modules.ts";
import { offerProviders } from "./providers.ts";
import { offerRenderers } from "./renderers.ts";
import { resetUi } from "./ui.ts";

async function instantiate(ext: Extension, factories: Json[]): Promise<Instance> {
  const instance = new Instance(ext);
  try {
    for (const factory of factories) await factory(instance.api());
  } catch (error) {
    instance.dispose();
    throw error;
  }
  return instance;
}

async function load(files: string[]): Promise<Json[]> {
  const read = loader();
  const factories = [];
  for (const file of files) {
    const factory = await read(file);
    if (typeof factory !== "function") {
      throw new TypeError(`${basename(file)} is not a Pi extension: its default export must be a function.`);
    }
    factories.push(factory);
  }
  return factories;
}

export default async function setUp(ext: Extension, ctx: Context): Promise<void> {
  const files = process.argv.splice(2);
  const code = process.cwd();
  mkdirSync(join(homedir(), ".pi/agent"), { recursive: true });
  await connect(ctx);
  watchMirror(ext, code, process.env.STOCKADE_PI_DEPENDENCIES === "1");
  watchAccess(ctx.workspace);
  // A package starts a sub-agent as `pi`, or by running again the script that it is running in.
  process.argv[1] = fileURLToPath(new URL("./cli.ts", import.meta.url));
  process.env.PATH = `${fileURLToPath(new URL("../bin", import.meta.url))}:${process.env.PATH}`;
  shareMutationQueue();
  offerRenderers(ext);
  offerProviders(ext);
  routeModelCalls();
  await watchTerminal();

  let factories: Json[];
  let instance: Instance;
  try {
    factories = await load(files);
    instance = await instantiate(ext, factories);
  } catch (error) {
    logStack(error);
    await flushed();
    // The end of the log is what the user is shown.
    const also = lacking().map((refusal) => `This may be why: ${refusal}`);
    throw new HostError([explain(error), ...also].join("\n"));
  }

  let used = false;
  ext.on("session_start", (event, ctx) =>
    invoked(ctx, async () => {
      if (!(await isCurrent(ctx))) return;
      if (used) {
        // The old hooks stay until the new ones are in place, so that no call passes a guard unseen.
        const revive = invalidate();
        const fresh = await instantiate(ext, factories).catch((error) => {
          revive();
          throw error;
        });
        resetUi();
        instance.dispose();
        instance = fresh;
      }
      used = true;
      forget();
      await refresh();
      mirror.unreadFlags.clear();
      watchEditor(false);
      instance.started = true;
      for (const start of [...instance.onStart]) {
        await start(event).catch((error) => report("Its session_start handler failed", error));
      }
      await ext.registered().catch(() => {});
    }),
  );
}
