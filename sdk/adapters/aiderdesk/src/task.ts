/** AiderDesk's TaskContext. */

import { isDeepStrictEqual } from "node:util";
import { type Context, type Json, textOf, type types } from "stockade-sdk";
import { ask, host, unsupported, write } from "stockade-sdk/scope";
import { defined } from "./calls.ts";
import { finishReason, hostMessages, showMessage } from "./messages.ts";
import { holds, need, own, project, type Task } from "./mirror.ts";
import { hostModel, hostProfile, nameWhatIsLeftOut, splitModel } from "./profiles.ts";

const YES_OR_NO = [
  { text: "Yes", shortkey: "y" },
  { text: "No", shortkey: "n" },
];

/** The host has no name for its ordinary mode. */
export const hostMode = (mode?: string) => (mode === "agent" ? "" : mode);
const hostFile = ({ path, readOnly }: Json) => ({ path, readOnly });
const quoted = (word: string) => (/^[\w./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const providers = () => project.providers.map((each) => each.id);

function schemaOf(schema: Json): Json {
  return { ...schema["~standard"].jsonSchema.input({ target: "draft-2020-12" }), $schema: undefined };
}

function showUsage({
  inputTokens,
  outputTokens,
  cacheReadTokens,
  cacheWriteTokens,
  reasoningTokens,
}: Json = {}) {
  const less = (total?: number, ...parts: (number | undefined)[]) =>
    total === undefined ? undefined : parts.reduce((rest: number, part) => rest - (part ?? 0), total);
  return {
    inputTokens,
    outputTokens,
    totalTokens:
      inputTokens === undefined || outputTokens === undefined ? undefined : inputTokens + outputTokens,
    inputTokenDetails: {
      noCacheTokens: less(inputTokens, cacheReadTokens, cacheWriteTokens),
      cacheReadTokens,
      cacheWriteTokens,
    },
    outputTokenDetails: { textTokens: less(outputTokens, reasoningTokens), reasoningTokens },
  };
}

/** Applies changed fields of TaskData, other than the name and whether it is archived. */
export async function updateTask(task: Task, updates: Json): Promise<void> {
  const before = task.data;
  const changed = Object.entries(defined(updates)).filter(([key, value]) => value !== before[key]);
  const {
    name,
    archived,
    provider,
    model,
    currentMode,
    agentProfileId,
    autonomyMode,
    workingMode,
    ...extras
  } = Object.fromEntries<Json>(changed);
  if (extras.worktree) unsupported("a task's worktree", "set its workingMode")();
  if (name !== undefined || archived !== undefined || autonomyMode) {
    task.info = await task.host().session.update({ name, archived, maxAutonomy: autonomyMode });
    if (autonomyMode) await task.refresh();
  }
  const selection = defined({
    model: provider || model ? hostModel(provider ?? before.provider, model ?? before.model) : undefined,
    mode: hostMode(currentMode),
    profile: agentProfileId,
  });
  if (Object.keys(selection).length) {
    await task.host().agent.select(selection);
    await task.refresh();
  }
  if (Object.keys(extras).length) await task.keep(extras);
  if (workingMode) await setWorkingMode(task, workingMode === "worktree");
}

/** The move makes the session's handle stale, so from here on the task goes by its id. */
async function setWorkingMode(task: Task, inWorktree: boolean, options: Json = {}): Promise<void> {
  if (options.dropSourceChanges) unsupported("dropSourceChanges", "only the user drops their own work")();
  const ctx = host().forSession(task.info.id);
  if (inWorktree) await ctx.session.enterWorktree({ carryChanges: !!options.carryOverUncommittedChanges });
  else await ctx.session.leaveWorktree({ merge: !!options.mergeBeforeSwitch });
  task.moved = true;
  await task.refresh();
}

export function taskContext(task: Task) {
  const call = <T>(send: (ctx: Context) => T) => ask(() => send(task.host()));
  const act = async (send: (ctx: Context) => unknown) => void (await call(send));
  const post = (member: string, send: (ctx: Context) => unknown) => write(member, () => send(task.host()));
  const note = (member: string, fields: Json) => post(member, (ctx) => ctx.ui.addNote(fields));
  const withMode = (mode?: string) => (mode === undefined || mode === task.mode ? undefined : hostMode(mode));

  const generate = (modelId: string, system: string, prompt: string, schema?: Json) => {
    const { provider, model } = splitModel(modelId);
    const request = { prompt, system, model: hostModel(provider, model), schema: schema && schemaOf(schema) };
    return call((ctx) => ctx.models.generate(request));
  };
  const fromContext = async (prompt: string, schema: Json, { abortSignal, maxOutputTokens }: Json = {}) => {
    const request = { prompt, schema: schema && schemaOf(schema), settings: { maxOutputTokens } };
    const made = await call((ctx) =>
      (abortSignal ? ctx.withSignal(abortSignal) : ctx).models.generateFromContext(request),
    );
    const output = schema ? schema.parse(made.object) : made.text;
    const providerMetadata = made.message?.details;
    return {
      output,
      usage: showUsage(made.usage),
      providerMetadata,
      finishReason: finishReason(made.stopReason),
    };
  };
  const requeue = (member: string, prompts: { id: string; text: string }[]) =>
    post(member, async (ctx) => {
      for (const { id } of prompts) await ctx.agent.removeQueued(id);
      for (const { text } of prompts) await ctx.agent.send({ text, delivery: "follow_up" });
      await task.refresh();
    });
  const queued = (member: string) => {
    need(member, "session:read", (ctx) => ctx.agent.queued());
    return task.queued.map(({ id, message }) => ({
      id,
      text: textOf(message as types.Message),
      mode: task.mode,
    }));
  };

  return {
    get data() {
      return task.data;
    },
    getTaskDir: () => task.info.worktree || host().workspace,
    isInitialized: () => true,
    getTaskAgentProfile: async () => task.profile,
    async updateTask(updates: Json) {
      await call(() => updateTask(task, updates));
      return task.data;
    },

    getContextFiles: () => call((ctx) => ctx.files.inContext()),
    addFile: (path: string, readOnly = false) => act((ctx) => ctx.files.add([{ path, readOnly }])),
    addFiles: (...files: Json[]) => act((ctx) => ctx.files.add(files.map(hostFile))),
    dropFile: (path: string) => act((ctx) => ctx.files.drop([path])),
    getAddableFiles: (pattern?: string) => call((ctx) => ctx.files.list({ pattern, addable: true })),
    getAllFiles: (useGit = true) => call((ctx) => ctx.files.list({ includeIgnored: !useGit })),
    getUpdatedFiles: async () =>
      (await call((ctx) => ctx.git.changes())).map(({ untracked, conflicted, ...file }) => ({
        ...file,
        isUntracked: untracked,
        hasConflicts: conflicted,
      })),
    getUpdatedFileDiff: (path: string, commit?: string, previousPath?: string) =>
      call((ctx) => ctx.git.diff({ path, commit, previousPath })),
    async getLocalUncommittedFiles() {
      const files = (await ask(() => host().forSession("").git.changes())).map((file) => file.path);
      return { count: files.length, files };
    },
    addToGit: (path: string) => act((ctx) => ctx.git.add([path])),
    getRepoMap() {
      need("getRepoMap", "workspace:read", (ctx) => ctx.files.repoMap());
      post("getRepoMap", async (ctx) => {
        project.repoMap = await ctx.files.repoMap();
      });
      return project.repoMap;
    },

    getContextMessages: async () => (await call((ctx) => ctx.session.messages())).map(showMessage),
    addContextMessage: (message: Json) => act((ctx) => ctx.session.addMessages(hostMessages([message]))),
    removeMessage: (id: string) => act((ctx) => ctx.session.removeMessages({ ids: [id] })),
    removeLastMessage: () => act((ctx) => ctx.session.removeMessages({ last: true })),
    removeMessagesUpTo: (id: string) =>
      act(async (ctx) => {
        const ids = (await ctx.session.messages()).map((message) => message.id);
        if (!ids.includes(id)) throw new Error(`There is no message ${id}.`);
        const later = ids[ids.indexOf(id) + 1];
        if (later) await ctx.session.removeMessages({ fromId: later });
      }),
    loadContextMessages: (messages: Json[]) =>
      act(async (ctx) => ctx.session.replaceMessages(hostMessages(messages, await ctx.session.messages()))),
    generateContextMarkdown: () => call((ctx) => ctx.session.markdown()),
    clearContext: () => act((ctx) => ctx.session.clear()),
    resetContext: () => act((ctx) => ctx.session.reset()),
    compactConversation: (instructions?: string) => act((ctx) => ctx.session.compact({ instructions })),
    smartCompact: () => call((ctx) => ctx.session.smartCompact()),
    getEstimatedTokens: async () => (await call((ctx) => ctx.agent.state())).contextTokens,
    handoffConversation: (focus?: string, run?: boolean) => act((ctx) => ctx.session.handoff({ focus, run })),

    addUserMessage: (key: string, text: string) => note("addUserMessage", { key, text }),
    addToolMessage(key: string, server: string, tool: string, input?: Json, text?: string, ...rest: Json[]) {
      const loading = rest[3] === false || text === undefined;
      note("addToolMessage", { key, toolName: `${server}---${tool}`, input, text, loading });
    },
    addResponseMessage: ({ id, content, finished }: Json) =>
      act((ctx) => ctx.ui.addNote({ key: id, text: content, loading: !finished })),
    addLogMessage: (level: string, text = "") => note("addLogMessage", { level, text }),
    addLoadingMessage: (text = "", finished = false) =>
      note("addLoadingMessage", { key: "loading", text: finished ? "" : text, loading: !finished }),
    async askQuestion(text: string, { subject, answers }: Json = {}) {
      const choices: Json[] = answers?.length ? answers : YES_OR_NO;
      const request = {
        text: [text, subject].filter(Boolean).join("\n\n"),
        options: choices.map((each) => each.text),
      };
      const answer = await call((ctx) => ctx.ui.ask(request));
      // With nobody to ask, the default would agree to what no one has seen.
      return choices.find((each) => each.text === answer || each.shortkey === answer)?.shortkey ?? "n";
    },
    answerQuestion: (answer: string) => call((ctx) => ctx.ui.answer(answer)),

    runPrompt: (prompt: string, mode?: string) =>
      act((ctx) => ctx.agent.run({ prompt, mode: withMode(mode) })),
    async runPromptInAgent(profile: Json, mode: string, prompt: string | null, _: Json, ...more: Json[]) {
      if (more[0]?.length || more[1]?.length || more[2]) {
        unsupported("runPromptInAgent with its own messages, files or system prompt", "use runSubagent")();
      }
      await call(() => updateTask(task, { agentProfileId: profile.id }));
      const { text } = await call((ctx) =>
        prompt ? ctx.agent.run({ prompt, mode: withMode(mode) }) : ctx.agent.resume(),
      );
      return [{ type: "response-completed", baseDir: host().workspace, taskId: task.info.id, content: text }];
    },
    runCustomCommand: (name: string, words: string[] = []) =>
      act((ctx) => ctx.agent.runCommand({ name, arguments: words.map(quoted).join(" ") })),
    runCommand(line: string) {
      const [, name, rest] = /^\/?(\S*)\s*(.*)$/s.exec(line.trim()) ?? [];
      return act((ctx) => ctx.agent.runCommand({ name, arguments: rest }));
    },
    async runSubagent(profile: Json, prompt: string) {
      const sent = hostProfile(profile, holds("model") ? providers() : []);
      // The adapter enforces these, and it knows a sub-agent's profile only by its name.
      const denied = (each: Json) => [
        each?.toolSettings?.["power---bash"]?.deniedPattern || "",
        each?.enabledSubagentIds,
      ];
      if (!isDeepStrictEqual(denied(profile), denied(own.agents.get(sent.name)))) {
        unsupported(
          "runSubagent with its own deniedPattern or enabledSubagentIds",
          "list the profile in getAgents",
        )();
      }
      nameWhatIsLeftOut(profile);
      await call((ctx) => ctx.agent.runSubagent({ prompt, profile: sent }));
    },
    interruptResponse: () => act((ctx) => ctx.agent.abort()),
    resumeTask: () => act((ctx) => ctx.agent.resume()),
    redoLastUserPrompt: (mode?: string, prompt?: string) =>
      act((ctx) => ctx.agent.redo({ prompt, mode: withMode(mode) })),
    redoUserPrompt: (id: string, mode?: string, updated?: string) =>
      act(async (ctx) => {
        const entry = (await ctx.session.entries()).find((each) => each.id === id);
        if (entry?.message?.role !== "user") throw new Error(`There is no prompt ${id}.`);
        const { session, blocked } = await ctx.session.navigate({ entryId: entry.parentId });
        if (!session) throw new Error(blocked);
        await ctx
          .forSession(session)
          .agent.run({ prompt: updated ?? textOf(entry.message), mode: withMode(mode) });
      }),

    generateText: async (model: string, system: string, prompt: string) =>
      (await generate(model, system, prompt)).text,
    generateObject: async (model: string, system: string, prompt: string, schema: Json) =>
      schema.parse((await generate(model, system, prompt, schema)).object),
    generateTextFromContext: (prompt: string, options?: Json) => fromContext(prompt, undefined, options),
    generateObjectFromContext: fromContext,

    getTodos: () => call((ctx) => ctx.todos.list()),
    addTodo: (name: string) => call((ctx) => ctx.todos.add(name)),
    updateTodo: (name: string, updates: Json) =>
      call((ctx) => ctx.todos.update({ name, newName: updates.name, completed: updates.completed })),
    deleteTodo: (name: string) => call((ctx) => ctx.todos.delete(name)),
    clearAllTodos: () => call((ctx) => ctx.todos.set([])),
    setTodos: (items: Json[]) =>
      act((ctx) => ctx.todos.set(items.map(({ name, completed }) => ({ name, completed })))),

    getQueuedPrompts: () => queued("getQueuedPrompts"),
    sendQueuedPromptNow: (id: string) => act((ctx) => ctx.agent.sendQueuedNow(id)),
    removeQueuedPrompt(id: string) {
      task.queued = task.queued.filter((each) => each.id !== id);
      post("removeQueuedPrompt", (ctx) => ctx.agent.removeQueued(id));
    },
    reorderQueuedPrompts: (prompts: Json[]) => requeue("reorderQueuedPrompts", prompts),
    editQueuedPrompt(id: string, text: string) {
      const prompts = queued("editQueuedPrompt");
      const at = prompts.findIndex((each) => each.id === id);
      if (at >= 0) requeue("editQueuedPrompt", [{ id, text }, ...prompts.slice(at + 1)]);
    },

    updateAutocompletionWords: unsupported("updateAutocompletionWords", "its editor has no list of words"),

    switchToWorktreeWorkingMode: (options?: Json) => act(() => setWorkingMode(task, true, options)),
    switchToLocalWorkingMode: (options?: Json) => act(() => setWorkingMode(task, false, options)),
    applyUncommittedChanges: (branch?: string) =>
      act((ctx) => ctx.session.mergeWorktree({ branch, uncommitted: true })),
    mergeWorktreeToWorktree: (target: string, uncommitted = false) =>
      act((ctx) => ctx.session.mergeWorktree({ target, commits: true, uncommitted })),
  };
}
