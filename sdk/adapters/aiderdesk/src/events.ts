/** The events of tasks, files, commands, questions, sub-agents and commits. */

import type { Json, types } from "stockade-sdk";
import { host, report } from "stockade-sdk/scope";
import { extensionContext } from "./context.ts";
import { blockOf, fire, has, hook, ignored, instance } from "./instance.ts";
import { own, ownName, project, refreshProject, Task, taskOf, tasks } from "./mirror.ts";
import { hostProfile, showProfile } from "./profiles.ts";
import { updateTask } from "./task.ts";

const question = (task: Task, text: string, options: readonly string[] = []) => ({
  baseDir: host().workspace,
  taskId: task.info.id,
  text,
  answers: options.map((option) => ({ text: option, shortkey: option })),
  defaultAnswer: options[0] ?? "",
});

function profileNamed(task: Task, profile: Partial<types.Profile> = {}): Json {
  const agent = own.agents.get(ownName(profile.name ?? "", own.agents.keys()) ?? "");
  return structuredClone(agent) ?? showProfile(profile, task.state?.selection?.model);
}

/** The profile that the host sent, with what the extension changed. Its limits stay. */
function changedProfile(original: types.Profile | undefined, changed: Json): Json {
  const { behaviour, model, ...rest } = hostProfile(
    changed,
    project.providers.map(({ id }) => id),
  );
  const limits = (key: "never" | "ask") => [
    ...(original?.behaviour?.[key] ?? []),
    ...(behaviour?.[key] ?? []),
  ];
  const inherited = !original?.model && model === project.current?.state?.selection?.model;
  return {
    ...rest,
    name: original?.name,
    model: inherited ? undefined : model,
    behaviour: { ...original?.behaviour, ...behaviour, never: limits("never"), ask: limits("ask") },
  };
}

/** Gives the new name, which the host must set itself, and keeps the other changes. */
async function taskEvent(member: string, info: types.SessionInfo | undefined): Promise<Json> {
  const task = taskOf(info as types.SessionInfo);
  await task.recall();
  const { name, archived, ...rest } = (await fire(member, task, { task: task.data }, "task")).task ?? {};
  const before = task.data;
  const changed = Object.entries(rest).filter(
    ([key, value]) => JSON.stringify(value) !== JSON.stringify(before[key]),
  );
  await updateTask(task, Object.fromEntries(changed));
  return { name: name === before.name ? undefined : name };
}

