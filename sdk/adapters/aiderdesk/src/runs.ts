/** The events of a prompt and of the run that it starts. */

import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { type Init, type Json, textOf, type types } from "stockade-sdk";
import { host } from "stockade-sdk/scope";
import { defined, hostNames, hostPart, theirName } from "./calls.ts";
import { aliasId } from "./components.ts";
import { blockOf, fire, has, hook, ignored } from "./instance.ts";
import { dataUrl, finishReason, hostMessages, showMessage, usageReport } from "./messages.ts";
import { holds, project, refreshProject, type Task } from "./mirror.ts";
import { hostModel, hostSettings, providerProfile, showSettings, splitModel, toolsWith } from "./profiles.ts";
import { updateTask } from "./task.ts";

const CONTEXT = ["onAgentStarted", "onAgentStepStarted", "onOptimizeMessages", "onImportantReminders"];
const RESPONSES = ["onResponseChunk", "onResponseCompleted"];
const PROFILE_FIELDS =
  /^(id|name|provider|model|temperature|maxTokens|customInstructions|systemPrompt|toolApprovals|use[A-Z]\w+)$/;

class Run {
  /** What `onAgentStarted` put in place of the conversation that it was shown. */
  overlay?: { shown: Set<string>; messages: Init<types.Message>[] };
  responses: Json[] = [];
  turn = 0;
  // A message has no id until it is stored, and its chunks need one before that.
  responseId: string = randomUUID();
}

const runs = new WeakMap<Task, Run>();

function runOf(task: Task): Run {
  if (!runs.has(task)) runs.set(task, new Run());
  return runs.get(task) as Run;
}

function response(task: Task, message: types.Message, messageId = message.id): Json {
  return defined({
    type: "response-completed",
    messageId,
    baseDir: host().workspace,
    taskId: task.info.id,
    content: textOf(message),
    reasoning: message.content.map((block) => block.reasoning?.text ?? "").join("") || undefined,
    usageReport: usageReport(message),
  });
}

function differing(before: Json, after: Json): string[] {
  return Object.keys(after).filter((key) => !isDeepStrictEqual(before[key], after[key]));
}

async function startAgent(event: types.BeforeAgentStartEvent, task: Task): Promise<Json> {
  const ctx = task.host();
  const run = runOf(task);
  run.overlay = task.runProfile = undefined;
  const readable = holds("session:read");
  const messages = readable ? await ctx.session.messages() : [];
  const { provider, model } = splitModel(event.selection?.model);
  const shown = {
    mode: task.mode,
    prompt: event.prompt || null,
    agentProfile: task.profile,
    providerProfile: providerProfile(provider),
    model,
    systemPrompt: event.systemPrompt,
    contextMessages: messages.map(showMessage),
    contextFiles: readable ? await ctx.files.inContext() : [],
    images: event.images.map(dataUrl),
    modelCallSettings: showSettings(event.settings),
  };
  const accepted = [
    "blocked",
    "prompt",
    "systemPrompt",
    "agentProfile",
    "providerProfile",
    "model",
    "promptContext",
  ];
  const change = await fire(
    "onAgentStarted",
    task,
    shown,
    ...accepted,
    "contextMessages",
    "modelCallSettings",
  );
  if (change.blocked) return blockOf("onAgentStarted", change);
  if (change.contextMessages) {
    run.overlay = {
      shown: new Set(messages.map(({ id }) => id)),
      messages: hostMessages(change.contextMessages, messages),
    };
  }

  const profile = change.agentProfile ?? shown.agentProfile;
  const fields = differing(shown.agentProfile, profile);
  for (const key of fields)
    if (!PROFILE_FIELDS.test(key) && key !== "toolSettings") ignored("onAgentStarted", `agentProfile.${key}`);
  if (fields.includes("toolSettings") && !has("onToolCalled", "getAgents"))
    ignored("onAgentStarted", "agentProfile.toolSettings");
  const asked = toolsWith(shown.agentProfile, "ask");
  if (toolsWith(profile, "ask").some((tool) => !asked.includes(tool)))
    ignored("onAgentStarted", "a tool's approval to ask");
  task.runProfile = change.agentProfile;
  const fromProfile = (key: string) => (fields.includes(key) ? profile[key] : undefined);

  const { name, reasoningEffort, ...options } = change.providerProfile?.provider ?? {};
  for (const key of Object.keys(options)) ignored("onAgentStarted", `providerProfile.provider.${key}`);
  for (const key of ["headers", "abortSignal"]) {
    if (change.modelCallSettings?.[key]) ignored("onAgentStarted", `modelCallSettings.${key}`);
  }
  const wanted = {
    temperature: fromProfile("temperature"),
    maxOutputTokens: fromProfile("maxTokens"),
    reasoning: reasoningEffort,
  };
  const chosen = change.modelCallSettings ?? {};
  const own = differing(shown.modelCallSettings, chosen).map((key) => [key, chosen[key]]);
  const settings = hostSettings({ ...wanted, ...Object.fromEntries(own) });
  const system = change.systemPrompt ?? fromProfile("systemPrompt") ?? event.systemPrompt;
  const systemPrompt = [system, fromProfile("customInstructions")].filter(Boolean).join("\n\n");
  const next = hostModel(
    change.providerProfile?.id ?? fromProfile("provider") ?? provider,
    change.model ?? fromProfile("model") ?? model,
  );
  return {
    prompt: change.prompt ?? undefined,
    systemPrompt: systemPrompt === event.systemPrompt ? undefined : systemPrompt,
    settings: Object.keys(settings).length ? settings : undefined,
    model: next === hostModel(provider, model) ? undefined : next,
  };
}

