/** What AiderDesk's synchronous members answer from: the project and its tasks, as of the latest call. */

import { AsyncLocalStorage } from "node:async_hooks";
import type { Context, Json, types } from "stockade-sdk";
import { handleOf } from "stockade-sdk/adapter";
import { held, host, invoked, setCapabilities, write } from "stockade-sdk/scope";
import { prefixed } from "./calls.ts";
import { showProfile, splitModel } from "./profiles.ts";

export const project = {
  commands: [] as types.CommandInfo[],
  profiles: [] as types.Profile[],
  providers: [] as types.Provider[],
  tools: [] as types.ToolInfo[],
  memoryEnabled: false,
  repoMap: "",
  current: undefined as Task | undefined,
};

/** What the extension has contributed, under its own names. */
export const own = { tools: new Set<string>(), modes: new Set<string>(), agents: new Map<string, Json>() };

export const tasks = new Map<string, Task>();
const byHandle = new Map<string, Task>();
const running = new AsyncLocalStorage<{ task?: Task }>();

export const holds = (capability: string) => held().includes(capability);

/** On a clash the host prefixes the newcomer. */
export function ownName(given: string, names: Iterable<string>): string | undefined {
  const prefix = host().name.slice(0, 24);
  const rest = given.startsWith(prefix) ? given.slice(prefix.length).replace(/^\d*_/, "") : undefined;
  return [...names].find((name) => name === given || name === rest);
}

/** For a synchronous member that lacks its grant. `refused` is the call that has the host tell the user. */
export function need(member: string, capability: string, refused: (ctx: Context) => unknown): void {
  if (holds(capability) || (capability === "workspace:read" && holds("workspace:write"))) return;
  write(member, refused);
  throw new Error(`${member} needs the grant ${capability}, which ${host().name} does not hold.`);
}

export class Task {
  info: types.SessionInfo;
  state: types.AgentState | undefined;
  queued: types.QueuedMessage[] = [];
  /** The fields of TaskData that a session lacks, such as `metadata`. They are this extension's alone. */
  extras: Json;
  /** The profile that `onAgentStarted` chose for the run under way. */
  runProfile: Json;
  /** Whether it has entered or left a worktree, which makes the handles from before that stale. */
  moved = false;

  constructor(info: types.SessionInfo) {
    this.info = info;
  }

  /** A handle goes stale and a context must not, so outside its own invocation a task goes by its id. */
  host(): Context {
    return running.getStore()?.task === this && !this.moved ? host() : host().forSession(this.info.id);
  }

  get mode(): string {
    const mode = this.state?.selection?.mode || "agent";
    return ownName(mode, own.modes) ?? mode;
  }

  get profile(): Json {
    const { profile = "", model } = this.state?.selection ?? {};
    const known = project.profiles.find((each) => each.name === profile) ?? { name: profile };
    const agent = own.agents.get(ownName(profile, own.agents.keys()) ?? "");
    return structuredClone(this.runProfile ?? agent) ?? showProfile(known, model);
  }

  get data(): Json {
    const { id, name, opening, parentId, archived, created, updated, leafId, worktree } = this.info;
    const selection = this.state?.selection;
    return {
      id,
      baseDir: host().workspace,
      parentId: parentId || null,
      // AiderDesk names each task after its first prompt.
      name: name || opening || "",
      archived,
      state: this.state?.idle === false ? "IN_PROGRESS" : leafId ? "READY_FOR_REVIEW" : "TODO",
      createdAt: new Date(created * 1000).toISOString(),
      updatedAt: new Date(updated * 1000).toISOString(),
      workingMode: worktree ? "worktree" : "local",
      worktree: worktree ? { path: worktree } : undefined,
      autonomyMode: this.state?.autonomy,
      aiderTotalCost: 0,
      agentTotalCost: this.state?.usage?.cost ?? 0,
      agentProfileId: this.profile.id,
      currentMode: this.mode,
      mainModel: selection?.model ?? "",
      ...splitModel(selection?.model),
      ...structuredClone(this.extras),
    };
  }

  async keep(extras: Json): Promise<void> {
    await this.recall();
    this.extras = { ...this.extras, ...extras };
    await host().storage.set(`task:${this.info.id}`, this.extras);
  }

  async recall(): Promise<void> {
    const stored = this.extras ?? (await host().storage.get(`task:${this.info.id}`));
    this.extras ??= stored ?? {};
  }

  async refresh(ctx: Context = this.host()): Promise<void> {
    [this.info, this.state, this.queued] = await Promise.all([
      ctx.session.info(),
      ctx.agent.state(),
      holds("session:read") ? ctx.agent.queued() : [],
      this.recall(),
    ]);
  }
}

export function taskOf(info: types.SessionInfo): Task {
  const task = tasks.get(info.id) ?? new Task(info);
  task.info = info;
  tasks.set(info.id, task);
  return task;
}

export async function listTasks(): Promise<Task[]> {
  const listed = (await host().project.sessions()).map(taskOf);
  for (const task of listed) await task.recall();
  return listed;
}

export async function refreshProject(): Promise<void> {
  const ctx = host();
  [project.commands, project.profiles, project.providers, project.tools, project.memoryEnabled] =
    await Promise.all([
      ctx.project.commands(),
      holds("session:read") ? ctx.project.profiles() : [],
      ctx.models.providers(),
      ctx.tools.list(),
      ctx.memory.enabled(),
      holds("tasks") && listTasks(),
    ]);
  prefixed.clear();
  for (const { spec, extension } of project.tools) {
    const name = spec && extension === ctx.name && ownName(spec.name, own.tools);
    if (name && name !== spec.name) prefixed.set(spec.name, name);
  }
}

/** Runs a handler for the invocation's task. A stream of updates does without a `fresh` mirror. */
export function forTask<T>(ctx: Context, work: (task: Task) => Promise<T>, fresh = true): Promise<T> {
  return invoked(ctx, async () => {
    const task = byHandle.get(handleOf(ctx)) ?? taskOf(await ctx.session.info());
    if (!byHandle.has(handleOf(ctx))) task.moved = false;
    byHandle.set(handleOf(ctx), task);
    if (fresh) {
      setCapabilities((await ctx.host.info()).capabilities);
      await task.refresh(ctx);
    }
    const scope: { task?: Task } = { task };
    try {
      return await running.run(scope, () => work(task));
    } finally {
      scope.task = undefined;
    }
  });
}