export function hookEvents(): void {
  hook("session_create", ["onTaskCreated"], ({ session }) => taskEvent("onTaskCreated", session));
  hook("session_update", ["onTaskUpdated"], ({ session }) => taskEvent("onTaskUpdated", session));
  // A task's state says whether the agent is working, so the start and end of the work are updates too.
  for (const name of ["agent_start", "agent_settled"] as const) {
    hook(name, ["onTaskUpdated"], async (_, task) => {
      const renamed = await taskEvent("onTaskUpdated", task.info);
      if (renamed.name) await updateTask(task, renamed);
    });
  }
  hook(
    "session_shutdown",
    ["onTaskClosed"],
    async (_, task) => void (await fire("onTaskClosed", task, { task: task.data })),
  );
  hook("session_before_delete", ["onTaskDeleted"], async ({ session }) => {
    const task = tasks.get(session?.id ?? "") ?? new Task(session as types.SessionInfo);
    await task.recall();
    return blockOf("onTaskDeleted", await fire("onTaskDeleted", task, { task: task.data }, "blocked"));
  });

  for (const [name, member] of [
    ["files_add", "onFilesAdded"],
    ["files_drop", "onFilesDropped"],
  ] as const) {
    hook(name, [member], async ({ files }, task) => {
      const chosen: Json[] | undefined = (await fire(member, task, { files }, "files")).files;
      if (chosen?.length === 0) return { block: `${member} left no file` };
      return { files: chosen?.map(({ path, readOnly }) => ({ path, readOnly })) };
    });
  }

  hook(
    "command",
    ["onCommandExecuted", "onCustomCommandExecuted"],
    async ({ name, arguments: rest }, task) => {
      await refreshProject();
      const known = project.commands.find(({ spec }) => spec?.name === name);
      if (known?.kind === "template") {
        const shown = { command: { ...known.spec, template: "" }, mode: task.mode };
        return blockOf(
          "onCustomCommandExecuted",
          await fire("onCustomCommandExecuted", task, shown, "blocked"),
        );
      }
      const change = await fire(
        "onCommandExecuted",
        task,
        { command: `${name} ${rest}`.trim() },
        "blocked",
        "command",
      );
      const [, renamed = name, words] = /^\/?(\S+)\s*(.*)$/s.exec(change.command ?? "") ?? [];
      if (renamed !== name) ignored("onCommandExecuted", "the name of a command");
      return { ...blockOf("onCommandExecuted", change), arguments: renamed === name ? words : undefined };
    },
  );

  hook("question_asked", ["onQuestionAsked"], async ({ text, options }, task) => ({
    answer: (await fire("onQuestionAsked", task, { question: question(task, text, options) }, "answer"))
      .answer,
  }));
  hook("question_answered", ["onQuestionAnswered"], async ({ text, answer }, task) => ({
    answer: (await fire("onQuestionAnswered", task, { question: question(task, text), answer }, "answer"))
      .answer,
  }));

  hook("subagent_start", ["onSubagentStarted"], async ({ profile, prompt }, task) => {
    const subagentProfile = profileNamed(task, profile);
    const shown = {
      subagentProfile,
      prompt,
      contextMessages: [],
      contextFiles: [],
      systemPrompt: profile?.systemPrompt,
    };
    const change = await fire(
      "onSubagentStarted",
      task,
      shown,
      "blocked",
      "prompt",
      "systemPrompt",
      "subagentProfile",
    );
    const base = change.subagentProfile ? changedProfile(profile, change.subagentProfile) : profile;
    const next = change.systemPrompt ? { ...base, systemPrompt: change.systemPrompt } : base;
    return {
      ...blockOf("onSubagentStarted", change),
      prompt: change.prompt,
      profile: next === profile ? undefined : next,
    };
  });
  hook("subagent_end", ["onSubagentFinished"], async ({ profile, sessionId, text }, task) => {
    const resultMessages = [{ id: sessionId, role: "assistant", content: text }];
    const shown = { subagentProfile: profileNamed(task, { name: profile }), resultMessages };
    const content = (await fire("onSubagentFinished", task, shown, "resultMessages")).resultMessages?.at(
      -1,
    )?.content;
    return { text: Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : content };
  });
  hook("profile_update", ["onAgentProfileUpdated"], async ({ profile }, task) => {
    const name = ownName(profile?.name ?? "", own.agents.keys());
    if (!name) return;
    const agent = own.agents.get(name);
    const { customInstructions, subagent, maxIterations } = showProfile(profile ?? {}, undefined);
    const updated = {
      ...agent,
      customInstructions,
      maxIterations,
      subagent: { ...agent.subagent, enabled: subagent.enabled },
    };
    const saved = await instance.onAgentProfileUpdated(extensionContext(task), agent.id, updated);
    return { profile: changedProfile(profile, saved ?? updated) };
  });

  hook("before_commit", ["onBeforeCommit"], async ({ message, amend }, task) => {
    const change = await fire("onBeforeCommit", task, { message, amend }, "message", "blocked");
    return { ...blockOf("onBeforeCommit", change), message: change.message };
  });
  hook("after_commit", ["onAfterCommit"], async ({ message, amend }, task) => {
    await fire("onAfterCommit", task, { message, amend });
  });

  for (const member of ["onAiderPromptStarted", "onAiderPromptFinished"].filter((each) => has(each))) {
    report(
      "A handler will never run",
      new Error(`stockade does not support ${member}: it has no Aider process.`),
    );
  }
}