async function prepareContext(stored: readonly types.Message[], task: Task): Promise<Init<types.Message>[]> {
  const { overlay, turn, responseId } = runOf(task);
  let messages: Init<types.Message>[] = [...stored];
  if (overlay) {
    // Compaction may have taken some out since.
    const present = new Set(stored.map(({ id }) => id));
    const kept = overlay.messages.filter(({ id }) => !id || present.has(id));
    messages = [...kept, ...stored.filter(({ id }) => !overlay.shown.has(id))];
  }
  if (!has(...CONTEXT.slice(1))) return messages;

  const originals = messages.map((message) => whole(message));
  const { mode, profile: agentProfile } = task;
  let shown = originals.map(showMessage);
  const step = {
    mode,
    agentProfile,
    currentResponseId: responseId,
    iterationCount: turn + 1,
    messages: shown,
  };
  shown = (await fire("onAgentStepStarted", task, step, "messages")).messages ?? shown;
  const both = { originalMessages: shown, optimizedMessages: [...shown] };
  shown = (await fire("onOptimizeMessages", task, both, "optimizedMessages")).optimizedMessages ?? shown;
  const reminders = { profile: agentProfile, agentProfile, remindersContent: "" };
  const { remindersContent } = await fire("onImportantReminders", task, reminders, "remindersContent");
  const at = shown.findLastIndex((message: Json) => message.role === "user");
  if (remindersContent?.trim() && at >= 0) {
    const { content } = shown[at];
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
    const reminder = { type: "text", text: `<ThisIsImportant>\n${remindersContent}\n</ThisIsImportant>` };
    shown = shown.with(at, { ...shown[at], content: [...parts, reminder] });
  }
  return hostMessages(shown, originals);
}

/** A message that the extension wrote, in the form in which the host sends one. */
function whole(message: Json): types.Message {
  if (Object.isFrozen(message)) return message;
  const blocks = typeof message.content === "string" ? [{ text: message.content }] : message.content;
  return { ...message, content: blocks.map((block: Json) => ({ kind: Object.keys(block)[0], ...block })) };
}

async function chooseTools({ toolNames }: types.ToolsetEvent, task: Task): Promise<Json> {
  const withheld = task.runProfile ? toolsWith(task.runProfile, "never") : [];
  const remove = toolNames.filter((name) => withheld.includes(name));
  const descriptions: Record<string, string> = {};
  if (has("onToolsetCreated")) {
    await refreshProject();
    const offered = project.tools.flatMap(({ spec }) =>
      spec && toolNames.includes(spec.name) ? [spec] : [],
    );
    const tools = Object.fromEntries(
      offered.map(({ name, description }) => [theirName(name), { description }]),
    );
    const { provider, model } = task.data;
    const shown = {
      mode: task.mode,
      agentProfile: task.profile,
      providerProfile: providerProfile(provider),
      model,
      tools,
    };
    const after = (await fire("onToolsetCreated", task, shown, "tools")).tools ?? tools;
    remove.push(...toolNames.filter((name) => !after[theirName(name)]));
    for (const name of differing(tools, after)) {
      if (!tools[name] || after[name]?.execute) ignored("onToolsetCreated", `what the tool ${name} does`);
      else if (after[name]) for (const each of hostNames(name)) descriptions[each] = after[name].description;
    }
  }
  return { remove, descriptions };
}

