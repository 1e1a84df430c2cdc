/** Runs the AiderDesk extension that the command line names: `ENTRY [ITS node_modules]`. */

import type { Context, Extension } from "stockade-sdk";
import { lacking, watchAccess } from "stockade-sdk/access";
import { connect, flushed, invoked, report } from "stockade-sdk/scope";
import { extensionContext, untilProjectStops, untilUnload } from "./context.ts";
import { hookEvents } from "./events.ts";
import { prepareView } from "./folder.ts";
import { hookTools } from "./guards.ts";
import { adopt, fire, has, instance } from "./instance.ts";
import { forTask, project, refreshProject, type Task } from "./mirror.ts";
import { loadClass } from "./modules.ts";
import { offer } from "./offers.ts";
import { hookRuns } from "./runs.ts";
import { updateTask } from "./task.ts";
import { hookTemplates } from "./templates.ts";

const LISTS = [
  "getTools",
  "getSkills",
  "getCommands",
  "getModes",
  "getAgents",
  "getProviders",
  "getUIComponents",
  "getConfigComponent",
];

/** One step that fails does not cost the extension the next. */
async function attempt(what: string, step: () => Promise<unknown>): Promise<void> {
  await step().catch((error) => report(`${what} failed`, error));
}

async function update(task: Task): Promise<void> {
  // A sub-agent shares its parent's registrations.
  if (has(...LISTS) && !task.info.subagent) await attempt("Listing what it offers", () => offer(task));
  await refreshProject();
}

function hookLifecycle(ext: Extension, baseDir: string): void {
  // After a restart the host announces only the session.
  let started: Promise<void> | undefined;
  const start = () => {
    started ??= refreshProject().then(() =>
      attempt("onProjectStarted", () => fire("onProjectStarted", undefined, { baseDir })),
    );
    return started;
  };
  let stopped: Promise<void> | undefined;
  const stop = () => {
    stopped ??= untilProjectStops
      .dispose()
      .then(() => attempt("onProjectStopped", () => fire("onProjectStopped", undefined, { baseDir })));
    return stopped;
  };
  ext.on("project_start", (_, ctx) => invoked(ctx, start));
  ext.on("project_stop", (_, ctx) => invoked(ctx, stop));
  ext.on("session_start", (_, ctx) =>
    forTask(ctx, async (task) => {
      if (task.info.subagent) return;
      project.current = task;
      await start();
      await attempt("onTaskPrepared", async () => {
        await updateTask(task, (await fire("onTaskPrepared", task, { task: task.data }, "task")).task ?? {});
      });
      await attempt("onTaskInitialized", () => fire("onTaskInitialized", task, { task: task.data }));
      await update(task);
    }),
  );
  for (const name of ["agent_start", "mode_select"] as const)
    ext.on(name, (_: unknown, ctx: Context) => forTask(ctx, update));
  ext.disposable(() => async () => {
    if (started) await stop();
    await untilUnload.dispose();
    await instance.onUnload?.();
    await flushed();
  });
}

export default async function setUp(ext: Extension, ctx: Context): Promise<void> {
  const [entry = "", packages] = process.argv.splice(2);
  prepareView(packages);
  await connect(ctx);
  watchAccess(ctx.workspace);
  try {
    adopt(new (await loadClass(entry, packages))(), ext);
    project.providers = await ctx.models.providers();
    await instance.onLoad?.(extensionContext());
    await offer();
  } catch (error) {
    await flushed();
    // The end of the log is what the user is shown.
    const why = lacking();
    throw why.length ? new Error(why.join(" "), { cause: error }) : error;
  }
  hookLifecycle(ext, ctx.workspace);
  hookTools();
  hookRuns();
  hookEvents();
  hookTemplates();
  await flushed();
}
