/** AiderDesk's ExtensionContext, ProjectContext and MemoryContext. */

import type { Context, Json, types } from "stockade-sdk";
import { logStack } from "stockade-sdk/adapter";
import { ask, host, write } from "stockade-sdk/scope";
import { refreshData, showComponents } from "./components.ts";
import { listTasks, need, own, project, type Task, taskOf, tasks } from "./mirror.ts";
import { providerProfile, showModel, showProfile } from "./profiles.ts";
import { taskContext, updateTask } from "./task.ts";

export class Disposables {
  readonly #cleanUps: (() => unknown)[] = [];

  readonly add = (setUp: () => unknown): void => {
    const cleanUp = setUp();
    if (typeof cleanUp === "function") this.#cleanUps.push(cleanUp as () => unknown);
  };

  async dispose(): Promise<void> {
    while (this.#cleanUps.length) await Promise.resolve().then(this.#cleanUps.pop()).catch(logStack);
  }
}

export const untilUnload = new Disposables();
export const untilProjectStops = new Disposables();

function hostScope(scope: string): string {
  return scope.startsWith("agent-profile:") ? scope.replace("agent-", "") : "project";
}

function showMemory({ id, content, type, scope, sessionId, created }: types.Memory): Json {
  const projectId = scope.startsWith("profile:") ? `agent-${scope}` : host().workspace;
  return {
    id,
    content,
    type: type?.replace("_", "-"),
    taskId: sessionId,
    projectId,
    timestamp: created * 1000,
  };
}

const memoryContext = {
  storeMemory: (scope: string, _task: string, type: string, content: string) =>
    ask((ctx) =>
      ctx.memory.store({ content, type: type.replace("-", "_") as Json, scope: hostScope(scope) }),
    ),
  retrieveMemories: async (scope: string, query: string, limit?: number) =>
    (await ask((ctx) => ctx.memory.search({ query, limit, scope: hostScope(scope) }))).memories.map(
      showMemory,
    ),
  async getMemory(id: string) {
    const memory = await ask((ctx) => ctx.memory.get(id));
    return memory ? showMemory(memory) : null;
  },
  getAllMemories: async () => (await ask((ctx) => ctx.memory.list())).map(showMemory),
  updateMemory: (id: string, content: string) => ask((ctx) => ctx.memory.update({ id, content })),
  deleteMemory: (id: string) => ask((ctx) => ctx.memory.delete(id)),
  isMemoryEnabled: () => project.memoryEnabled,
  setMemoryEnabled: (value: boolean) =>
    write("setMemoryEnabled", async (ctx) => {
      await ctx.memory.setEnabled({ value });
      project.memoryEnabled = value;
    }),
};

async function made(create: (ctx: Context) => Promise<types.SessionInfo>, fields: Json = {}): Promise<Json> {
  const task = taskOf(await ask(create));
  await task.refresh();
  await updateTask(task, fields);
  return task.data;
}

const allTasks = async () => (await ask(listTasks)).map((task) => task.data);

const projectContext = {
  get baseDir() {
    return host().workspace;
  },
  addDisposable: untilProjectStops.add,
  async createTask({
    name,
    parentId,
    activate,
    mode,
    provider,
    model,
    agentProfileId,
    autonomyMode,
    workingMode,
  }: Json = {}) {
    const fields = { currentMode: mode, provider, model, agentProfileId, autonomyMode, workingMode };
    const data = await made((ctx) => ctx.project.createSession({ name, parentId: parentId ?? "" }), fields);
    if (activate && workingMode !== "worktree") await ask((ctx) => ctx.session.switch(data.id));
    return data;
  },
  getTask(id: string) {
    const task = tasks.get(id);
    if (!task) need("getTask", "tasks", (ctx) => ctx.project.sessions());
    return task ? taskContext(task) : null;
  },
  getTasks: allTasks,
  reloadTasks: allTasks,
  getMostRecentTask: () => (project.current ? taskContext(project.current) : null),
  forkTask: (sessionId: string, entryId: string) =>
    made((ctx) => ctx.project.forkSession({ sessionId, entryId })),
  duplicateTask: (sessionId: string) => made((ctx) => ctx.project.forkSession({ sessionId })),
  async deleteTask(id: string) {
    await ask((ctx) => ctx.project.deleteSession(id));
    tasks.delete(id);
  },
  getAgentProfiles() {
    need("getAgentProfiles", "session:read", (ctx) => ctx.project.profiles());
    const model = project.current?.state?.selection?.model;
    return [{}, ...project.profiles].map(
      (each: Json) => structuredClone(own.agents.get(each.name)) ?? showProfile(each, model),
    );
  },
  getCommands() {
    const of = (kind: string) =>
      project.commands.filter((each) => each.kind === kind).map((each) => each.spec);
    return structuredClone({
      baseDir: host().workspace,
      customCommands: of("template"),
      extensionCommands: of("extension"),
    });
  },
  getProjectSettings() {
    const { mainModel, agentProfileId, currentMode } = project.current?.data ?? {};
    return { mainModel, agentProfileId, currentMode };
  },
  getInputHistory: () => ask((ctx) => ctx.project.inputHistory()),
};

/** It stays usable after the call that brought it. */
export function extensionContext(task?: Task) {
  return {
    addDisposable: untilUnload.add,
    log: (message: unknown, level = "info") => console.error(`[${level}] ${message}`),
    getProjectDir: () => host().workspace,
    getOpenProjectDirs: () => [host().workspace],
    getTaskContext: () => (task ? taskContext(task) : null),
    getProjectContext: () => projectContext,
    getMemoryContext: () => memoryContext,
    getModelConfigs: async () => (await ask((ctx) => ctx.models.list())).map(showModel),
    getProviders: () => project.providers.map(({ id, baseUrl }) => providerProfile(id, baseUrl)),
    getSetting: (key: string) =>
      ask((ctx) => (key === "mcpServers" ? ctx.host.mcpServers() : ctx.settings.get(key))),
    async updateSettings(updates: Json) {
      for (const [key, value] of Object.entries(updates)) await ask((ctx) => ctx.settings.set(key, value));
    },
    getMcpServers: () => ask((ctx) => ctx.host.mcpServers()),
    triggerUIDataRefresh: refreshData,
    triggerUIComponentsReload: () => write("triggerUIComponentsReload", showComponents),
    openUrl: async (url: string) => void (await ask((ctx) => ctx.host.openUrl(url))),
    openPath: (path: string) => ask((ctx) => ctx.host.openPath(path)),
    getElectronApp: async () => null,
    truncateToolResult: (
      text: string,
      maxLines?: number,
      maxKb?: number,
      maxTokens?: number,
      save?: boolean,
      suffix?: string,
    ) => ask((ctx) => ctx.host.truncate({ text, maxLines, maxKb, maxTokens, save, suffix })),
  };
}