export function hookRuns(): void {
  hook("input", ["onPromptStarted"], async ({ text }, task) => {
    const shown = { prompt: text, mode: task.mode, promptContext: { id: randomUUID() } };
    const change = await fire("onPromptStarted", task, shown, "prompt", "mode", "blocked", "promptContext");
    if (change.mode) await updateTask(task, { currentMode: change.mode });
    return { ...blockOf("onPromptStarted", change), text: change.prompt };
  });
  hook("before_agent_start", ["onAgentStarted"], startAgent);
  hook("toolset", ["onAgentStarted", "onToolsetCreated"], chooseTools);
  hook("turn_start", ["onAgentStepStarted"], async ({ turnIndex }, task) => {
    runOf(task).turn = turnIndex;
  });
  hook("context", CONTEXT, async ({ messages }, task) => ({
    messages: await prepareContext(messages, task),
  }));

  const onChunk = async ({ delta }: types.MessageUpdateEvent, task: Task) => {
    const place = { messageId: runOf(task).responseId, baseDir: host().workspace, taskId: task.info.id };
    const chunk = defined({ ...place, chunk: delta?.text ?? "", reasoning: delta?.reasoning });
    await fire("onResponseChunk", task, { chunk });
  };
  hook("message_update", ["onResponseChunk"], onChunk, { fresh: false });
  hook("message_end", ["onResponseCompleted"], async ({ message }, task) => {
    if (message?.role !== "assistant") return;
    const shown = response(task, message, runOf(task).responseId);
    const content = (await fire("onResponseCompleted", task, { response: shown }, "response")).response
      ?.content;
    if (content === undefined || content === shown.content) return;
    const others = message.content.filter((block) => block.kind !== "text");
    const [before, after] = [
      others.filter((each) => each.reasoning),
      others.filter((each) => !each.reasoning),
    ];
    return {
      message: { ...message, content: [...before, hostPart({ type: "text", text: content }), ...after] },
    };
  });
  const onStored = async ({ entry }: types.EntryAddedEvent, task: Task) => {
    if (entry?.message?.role !== "assistant") return;
    const run = runOf(task);
    aliasId(run.responseId, entry.id);
    run.responseId = randomUUID();
  };
  hook("entry_added", RESPONSES, onStored, { fresh: false });

  hook("turn_end", ["onAgentStepFinished"], async ({ message, toolResults }, task) => {
    const reason = finishReason(message?.stopReason);
    const shown = {
      mode: task.mode,
      agentProfile: task.profile,
      currentResponseId: message?.id ?? "",
      stepResult: { text: message ? textOf(message) : "", finishReason: reason },
      finishReason: reason,
      responseMessages: [...(message ? [message] : []), ...toolResults].map(showMessage),
    };
    const chosen = (await fire("onAgentStepFinished", task, shown, "finishReason")).finishReason;
    if (chosen === "tool-calls") ignored("onAgentStepFinished", "finishReason to tool-calls");
    else if (chosen) return { stop: true };
  });
  hook(
    "agent_end",
    ["onAgentStarted", "onAgentFinished", "onPromptFinished"],
    async ({ messages, stopReason }, task) => {
      const run = runOf(task);
      run.overlay = task.runProfile = undefined;
      if (has("onPromptFinished")) {
        run.responses.push(
          ...messages.filter(({ role }) => role === "assistant").map((each) => response(task, each)),
        );
      }
      if (!has("onAgentFinished")) return;
      const added = new Set(messages.map(({ id }) => id));
      const earlier = (await task.host().session.messages()).filter(({ id }) => !added.has(id));
      await fire("onAgentFinished", task, {
        mode: task.mode,
        aborted: stopReason === "aborted",
        contextMessages: earlier.map(showMessage),
        resultMessages: messages.map(showMessage),
      });
    },
  );
  hook("agent_settled", ["onPromptFinished"], async (_, task) => {
    await fire("onPromptFinished", task, { responses: runOf(task).responses.splice(0) });
  });
  hook("interrupt", ["onInterrupted"], async (_, task) => void (await fire("onInterrupted", task, {})));
}
